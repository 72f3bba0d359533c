# The one table of op cases, for any Device.
add_library(test_op_table STATIC
  cases/batch_norm.cpp cases/collective.cpp cases/ends.cpp cases/optimizer.cpp cases/pointwise.cpp
  cases/activation.cpp cases/split_loss.cpp cases/windows.cpp
  cases/resize.cpp reference/resize.cpp
  cases/group_norm.cpp reference/group_norm.cpp
  cases/attention.cpp reference/attention.cpp cases/layer_norm.cpp reference/layer_norm.cpp
  reference/activation.cpp reference/rearrange.cpp
  reference/batch_norm.cpp reference/collective.cpp reference/ends.cpp reference/optimizer.cpp
  reference/pointwise.cpp reference/split_loss.cpp reference/windows.cpp
  cases/chain.cpp cases/merged.cpp reference/merged.cpp
  cases/place_loss.cpp reference/place_loss.cpp
  expectations.cpp op_table.cpp scenarios.cpp tensor_maker.cpp)
target_link_libraries(test_op_table PUBLIC lockstep_api)
target_compile_options(test_op_table PRIVATE -O0)
set_source_files_properties(reference/windows.cpp expectations.cpp tensor_maker.cpp
  PROPERTIES COMPILE_OPTIONS -O1) # these touch every element
lockstep_build_quickly(test_op_table)

if(LOCKSTEP_CPU)
  lockstep_test_program(cpu_test SOURCES chain_test.cpp cpu_test.cpp half_test.cpp host_test.cpp
    LIBRARIES test_op_table test_support lockstep_cpu test_mpi_main system::hwy)
  add_test(NAME kernels.cpu COMMAND cpu_test)
  add_test(NAME kernels.cpu.4_ranks
    COMMAND ${LOCKSTEP_MPIRUN} -np 4 $<TARGET_FILE:cpu_test> --gtest_filter=CpuRanks.*)
  # Tests run side by side, and threads that spin would take each other's cores.
  set_tests_properties(kernels.cpu PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

  add_executable(conv_benchmark conv_benchmark.cpp)
  target_link_libraries(conv_benchmark PRIVATE lockstep_cpu)
endif()
