if(NOT TARGET lockstep_cuda OR NOT TARGET nvidia::nccl)
  return()
endif()

# Like the trainer, it lends the module its code.
lockstep_test_program(cuda_device_test SOURCES device_test.cpp
  LIBRARIES test_op_table test_mpi_main ${CMAKE_DL_LIBS})
set_target_properties(cuda_device_test PROPERTIES ENABLE_EXPORTS ON)
target_link_options(cuda_device_test PRIVATE "LINKER:--whole-archive,$<TARGET_FILE:lockstep_mpi>,\
$<TARGET_FILE:lockstep_api>,$<TARGET_FILE:lockstep_base>,--no-whole-archive")

find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT TARGET Boost::context OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(WARNING "Leaving out the tests of the CUDA back end: they need GCC and Boost.Context")
  return()
endif()
add_subdirectory(emulator)

# emulated_test(NAME COMMAND ...): each test has a cache of plans to itself.
function(emulated_test name)
  add_test(NAME cuda.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_fresh_cache.sh ${ARGN})
  set_tests_properties(cuda.${name} PROPERTIES LABELS cuda-emulated
    ENVIRONMENT LOCKSTEP_CUDA_MODULE=$<TARGET_FILE:lockstep_cuda_emulated>)
endfunction()

set(device_test $<TARGET_FILE:cuda_device_test>)
foreach(precision f32 f16 bf16)
  emulated_test(ops.${precision} ${device_test} --gtest_filter=Precision/*/${precision})
endforeach()
emulated_test(ops.tuned ${device_test} --gtest_filter=Tuned.*)
emulated_test(ops.large
  env LOCKSTEP_EMULATED_MULTIPROCESSORS=132 ${device_test} --gtest_filter=Large.OtherOps*)
emulated_test(device.alone ${device_test} --gtest_filter=Gpu.*:*Ranks.*)
emulated_test(device.4_ranks ${LOCKSTEP_MPIRUN} -np 4 ${device_test} --gtest_filter=*Ranks.*)

lockstep_test_program(cuda_plans_test SOURCES plans_test.cpp
  LIBRARIES lockstep_cuda_emulated lockstep_plan test_mpi_main)
foreach(mode fp32 tf32_reproducible bf16 fp16_reproducible)
  add_test(NAME cuda.plans.${mode} COMMAND cuda_plans_test --gtest_filter=*/${mode})
  set_tests_properties(cuda.plans.${mode} PROPERTIES LABELS cuda-plans)
endforeach()

if(NOT LOCKSTEP_CPU)
  return()
endif()

lockstep_test_program(cuda_training_test SOURCES training_test.cpp
  LIBRARIES test_harness HDF5::HDF5 GTest::gtest_main)
add_dependencies(cuda_training_test trainer lockstep_cuda_emulated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS training_test.cpp)
file(STRINGS training_test.cpp definitions REGEX "^TEST_F")
foreach(definition IN LISTS definitions)
  string(REGEX REPLACE "TEST_F\\((.+), (.+)\\).*" "\\1.\\2" name ${definition})
  emulated_test(${name} $<TARGET_FILE:cuda_training_test> --gtest_filter=${name})
endforeach()

set(trainer_test env LOCKSTEP_TEST_DEVICE=cuda $<TARGET_FILE:trainer_test>)
emulated_test(inference ${trainer_test} --gtest_filter=Inference.*)
emulated_test(pytorch.one_rank ${trainer_test} --gtest_filter=PyTorch.*)
emulated_test(keras ${trainer_test} --gtest_filter=Keras.EveryFixture*:Keras.TrainsBranches)
emulated_test(pytorch.sync_bn ${trainer_test} --gtest_filter=PyTorchOnRanks.Synchronised*)

emulated_test(bundle ${PROJECT_SOURCE_DIR}/tests/gpu/rehearse.sh ${PROJECT_BINARY_DIR} versions two_ranks)
set_tests_properties(cuda.bundle PROPERTIES SKIP_RETURN_CODE 77)
