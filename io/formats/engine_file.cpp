#include "io/formats/engine_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "io/files/atomic_write.h"
#include "io/files/file_kind.h"
#include "io/files/hash.h"
#include "io/formats/checkpoint_file.h"
#include "io/formats/safetensors.h"
#include "kernels/base/error.h"
#include "kernels/base/half.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t kEngineVersion = 2;
constexpr std::string_view kEngineMagic = "Lockstep engine\n";

// A .safetensors file follows it. Every format version keeps this layout.
struct Header {
  std::array<char, 16> magic{};
  std::uint64_t version = 0;
  std::uint64_t body_bytes = 0;
  std::uint64_t checksum = 0;  // of the header with 0 here, and then of the body
  std::array<char, 24> padding{};

  std::uint64_t checksum_of(const File& file) const {
    constexpr std::uint64_t kPieceBytes = 1 << 20;
    Header blank = *this;
    blank.checksum = 0;
    std::uint64_t hash = hash_of(std::span(&blank, 1));
    std::vector<std::byte> piece;
    for (std::uint64_t done = 0; done < body_bytes; done += kPieceBytes) {
      piece.resize(std::min(kPieceBytes, body_bytes - done));
      file.read_at(static_cast<Index>(sizeof blank + done), piece);
      hash = hash_of(piece, hash);
    }
    return hash;
  }
};
static_assert(sizeof(Header) == 64);

void check_header(const fs::path& path) {
  const File file = File::for_reading(path);
  if (file.size() == 0 || !kEngineMagic.starts_with(file.head(kEngineMagic.size())))
    reject_as_not(path, "a Lockstep engine (TensorRT's have another format)");
  const auto damaged = [&](const std::string& how) {
    reject("the engine {} is damaged ({}); copy or export it again", path.string(), how);
  };
  Header header;
  const Index body_bytes = file.size() - Index{sizeof header};
  if (body_bytes < 0) damaged("it is cut short");
  file.read_at(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.body_bytes != static_cast<std::uint64_t>(body_bytes))
    damaged(fmt::format("it has {} bytes of {}", file.size(), header.body_bytes + sizeof header));
  if (header.checksum_of(file) != header.checksum) damaged("its checksum is wrong");
  if (header.version > kEngineVersion) {
    reject("the engine {} has format {}, and this program reads up to {}; use a newer Lockstep",
           path.string(), header.version, kEngineVersion);
  }
}

const std::map<std::string, DType>& storage_by_precision() {
  static const std::map<std::string, DType> types{
      {"fp32", DType::f32}, {"tf32", DType::f32}, {"bf16", DType::bf16}, {"fp16", DType::f16}};
  return types;
}

void check_range(const NamedTensor& tensor, DType dtype, const std::string& precision) {
  for (const float value : tensor.values) {
    if (!std::isfinite(value) || std::isfinite(widen(dtype, narrow(dtype, value)))) continue;
    reject("{} holds {}, which is too large for {}; export with a wider --precision", tensor.name,
           value, precision);
  }
}

}  // namespace

void write_engine(const fs::path& path, EngineFile engine, const std::set<std::string>& rounded) {
  const DType storage = storage_by_precision().at(engine.precision);
  std::map<std::string, DType> types;
  for (const NamedTensor& tensor : engine.tensors) {
    if (storage == DType::f32 || !rounded.contains(tensor.name)) continue;
    check_range(tensor, storage, engine.precision);
    types[tensor.name] = storage;
  }
  const Safetensors body{std::move(engine.tensors),
                         {{"model", engine.model}, {"precision", engine.precision}}};
  write_atomically(path, [&](const fs::path& unfinished) {
    const File file = File::for_writing(unfinished);
    write_safetensors(file, sizeof(Header), body, types);
    Header header{.version = kEngineVersion, .body_bytes = file.size() - sizeof(Header)};
    kEngineMagic.copy(header.magic.data(), kEngineMagic.size());
    header.checksum = header.checksum_of(file);
    file.write_at(0, std::as_bytes(std::span(&header, 1)));
    file.sync();
  });
}

EngineFile read_engine(const fs::path& path) {
  check_header(path);
  Safetensors body = read_safetensors(path, sizeof(Header));
  if (!body.metadata.contains("model") ||
      !storage_by_precision().contains(body.metadata["precision"])) {
    reject("the engine {} lacks its network or a known precision; export it again", path.string());
  }
  return {body.metadata["model"], body.metadata["precision"], std::move(body.tensors)};
}

bool is_engine(const fs::path& path) {
  std::error_code ignored;
  if (path.extension() == ".engine")
    return !fs::is_directory(path, ignored) && !is_checkpoint(path);
  return fs::is_regular_file(path, ignored) &&
         File::for_reading(path).head(kEngineMagic.size()) == kEngineMagic;
}

}  // namespace lockstep::io
