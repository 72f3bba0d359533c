add_library(test_mpi_main STATIC main.cpp)
target_link_libraries(test_mpi_main PUBLIC lockstep_mpi GTest::gmock)
target_compile_options(test_mpi_main PRIVATE -O0)

lockstep_test_program(group_test SOURCES group_test.cpp LIBRARIES test_mpi_main)
add_test(NAME mpi.group.alone COMMAND group_test)
foreach(ranks 2 3 5)
  add_test(NAME mpi.group.${ranks}_ranks
    COMMAND ${LOCKSTEP_MPIRUN} -np ${ranks} $<TARGET_FILE:group_test>)
endforeach()
