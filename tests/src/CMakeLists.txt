lockstep_test_program(src_test
  SOURCES batch_split_test.cpp options_test.cpp training_step_test.cpp weights_test.cpp
  LIBRARIES lockstep_options test_support GTest::gtest_main)
add_test(NAME src COMMAND src_test)
