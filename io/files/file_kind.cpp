#include "io/files/file_kind.h"

#include "io/files/file.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
using namespace std::string_view_literals;
namespace {

constexpr std::string_view kHdf5 = "\x89HDF\r\n\x1a\n";
constexpr Index kHeadBytes = 512;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view kind;
  std::string_view remedy;
};

constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kConvert = "convert it to JPEG or PNG";
constexpr std::string_view kResave = "save it with h5py (data) or safetensors (weights)";
constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04", "a zip archive (as .npz, .pth and .keras files are)",
     "unpack it, or save it with h5py (data) or safetensors (weights)"},
    {0, "\x1f\x8b", "compressed with gzip", kUnpack},
    {0, "BZh", "compressed with bzip2", kUnpack},
    {0,
     "\xfd"
     "7zXZ",
     "compressed with xz", kUnpack},
    {257, "ustar", "a tar archive", kUnpack},
    {0, "\x93NUMPY", "a NumPy array", kResave},
    {0, "\x80\x02", "a Python pickle", "take CIFAR's binary version, or save it with h5py"},
    {0, "\x80\x04\x95", "a Python pickle", kResave},
    {0, "MATLAB 5", "a MATLAB 5 file", kResave},
    {0, "PAR1", "a Parquet table", "write its images into class folders"},
    {0, "\x0e\x03\x13\x01", "an HDF4 file", "convert it with h4toh5"},
    {0, kHdf5, "an HDF5 file", "check the path"},
    {0, "Lockstep engine\n", "an engine", "give it to --load"},
    {0, "GIF8", "a GIF image", kConvert},
    {0, "BM", "a BMP image", kConvert},
    {0, "II*\0"sv, "a TIFF image", kConvert},
    {0, "MM\0*"sv, "a TIFF image", kConvert},
    {8, "WEBP", "a WebP image", kConvert},
    {4, "ftyp", "a HEIC or AVIF image, or a video", kConvert},
};

}  // namespace

FileKind kind_of(std::string_view head) {
  if (head.starts_with(kHdf5)) return FileKind::hdf5;
  if (head.starts_with("\xff\xd8\xff")) return FileKind::jpeg;
  if (head.starts_with("\x89PNG\r\n\x1a\n")) return FileKind::png;
  return FileKind::other;
}

FileKind kind_of_file(const std::filesystem::path& path) {
  const File file = File::for_reading(path);
  const FileKind kind = kind_of(file.head(8));
  if (kind != FileKind::other) return kind;
  // HDF5 may follow a user's block of 512, 1024, ... bytes, as it does in MATLAB's files.
  std::string mark(kHdf5.size(), '\0');
  for (Index offset = 512; offset + 8 <= file.size() && offset <= (1 << 20); offset *= 2) {
    file.read_at(offset, std::as_writable_bytes(std::span(mark)));
    if (mark == kHdf5) return FileKind::hdf5;
  }
  return kind;
}

std::string what_it_is(std::string_view head, std::string_view wanted) {
  if (head.empty()) return fmt::format("empty, not {}; copy or download it again", wanted);
  for (const Signature& known : kSignatures) {
    if (head.size() > known.offset && head.substr(known.offset).starts_with(known.bytes)) {
      return fmt::format("{}, not {}; {}", known.kind, wanted, known.remedy);
    }
  }
  const std::string text = lower_case(head.substr(0, kHeadBytes));
  for (const std::string_view tag : {"<!doctype html", "<html", "<head>", "<?xml"}) {
    if (text.find(tag) == std::string::npos) continue;
    return fmt::format("a web page (HTML), not {}; download the file itself, from its raw link",
                       wanted);
  }
  return fmt::format("not {}; check the path, or copy it again", wanted);
}

void reject_as_not(const std::filesystem::path& path, std::string_view wanted) {
  reject("{} is {}", path.string(), what_it_is(File::for_reading(path).head(kHeadBytes), wanted));
}

}  // namespace lockstep::io
