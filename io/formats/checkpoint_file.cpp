#include "io/formats/checkpoint_file.h"

#include <algorithm>

#include "io/files/atomic_write.h"
#include "io/formats/seal.h"
#include "io/hdf5/reader.h"
#include "io/hdf5/writer.h"

namespace lockstep::io {
namespace {

h5::Writer::Room room_for(const CheckpointFile& contents) {
  constexpr Index kObjectBytes = 512;
  h5::Writer::Room room{};
  for (const auto& [key, value] : contents.metadata) {
    room.written += kObjectBytes + std::ssize(key) + 2 * std::ssize(value);
  }
  for (const auto& [group, tensors] : contents.groups) {
    for (const NamedTensor& tensor : tensors) {
      room.written += kObjectBytes + 4 * std::ssize(tensor.name);
      room.reserved += tensor.shape.elements() * Index{sizeof(float)};
    }
  }
  return room;
}

// Everything but the tensors' values, for each of which it returns a place.
std::vector<Index> write_outline(const std::filesystem::path& path,
                                 const CheckpointFile& contents) {
  h5::Writer writer(path, room_for(contents), kSealBytes);
  std::vector<Index> offsets;
  writer.attribute("/", "format_version", kCheckpointVersion);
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
void write_sealed(const std::filesystem::path& path, const CheckpointFile& contents,
                  const OtherRows& other_rows) {
  const File file = File::for_writing(path);
  const std::vector<Index> offsets = write_outline(path, contents);
  auto offset = offsets.begin();
  std::vector<Range> by_class;
  for (const auto& [group, tensors] : contents.groups) {
    for (const NamedTensor& tensor : tensors) {
      Range written{*offset++, 0};
      const auto append = [&](std::span<const std::byte> bytes) {
        file.write_at(written.end(), bytes);
        written.count += std::ssize(bytes);
      };
      append(std::as_bytes(std::span(tensor.values)));
      if (!tensor.is_whole() && other_rows) other_rows(group, tensor.name, append);
      if (written.count != tensor.shape.elements() * Index{sizeof(float)})
        fail("the tensor {} does not fill its shape", tensor.name);
      if (contents.by_class.contains(tensor.name)) by_class.push_back(written);
    }
  }
  seal_checkpoint(file, by_class);
  file.sync();
}

std::vector<float> read_rows(const SealedFile& file, Range bytes, Index classes, Index parts,
                             Index part) {
  const Index row = bytes.count / Index{sizeof(float)} / classes;
  const Range rows = even_share(classes, parts, part);
  std::vector<float> values(rows.count * row);
  file.read(bytes.first + rows.first * row * Index{sizeof(float)},
            std::as_writable_bytes(std::span(values)));
  return values;
}

CheckpointFile read_metadata(const h5::Reader& reader) {
  CheckpointFile contents;
  for (const std::string& key : reader.attribute_names("metadata")) {
    contents.metadata[key] = reader.attribute_texts("metadata", key).value().at(0);
  }
  return contents;
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const CheckpointFile& contents,
                      const OtherRows& other_rows) {
  write_atomically(path, [&](const std::filesystem::path& unfinished) {
    write_sealed(unfinished, contents, other_rows);
  });
}

CheckpointFile read_checkpoint(const std::filesystem::path& path) {
  return read_first_part(path, 1);
}

CheckpointFile read_without_tensors(const std::filesystem::path& path) {
  SealedFile(path).check_all_but_classes();
  return read_metadata(h5::Reader(path));
}

CheckpointFile read_first_part(const std::filesystem::path& path, Index parts) {
  const SealedFile file(path);
  file.check_all_but_classes();
  const h5::Reader reader(path);
  CheckpointFile contents = read_metadata(reader);
  for (const std::string& group : reader.texts(reader.get("groups"))) {
    std::vector<NamedTensor>& tensors = contents.groups[group];
    for (const std::string& name : reader.texts(reader.get("order/" + group))) {
      const h5::Dataset dataset = reader.get(fmt::format("tensors/{}/{}", group, name));
      NamedTensor& tensor = tensors.emplace_back(NamedTensor{name, Shape(dataset.extents)});
      const auto bytes = std::ranges::find(file.by_class(), dataset.offset, &Range::first);
      if (bytes != file.by_class().end() && dataset.rows() > 0) {
        contents.by_class.insert(name);
        tensor.values = read_rows(file, *bytes, dataset.rows(), parts, 0);
      } else {
        tensor.values.resize(tensor.shape.elements());
        reader.read(dataset, {0, dataset.rows()}, h5::Number::f32, tensor.values.data());
      }
    }
  }
  return contents;
}

std::vector<std::vector<float>> read_class_rows(const std::filesystem::path& path, Index classes,
                                                Index parts, Index part) {
  const SealedFile file(path);
  std::vector<std::vector<float>> tensors;
  for (const Range& bytes : file.by_class())
    tensors.push_back(read_rows(file, bytes, classes, parts, part));
  return tensors;
}

bool is_checkpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         starts_as_checkpoint(File::for_reading(path));
}

}  // namespace lockstep::io
