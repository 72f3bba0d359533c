find_package(nlohmann_json 3 REQUIRED)

add_library(test_harness STATIC harness.cpp json.cpp process.cpp)
target_link_libraries(test_harness PUBLIC test_support lockstep_io PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(test_harness PRIVATE -O0)
list(JOIN LOCKSTEP_MPIRUN " " mpirun)
target_compile_definitions(test_harness PRIVATE
  LOCKSTEP_MPIRUN="${mpirun}"
  LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  LOCKSTEP_TRAINER="${PROJECT_BINARY_DIR}/trainer")

lockstep_test_program(trainer_test
  SOURCES pytorch_test.cpp
  LIBRARIES test_harness GTest::gtest_main)
add_dependencies(trainer_test trainer)

if(LOCKSTEP_CPU)
  include(GoogleTest)
  gtest_discover_tests(trainer_test TEST_PREFIX trainer. DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900)
endif()
