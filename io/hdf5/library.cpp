#include "io/hdf5/library.h"

extern "C" {
#include <lzf.h>
}

#include <cerrno>
#include <climits>
#include <cstdint>

#include "io/hdf5/version.h"
#include "kernels/base/format.h"

namespace lockstep::io::h5 {
namespace {

// h5py's own compression, which HDF5 lacks. Its third parameter is the size of a chunk.
std::size_t inflate_lzf(unsigned flags, std::size_t count, const unsigned parameters[],
                        std::size_t bytes, std::size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;  // declines, and the chunk stays plain
  for (std::size_t size = count >= 3 && parameters[2] > 0 ? parameters[2] : *capacity;
       size <= INT32_MAX; size *= 2) {
    void* inflated = H5allocate_memory(size, false);
    if (inflated == nullptr) return 0;
    const std::size_t used = lzf_decompress(*buffer, bytes, inflated, size);
    const bool too_small = used == 0 && errno == E2BIG;
    if (used > 0) {
      std::swap(*buffer, inflated);
      *capacity = size;
    }
    H5free_memory(inflated);
    if (!too_small) return used;
  }
  return 0;
}

bool start_library() {
  H5dont_atexit();  // its clean-up crashes on a file that could not be closed on a full disk
  static const H5Z_class2_t lzf{.version = H5Z_CLASS_T_VERS,
                                .id = 32000,
                                .encoder_present = 1,
                                .decoder_present = 1,
                                .name = "lzf",
                                .filter = inflate_lzf};
  return H5Zregister(&lzf) >= 0;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  std::unique_lock held(mutex);
  [[maybe_unused]] static const bool started = start_library();
  [[maybe_unused]] thread_local const herr_t quiet = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return held;
}

Handle::~Handle() {
  if (id_ < 0) return;
  const auto held = lock();
  H5Idec_ref(id_);
}

std::string version() {
  const auto held = lock();
  unsigned major = 0, minor = 0, release = 0;
  H5get_libversion(&major, &minor, &release);
  return fmt::format("{}.{}.{}", major, minor, release);
}

std::string last_error() {
  std::string text;
  const auto keep = [](unsigned, const H5E_error2_t* error, void* kept) -> herr_t {
    auto& first = *static_cast<std::string*>(kept);
    // A failed search for plug-ins says less than the entry above it, which names the filter.
    if (first.empty() && error->desc != nullptr && error->maj_num != H5E_PLUGIN) {
      first = error->desc;
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep, &text);
  // After a failed system call the entry also lists addresses and the time.
  const std::string_view mark = "error message = '";
  if (const auto at = text.find(mark); at != std::string::npos) {
    text.erase(0, at + mark.size());
    return text.substr(0, text.find('\''));
  }
  return text;
}

std::string file_name_of(hid_t object) {
  char name[PATH_MAX] = {};
  H5Fget_name(object, name, sizeof name);
  return name;
}

hid_t type_of(Number number) {
  const hid_t types[] = {H5T_NATIVE_UINT8, H5T_NATIVE_INT32, H5T_NATIVE_UINT32,
                         H5T_NATIVE_INT64, H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
  return types[static_cast<int>(number)];
}

Handle text_type(std::size_t bytes) {
  Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, bytes);
  H5Tset_cset(type, H5T_CSET_UTF8);
  if (bytes != H5T_VARIABLE) H5Tset_strpad(type, H5T_STR_NULLPAD);
  return type;
}

Handle access_without_locks() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access, false, true);
  return access;
}

}  // namespace lockstep::io::h5
