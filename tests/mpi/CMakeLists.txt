lockstep_test_library(test_mpi_main SOURCES main.cpp LIBRARIES lockstep_mpi)

lockstep_test_program(group_test SOURCES group_test.cpp LIBRARIES test_mpi_main)
add_test(NAME mpi.group.alone COMMAND group_test)
foreach(ranks 2 3 5)
  add_test(NAME mpi.group.${ranks}_ranks
    COMMAND ${LOCKSTEP_MPIRUN} -np ${ranks} $<TARGET_FILE:group_test>)
endforeach()

lockstep_test_program(rounds_test SOURCES rounds_test.cpp LIBRARIES lockstep_mpi GTest::gtest_main)
add_test(NAME mpi.rounds COMMAND rounds_test)

# Each function test_NAME of scenarios.sh is a test.
lockstep_test_program(scenario SOURCES scenario.cpp LIBRARIES lockstep_mpi)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scenarios.sh)
file(STRINGS scenarios.sh definitions REGEX "^test_[a-z0-9_]+\\(\\)")
string(REGEX MATCHALL "test_[a-z0-9_]+" functions "${definitions}")
foreach(function IN LISTS functions)
  string(REGEX REPLACE "^test_" "" name ${function})
  add_test(NAME mpi.${name} COMMAND
    ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.sh ${name} $<TARGET_FILE:scenario> ${LOCKSTEP_MPIRUN})
  set_tests_properties(mpi.${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
