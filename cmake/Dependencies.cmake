# Finds every library but NVIDIA's, and names all that are missing at once.

set(missing_names "")
set(missing_debian "")
set(missing_conda "")

# require(FOUND NAME DEBIAN_PACKAGES CONDA_FORGE_PACKAGES)
macro(require found name debian conda)
  if(NOT ${found})
    list(APPEND missing_names "${name}")
    string(APPEND missing_debian " ${debian}")
    string(APPEND missing_conda " ${conda}")
  endif()
endmacro()

# For a library whose CMake package is absent or unusable on some systems; gives it a target.
# Further arguments are other names of its file.
function(find_plain_library library header)
  find_path(${library}_INCLUDE_DIR ${header} PATH_SUFFIXES lib${library})
  find_library(${library}_LIBRARY NAMES ${library} ${ARGN})
  if(${library}_INCLUDE_DIR AND ${library}_LIBRARY)
    add_library(system::${library} UNKNOWN IMPORTED)
    set_target_properties(system::${library} PROPERTIES
      IMPORTED_LOCATION ${${library}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${library}_INCLUDE_DIR})
    set(${library}_FOUND TRUE PARENT_SCOPE)
  endif()
endfunction()

find_package(Threads REQUIRED)

find_package(MPI COMPONENTS C)
require(MPI_FOUND "MPI (Open MPI 4 or 5, or MPICH)" "libopenmpi-dev openmpi-bin" openmpi)
find_package(HDF5 1.10.7 COMPONENTS C)
require(HDF5_FOUND "HDF5 1.10.7 or later" libhdf5-dev hdf5)
find_package(Boost CONFIG QUIET COMPONENTS program_options)
require(Boost_FOUND Boost.Program_options libboost-program-options-dev libboost-devel)
find_package(fmt 9 QUIET)
require(fmt_FOUND "fmt 9 or later" libfmt-dev fmt)
find_package(nlohmann_json 3 QUIET)
require(nlohmann_json_FOUND nlohmann/json nlohmann-json3-dev nlohmann_json)
find_package(JPEG)
require(JPEG_FOUND libjpeg-turbo libjpeg-dev libjpeg-turbo)
find_package(ZLIB)
require(ZLIB_FOUND zlib zlib1g-dev zlib)
find_package(PNG)
require(PNG_FOUND libpng libpng-dev libpng)
find_plain_library(tiff tiffio.h)
require(tiff_FOUND libtiff libtiff-dev libtiff)
find_plain_library(webpdemux webp/demux.h)
require(webpdemux_FOUND libwebp libwebp-dev libwebp-base)
find_plain_library(gif gif_lib.h)
require(gif_FOUND giflib libgif-dev giflib)
find_plain_library(leptonica leptonica/allheaders.h lept)
require(leptonica_FOUND Leptonica libleptonica-dev leptonica)
find_plain_library(netpbm netpbm/pam.h libnetpbm.so.11)
require(netpbm_FOUND "Netpbm 10.86 or later" libnetpbm-dev netpbm)
find_plain_library(exif libexif/exif-data.h)
require(exif_FOUND libexif libexif-dev libexif)
find_plain_library(xxhash xxhash.h)
require(xxhash_FOUND xxHash libxxhash-dev xxhash)
find_plain_library(lzf lzf.h)
require(lzf_FOUND liblzf liblzf-dev liblzf)

find_package(Protobuf CONFIG QUIET) # from release 22, only its own package names all that it needs
if(NOT Protobuf_FOUND)
  find_package(Protobuf)
endif()
if(Protobuf_FOUND AND TARGET protobuf::protoc)
  set(protoc_FOUND TRUE)
endif()
require(protoc_FOUND "protobuf with protoc" "libprotobuf-dev protobuf-compiler" libprotobuf)

set(ways_round "")
if(LOCKSTEP_CPU)
  find_plain_library(dnnl oneapi/dnnl/dnnl.hpp) # Debian's CMake package asks for OpenCL
  require(dnnl_FOUND "oneDNN 2.6 or 3" libdnnl-dev onednn)
  find_plain_library(hwy hwy/highway.h)
  require(hwy_FOUND Highway libhwy-dev libhwy)
  find_package(OpenMP COMPONENTS CXX)
  require(OpenMP_FOUND "the compiler's OpenMP library" libomp-dev llvm-openmp)
  if(NOT (dnnl_FOUND AND hwy_FOUND AND OpenMP_FOUND))
    string(APPEND ways_round
      " -DLOCKSTEP_CPU=OFF builds for GPUs alone, without oneDNN, Highway and OpenMP.")
  endif()
endif()

if(LOCKSTEP_TESTS)
  find_package(GTest)
  if(TARGET GTest::gmock)
    set(gmock_FOUND TRUE)
  else()
    string(APPEND ways_round " -DLOCKSTEP_TESTS=OFF builds without GoogleTest.")
  endif()
  require(gmock_FOUND "GoogleTest with GoogleMock" "libgtest-dev libgmock-dev" "gtest gmock")
endif()

if(missing_names)
  list(JOIN missing_names ", " missing_names)
  message(FATAL_ERROR "Lockstep cannot find: ${missing_names}.\n"
    "  On Debian or Ubuntu: apt-get install${missing_debian}\n"
    "  Without root: conda install -c conda-forge${missing_conda}\n"
    "Or load your site's modules; -DCMAKE_PREFIX_PATH=DIR says where else to look.${ways_round}")
endif()
