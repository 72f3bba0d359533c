if(LOCKSTEP_CPU)
  set(on_the_cpu SOURCES extending_test.cpp gradient_check.cpp gradients_test.cpp inference_test.cpp
      export_test.cpp LIBRARIES lockstep_cpu test_onnx)
endif()
lockstep_test_program(layers_test SOURCES chaining_test.cpp networks_test.cpp
  LIBRARIES lockstep_train test_mpi_main ${on_the_cpu})
add_test(NAME layers COMMAND layers_test)
