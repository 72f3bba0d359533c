// Makes a process remember, as an NFS client does, that a folder was missing when it looked. No
// scratch file can be made below such a folder, though another process has created it since.

#include <dlfcn.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

namespace {

std::mutex misses_mutex;

std::vector<std::string>& misses() {
  static auto& folders = *new std::vector<std::string>;
  return folders;
}

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" int stat(const char* file, struct stat* buf) noexcept {
  const int result = original<int(const char*, struct stat*)>("stat")(file, buf);
  if (result == 0 || errno != ENOENT) return result;
  const std::scoped_lock lock(misses_mutex);
  misses().push_back(std::string(file) + '/');
  errno = ENOENT;
  return result;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is a keyword here
extern "C" int mkostemp(char* name, int flags) {
  const std::scoped_lock lock(misses_mutex);
  for (const std::string& folder : misses()) {
    if (!std::string_view(name).starts_with(folder)) continue;
    errno = ENOENT;
    return -1;
  }
  return original<int(char*, int)>("mkostemp")(name, flags);
}
