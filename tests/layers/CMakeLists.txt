lockstep_test_program(layers_test SOURCES networks_test.cpp LIBRARIES lockstep_train test_mpi_main)
if(LOCKSTEP_CPU)
  target_sources(layers_test PRIVATE extending_test.cpp gradient_check.cpp gradients_test.cpp
    inference_test.cpp)
  target_link_libraries(layers_test PRIVATE lockstep_cpu)
endif()
add_test(NAME layers COMMAND layers_test)
