add_library(lockstep_base STATIC base/half.cpp base/shape.cpp base/tensor.cpp)
target_include_directories(lockstep_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(lockstep_base PUBLIC fmt::fmt)
set_source_files_properties(base/half.cpp PROPERTIES COMPILE_OPTIONS -O3) # vectorises the sums

add_library(lockstep_api STATIC
  api/chain.cpp api/device.cpp api/merging.cpp api/op.cpp api/topology.cpp)
target_link_libraries(lockstep_api PUBLIC lockstep_base)
lockstep_build_quickly(lockstep_base lockstep_api HEADER common_header)

add_subdirectory(mpi)
if(LOCKSTEP_CPU)
  add_subdirectory(cpu)
endif()
if(NOT LOCKSTEP_CUDA STREQUAL "OFF")
  add_subdirectory(cuda)
endif()
