# Most of a build's time would go into parsing the same headers and instantiating the same templates
# again. So the C++ files of a folder are compiled as one unit, after a precompiled header. Names in
# their anonymous namespaces must therefore differ within a folder.

if(LOCKSTEP_QUICK_BUILD) # GCC takes an included .cpp file for a header
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

# Or clang would refuse a header out of ccache, for its date.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# Adds a target whose precompiled header others reuse. Its options must match theirs.
function(lockstep_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES;OPTIONS")
  if(NOT LOCKSTEP_QUICK_BUILD)
    return()
  endif()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
endfunction()

# lockstep_build_quickly(TARGET... [HEADER PRECOMPILING_TARGET] [APART FILE...])
# Files with compiler options of their own are compiled apart too, and without the header: GCC 12
# can crash on one that was made at another level of optimisation.
function(lockstep_build_quickly)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" HEADER APART)
  if(NOT LOCKSTEP_QUICK_BUILD)
    return()
  endif()
  foreach(target IN LISTS arg_UNPARSED_ARGUMENTS)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    list(REMOVE_ITEM sources "" ${arg_APART})
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source NORMALIZE)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
      get_source_file_property(options ${source} COMPILE_OPTIONS)
      if(options)
        set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
      endif()
    endforeach()
    if(arg_HEADER)
      target_precompile_headers(${target} REUSE_FROM ${arg_HEADER})
    endif()
  endforeach()
endfunction()

# Replaces a list of .cu files by one that includes them, which CMake does itself only from 3.31.
function(lockstep_join_cuda_files list)
  if(NOT LOCKSTEP_QUICK_BUILD)
    return()
  endif()
  list(TRANSFORM ${list} REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  file(CONFIGURE OUTPUT all_${list}.cu CONTENT "${text}")
  set(${list} ${CMAKE_CURRENT_BINARY_DIR}/all_${list}.cu PARENT_SCOPE)
endfunction()

set(LOCKSTEP_COMMON_HEADERS <algorithm> <array> <chrono> <cmath> <filesystem> <fstream> <functional>
  <future> <map> <memory> <numeric> <optional> <set> <span> <sstream> <string> <thread> <variant>
  <vector> <fmt/core.h>)
lockstep_precompile(common_header HEADERS ${LOCKSTEP_COMMON_HEADERS} LIBRARIES fmt::fmt)
