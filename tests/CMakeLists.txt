# How tests start ranks: as root too, and on however few cores.
set(LOCKSTEP_MPIRUN ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none)

# lockstep_test_program(NAME SOURCES ... LIBRARIES ...): a GoogleTest program, not yet registered.
function(lockstep_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>) # builds twice as fast
endfunction()

add_subdirectory(support)
add_subdirectory(mpi)
add_subdirectory(kernels)
add_subdirectory(cuda)
add_subdirectory(io)
add_subdirectory(layers)
add_subdirectory(src)
add_subdirectory(trainer)
if(LOCKSTEP_CPU)
  add_subdirectory(cluster)
  add_subdirectory(install)
endif()

add_test(NAME includes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/includes_test.sh)
