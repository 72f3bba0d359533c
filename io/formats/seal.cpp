#include "io/formats/seal.h"

#include <algorithm>
#include <array>

#include "io/files/hash.h"
#include "io/formats/checkpoint_file.h"

namespace lockstep::io {
namespace {

constexpr std::string_view kMagic = "Lockstep checkpoint\n";
constexpr Index kPieceBytes = 1 << 20;

// Every format version keeps this layout.
struct Seal {
  std::array<char, 24> magic{};
  Index version = 0;
  Index body_bytes = 0;
  std::uint64_t checksum = 0;  // of the seal with 0 here, and then of the table behind the body
  std::array<Range, 29> by_class{};  // the unused ones are empty

  std::uint64_t checksum_with(const std::vector<std::uint64_t>& table) const {
    Seal blank = *this;
    blank.checksum = 0;
    return hash_of(table, hash_of(std::span(&blank, 1)));
  }
};
static_assert(sizeof(Seal) == kSealBytes);

Range piece_of(Index number, Index body_bytes) {
  return {kSealBytes + number * kPieceBytes,
          std::min(kPieceBytes, body_bytes - number * kPieceBytes)};
}

}  // namespace

void seal_checkpoint(const File& file, const std::vector<Range>& by_class) {
  Seal seal{.version = kCheckpointVersion, .body_bytes = file.size() - kSealBytes};
  kMagic.copy(seal.magic.data(), kMagic.size());
  for (std::size_t i = 0; i < by_class.size(); ++i) seal.by_class.at(i) = by_class[i];
  std::vector<std::uint64_t> table;
  std::vector<std::byte> bytes;
  for (Index number = 0; number < ceil_div(seal.body_bytes, kPieceBytes); ++number) {
    const Range piece = piece_of(number, seal.body_bytes);
    bytes.resize(piece.count);
    file.read_at(piece.first, bytes);
    table.push_back(hash_of(bytes));
  }
  seal.checksum = seal.checksum_with(table);
  file.write_at(kSealBytes + seal.body_bytes, std::as_bytes(std::span(table)));
  file.write_at(0, std::as_bytes(std::span(&seal, 1)));
}

bool starts_as_checkpoint(const File& file) { return file.head(kMagic.size()) == kMagic; }

SealedFile::SealedFile(const std::filesystem::path& path)
    : path_(path), file_(File::for_reading(path)) {
  if (file_.size() < kSealBytes) damaged("it is cut short");
  if (!starts_as_checkpoint(file_)) damaged("it does not start as a checkpoint does");
  Seal seal;
  file_.read_at(0, std::as_writable_bytes(std::span(&seal, 1)));
  body_bytes_ = std::clamp<Index>(seal.body_bytes, 0, Index{1} << 60);
  const Index pieces = ceil_div(body_bytes_, kPieceBytes);
  const Index bytes = kSealBytes + body_bytes_ + pieces * Index{sizeof(std::uint64_t)};
  if (bytes != file_.size()) damaged(fmt::format("it has {} bytes of {}", file_.size(), bytes));
  checksums_.resize(pieces);
  file_.read_at(kSealBytes + body_bytes_, std::as_writable_bytes(std::span(checksums_)));
  if (seal.checksum_with(checksums_) != seal.checksum) damaged("its checksum is wrong");
  if (seal.version > kCheckpointVersion) {
    reject("the checkpoint {} has format {}, and this program reads up to {}; use a newer Lockstep",
           path.string(), seal.version, kCheckpointVersion);
  }
  for (const Range& range : seal.by_class) {
    if (range.count == 0) break;
    if (range.first < kSealBytes || range.count < 0 ||
        range.count > kSealBytes + body_bytes_ - range.first)
      damaged("its seal points outside it");
    by_class_.push_back(range);
  }
}

void SealedFile::damaged(const std::string& how) const {
  throw DamagedCheckpoint(
      fmt::format("the checkpoint {} is damaged ({}); use an earlier one", path_.string(), how));
}

Range SealedFile::read_piece(Index number, std::vector<std::byte>& piece) const {
  const Range place = piece_of(number, body_bytes_);
  piece.resize(place.count);
  file_.read_at(place.first, piece);
  if (hash_of(piece) != checksums_.at(number)) damaged("its checksum is wrong");
  return place;
}

void SealedFile::check_all_but_classes() const {
  std::vector<std::byte> piece;
  for (Index number = 0; number < std::ssize(checksums_); ++number) {
    const Range place = piece_of(number, body_bytes_);
    const auto holds_it = [&](Range rows) {
      return rows.first <= place.first && place.end() <= rows.end();
    };
    if (std::ranges::none_of(by_class_, holds_it)) read_piece(number, piece);
  }
}

void SealedFile::read(Index offset, std::span<std::byte> bytes) const {
  std::vector<std::byte> piece;
  while (!bytes.empty()) {
    const Range place = read_piece((offset - kSealBytes) / kPieceBytes, piece);
    const Index count = std::min(std::ssize(bytes), place.end() - offset);
    std::copy_n(&piece[offset - place.first], count, bytes.data());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace lockstep::io
