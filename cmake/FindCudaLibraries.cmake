# Finds nvcc, cuBLAS, cuDNN and NCCL, in a toolkit, in the system's folders, or in pip's wheels,
# which hold only versioned libraries. CMAKE_PREFIX_PATH and CMAKE_CUDA_COMPILER name other places.
#
# Sets CudaLibraries_MISSING to a list of what it lacks. If that is empty, there are the targets
# nvidia::headers, nvidia::cublas and nvidia::cudnn, and nvidia::nccl if there is NCCL.

set(wheels "")
find_program(LOCKSTEP_WHEEL_PYTHON NAMES python3 python)
if(LOCKSTEP_WHEEL_PYTHON)
  execute_process(
    COMMAND ${LOCKSTEP_WHEEL_PYTHON} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
    OUTPUT_VARIABLE wheel_roots ERROR_QUIET)
  foreach(root IN LISTS wheel_roots)
    file(GLOB packages ${root}/*)
    list(APPEND wheels ${packages})
  endforeach()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${wheels}
               PATH_SUFFIXES bin)
elseif(NOT CMAKE_CUDA_COMPILER)
  find_program(CMAKE_CUDA_COMPILER $ENV{CUDACXX})
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CudaLibraries_MISSING "nvcc (set CMAKE_CUDA_COMPILER)")
  return()
endif()

find_program(LOCKSTEP_NVCC ${CMAKE_CUDA_COMPILER} NO_CACHE)
file(REAL_PATH ${LOCKSTEP_NVCC} toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
execute_process(COMMAND ${LOCKSTEP_NVCC} --version OUTPUT_VARIABLE version)
string(REGEX MATCH "release (([0-9]+)\\.[0-9]+)" version "${version}")
set(CudaLibraries_VERSION ${CMAKE_MATCH_1})
set(major ${CMAKE_MATCH_2})

set(CudaLibraries_MISSING "")
if(NOT CudaLibraries_VERSION VERSION_GREATER_EQUAL 12)
  list(APPEND CudaLibraries_MISSING "CUDA 12 or later (${LOCKSTEP_NVCC} is older)")
endif()

set(includes "")
foreach(header cuda_runtime.h nvtx3/nvToolsExt.h cuda/std/chrono cublas_v2.h cudnn_graph.h)
  string(MAKE_C_IDENTIFIER "LOCKSTEP_INCLUDE_${header}" folder)
  find_path(${folder} ${header} HINTS ${toolkit} PATHS ${wheels}
            PATH_SUFFIXES include include/cccl)
  if(${folder})
    list(APPEND includes ${${folder}})
  else()
    list(APPEND CudaLibraries_MISSING ${header})
  endif()
endforeach()

foreach(file libcublas.so.${major} libcudnn.so.9)
  string(REGEX REPLACE "^lib([a-z]+).*" "\\1" name ${file})
  find_library(LOCKSTEP_LIBRARY_${name} ${file} HINTS ${toolkit} PATHS ${wheels}
               PATH_SUFFIXES lib64 lib)
  if(LOCKSTEP_LIBRARY_${name})
    add_library(nvidia::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(nvidia::${name} PROPERTIES IMPORTED_LOCATION ${LOCKSTEP_LIBRARY_${name}})
  else()
    list(APPEND CudaLibraries_MISSING ${file})
  endif()
endforeach()

find_path(LOCKSTEP_INCLUDE_nccl nccl.h HINTS ${toolkit} PATHS ${wheels} PATH_SUFFIXES include)
find_library(LOCKSTEP_LIBRARY_nccl libnccl.so.2 HINTS ${toolkit} PATHS ${wheels}
             PATH_SUFFIXES lib64 lib)
if(LOCKSTEP_NCCL AND LOCKSTEP_INCLUDE_nccl AND LOCKSTEP_LIBRARY_nccl)
  list(APPEND includes ${LOCKSTEP_INCLUDE_nccl})
  add_library(nvidia::nccl SHARED IMPORTED GLOBAL)
  set_target_properties(nvidia::nccl PROPERTIES IMPORTED_LOCATION ${LOCKSTEP_LIBRARY_nccl})
endif()

if(NOT CudaLibraries_MISSING)
  list(REMOVE_DUPLICATES includes)
  add_library(nvidia::headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(nvidia::headers INTERFACE ${includes})
endif()
