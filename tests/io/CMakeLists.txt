find_package(HDF5 REQUIRED COMPONENTS C)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

lockstep_test_program(
  io_test
  SOURCES fixtures.cpp formats_test.cpp hdf5_test.cpp images_test.cpp loader_test.cpp pack_test.cpp
  LIBRARIES lockstep_io test_support GTest::gtest_main HDF5::HDF5 JPEG::JPEG PNG::PNG)
target_include_directories(io_test SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${LZF_INCLUDE_DIR})
add_test(NAME io COMMAND io_test)
set_tests_properties(io PROPERTIES TIMEOUT 300)
