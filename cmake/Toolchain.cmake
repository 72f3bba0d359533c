# Language level, warnings and build speed, for every target.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # there are none, and the scan costs time
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON) # the CUDA module links the static libraries

find_program(CCACHE ccache)
if(CCACHE)
  # These let it cache what uses a precompiled header, and share the rest between build folders.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros
      CCACHE_BASEDIR=${PROJECT_BINARY_DIR} ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

# Ops are written with designated initialisers that leave optional operands out.
set(LOCKSTEP_WARNINGS -Wall -Wextra -Wno-missing-field-initializers)
if(LOCKSTEP_WERROR)
  list(APPEND LOCKSTEP_WARNINGS -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${LOCKSTEP_WARNINGS}>")

# Only kernels gain from -O3, and they ask for it; the rest builds faster without.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(LOCKSTEP_SANITIZE)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all
                      -fsanitize=${LOCKSTEP_SANITIZE})
  add_link_options(-fsanitize=${LOCKSTEP_SANITIZE})
endif()
