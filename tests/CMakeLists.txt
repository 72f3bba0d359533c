# How tests start ranks. Those that are scripts take the mpirun on the PATH.
set(LOCKSTEP_MPIRUN env MPIRUN=${MPIEXEC_EXECUTABLE} ${PROJECT_SOURCE_DIR}/jobs/mpirun.sh)

lockstep_precompile(test_header HEADERS ${LOCKSTEP_COMMON_HEADERS} <gmock/gmock.h>
  LIBRARIES fmt::fmt GTest::gmock OPTIONS -O0)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_compile_options(-fPIC) # for programs too, or they could not share that header with libraries

# lockstep_test_library(NAME SOURCES ... LIBRARIES ...)
function(lockstep_test_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_LIBRARIES} GTest::gmock)
  target_compile_options(${name} PRIVATE -O0)
  lockstep_build_quickly(${name} HEADER test_header)
endfunction()

# lockstep_test_program(NAME SOURCES ... LIBRARIES ...): a GoogleTest program, not yet registered.
function(lockstep_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>) # builds twice as fast
  lockstep_build_quickly(${name} HEADER test_header)
endfunction()

add_subdirectory(support)
add_subdirectory(mpi)
add_subdirectory(kernels)
add_subdirectory(cuda)
add_subdirectory(io)
add_subdirectory(layers)
add_subdirectory(src)
add_subdirectory(trainer)
add_subdirectory(sanitizers)
if(LOCKSTEP_CPU)
  add_subdirectory(cluster)
  add_subdirectory(install)
endif()

add_test(NAME includes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/includes_test.sh)
add_test(NAME peer.verdict COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/peer/verdict_test.py)
add_test(NAME ci COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/ci_test.sh)
