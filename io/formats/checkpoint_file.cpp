#include "io/formats/checkpoint_file.h"

#include <algorithm>
#include <array>

#include "io/files/atomic_write.h"
#include "io/files/file.h"
#include "io/files/hash.h"
#include "io/hdf5/reader.h"
#include "io/hdf5/writer.h"

namespace lockstep::io {
namespace {

constexpr std::uint64_t kFormatVersion = 1;
constexpr std::string_view kMagic = "Lockstep checkpoint\n";
constexpr std::uint64_t kHashedPiece = 1 << 20;

// HDF5 leaves a file's first 512 bytes to its user. With the checksum there, damage is found before
// the library, which trusts what it reads, sees the file. Every format version keeps this layout.
struct Seal {
  std::array<char, 24> magic{};
  std::uint64_t version = 0;
  std::uint64_t body_bytes = 0;
  std::uint64_t checksum = 0;  // of the seal with 0 here, and then of the body
  std::array<char, 464> padding{};

  std::uint64_t checksum_of(const File& file) const {
    Seal blank = *this;
    blank.checksum = 0;
    std::uint64_t hash = hash_of(std::span(&blank, 1));
    std::vector<std::byte> piece;
    for (std::uint64_t done = 0; done < body_bytes; done += kHashedPiece) {
      piece.resize(std::min(kHashedPiece, body_bytes - done));
      file.read_at(static_cast<Index>(sizeof blank + done), piece);
      hash = hash_of(piece, hash);
    }
    return hash;
  }
};
static_assert(sizeof(Seal) == 512);

h5::Writer::Room room_for(const CheckpointFile& contents) {
  constexpr Index kObjectBytes = 512;
  h5::Writer::Room room{};
  for (const auto& [key, value] : contents.metadata) {
    room.written += kObjectBytes + std::ssize(key) + 2 * std::ssize(value);
  }
  for (const auto& [group, tensors] : contents.groups) {
    for (const NamedTensor& tensor : tensors) {
      room.written += kObjectBytes + 4 * std::ssize(tensor.name);
      room.reserved += std::ssize(tensor.values) * Index{sizeof(float)};
    }
  }
  return room;
}

// Everything but the tensors' values, for each of which it returns a place.
std::vector<Index> write_outline(const std::filesystem::path& path,
                                 const CheckpointFile& contents) {
  h5::Writer writer(path, room_for(contents), sizeof(Seal));
  std::vector<Index> offsets;
  writer.attribute("/", "format_version", Index{kFormatVersion});
  writer.group("metadata");
  for (const auto& [key, value] : contents.metadata) {
    if (value.find('\0') != std::string::npos) fail("a checkpoint's {} is not text", key);
    writer.attribute("metadata", key, value);
  }
  std::vector<std::string> groups;
  for (const auto& [group, tensors] : contents.groups) {
    groups.push_back(group);
    writer.group("tensors/" + group);
    std::vector<std::string> order;
    for (const NamedTensor& tensor : tensors) {
      if (std::ssize(tensor.values) != tensor.shape.elements()) {
        fail("the tensor {} does not fill its shape", tensor.name);
      }
      order.push_back(tensor.name);
      offsets.push_back(writer.reserve(fmt::format("tensors/{}/{}", group, tensor.name),
                                       {tensor.shape.begin(), tensor.shape.end()},
                                       h5::Number::f32));
    }
    writer.dataset("order/" + group, order);
  }
  writer.dataset("groups", groups);
  writer.close();
  return offsets;
}

// The values go from the caller's memory straight to the file, and no loader waits for HDF5's lock
// while they do.
void write_sealed(const std::filesystem::path& path, const CheckpointFile& contents) {
  const File file = File::for_writing(path);
  const std::vector<Index> offsets = write_outline(path, contents);
  auto offset = offsets.begin();
  for (const auto& [group, tensors] : contents.groups) {
    for (const NamedTensor& tensor : tensors) {
      file.write_at(*offset++, std::as_bytes(std::span(tensor.values)));
    }
  }
  Seal seal{.version = kFormatVersion, .body_bytes = file.size() - sizeof(Seal)};
  kMagic.copy(seal.magic.data(), kMagic.size());
  seal.checksum = seal.checksum_of(file);
  file.write_at(0, std::as_bytes(std::span(&seal, 1)));
  file.sync();
}

void check_seal(const std::filesystem::path& path) {
  const auto damaged = [&](const std::string& how) {
    return DamagedCheckpoint(
        fmt::format("the checkpoint {} is damaged ({}); use an earlier one", path.string(), how));
  };
  const File file = File::for_reading(path);
  const Index body_bytes = file.size() - Index{sizeof(Seal)};
  if (body_bytes < 0) throw damaged("it is cut short");
  Seal seal;
  file.read_at(0, std::as_writable_bytes(std::span(&seal, 1)));
  if (!std::equal(kMagic.begin(), kMagic.end(), seal.magic.begin())) {
    throw damaged("it does not start as a checkpoint does");
  }
  if (seal.body_bytes != static_cast<std::uint64_t>(body_bytes)) {
    throw damaged(fmt::format("it has {} bytes of {}", file.size(), seal.body_bytes + sizeof seal));
  }
  if (seal.checksum_of(file) != seal.checksum) throw damaged("its checksum is wrong");
  if (seal.version > kFormatVersion) {
    reject("the checkpoint {} has format {}, and this program reads up to {}; use a newer Lockstep",
           path.string(), seal.version, kFormatVersion);
  }
}

NamedTensor read_tensor(const h5::Reader& reader, const std::string& group,
                        const std::string& name) {
  const h5::Dataset dataset = reader.get(fmt::format("tensors/{}/{}", group, name));
  NamedTensor tensor{name, Shape(dataset.extents)};
  tensor.values.resize(tensor.shape.elements());
  reader.read(dataset, {0, dataset.rows()}, h5::Number::f32, tensor.values.data());
  return tensor;
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const CheckpointFile& contents) {
  write_atomically(
      path, [&](const std::filesystem::path& unfinished) { write_sealed(unfinished, contents); });
}

CheckpointFile read_checkpoint(const std::filesystem::path& path) {
  check_seal(path);
  const h5::Reader reader(path);
  CheckpointFile contents;
  for (const std::string& key : reader.attribute_names("metadata")) {
    contents.metadata[key] = reader.attribute_texts("metadata", key).value().at(0);
  }
  for (const std::string& group : reader.texts(reader.get("groups"))) {
    std::vector<NamedTensor>& tensors = contents.groups[group];
    for (const std::string& name : reader.texts(reader.get("order/" + group))) {
      tensors.push_back(read_tensor(reader, group, name));
    }
  }
  return contents;
}

bool is_checkpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         File::for_reading(path).head(kMagic.size()) == kMagic;
}

}  // namespace lockstep::io
