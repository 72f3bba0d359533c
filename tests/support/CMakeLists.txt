add_library(test_support STATIC scratch_folder.cpp)
target_link_libraries(test_support PUBLIC lockstep_base GTest::gmock)
