include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_compiles("int main() {}" LOCKSTEP_HAS_TSAN)
if(NOT LOCKSTEP_HAS_TSAN OR LOCKSTEP_SANITIZE MATCHES address)
  return()
endif()

add_library(tsan_mpi_requests OBJECT mpi_requests.cpp)
target_link_libraries(tsan_mpi_requests PUBLIC MPI::MPI_C)
target_compile_definitions(tsan_mpi_requests PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
# Instrumented, its functions would be entered on one fiber and left on another.
target_compile_options(tsan_mpi_requests PRIVATE -fno-sanitize=thread)
if(LOCKSTEP_SANITIZE MATCHES thread)
  target_sources(trainer PRIVATE $<TARGET_OBJECTS:tsan_mpi_requests>)
endif()

add_executable(planted_race planted_race.cpp)
target_link_libraries(planted_race PRIVATE tsan_mpi_requests lockstep_mpi -fsanitize=thread)
target_compile_options(planted_race PRIVATE -fsanitize=thread)
foreach(side send receive)
  # Older sanitizers cannot cope with the address randomisation of newer kernels.
  add_test(NAME sanitizers.planted_race.${side} COMMAND setarch -R $<TARGET_FILE:planted_race> ${side})
  set_tests_properties(sanitizers.planted_race.${side} PROPERTIES
    ENVIRONMENT TSAN_OPTIONS=halt_on_error=1:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/races.supp
    PASS_REGULAR_EXPRESSION "the sound version passes.*data race.*#0 MPI_I(send|recv)")
endforeach()
