cmake_minimum_required(VERSION 3.22)
project(Lockstep VERSION 0.1.0 LANGUAGES C CXX)

option(LOCKSTEP_CPU "Build the CPU back end (oneDNN, Highway)" ON)
set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO (if it is found)")
option(LOCKSTEP_NCCL "Use NCCL if it is found; without it, GPUs sum through MPI" ON)
option(LOCKSTEP_TESTS "Build the tests" ON)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)
set(LOCKSTEP_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=; see CMakePresets.json")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Dependencies)

add_subdirectory(kernels)
add_subdirectory(io)
add_subdirectory(layers)
add_subdirectory(src)
include(Packaging)

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
