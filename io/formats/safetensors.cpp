#include "io/formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "io/files/atomic_write.h"
#include "io/files/file.h"
#include "io/files/file_kind.h"
#include "io/limits.h"
#include "kernels/base/error.h"
#include "kernels/base/half.h"

namespace lockstep::io {
namespace {

using Json = nlohmann::json;
constexpr auto kMetadataKey = "__metadata__";
constexpr Index kLengthBytes = 8;

template <class Stored>
Stored load(const std::byte* bytes) {
  Stored value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class Stored>
float cast(const std::byte* bytes) {
  return static_cast<float>(load<Stored>(bytes));
}

template <DType kType>
float widened(const std::byte* bytes) {
  return widen(kType, load<std::uint16_t>(bytes));
}

struct StoredType {
  std::string_view name;
  Index bytes;
  float (*to_float)(const std::byte*);
};

constexpr StoredType kTypes[] = {{"F32", 4, cast<float>},        {"F16", 2, widened<DType::f16>},
                                 {"F64", 8, cast<double>},       {"BF16", 2, widened<DType::bf16>},
                                 {"I64", 8, cast<std::int64_t>}, {"I32", 4, cast<std::int32_t>},
                                 {"I16", 2, cast<std::int16_t>}, {"I8", 1, cast<std::int8_t>},
                                 {"U8", 1, cast<std::uint8_t>},  {"BOOL", 1, cast<std::uint8_t>}};

struct Entry {
  std::string name;
  Shape shape;
  const StoredType* type = nullptr;
  Index begin = 0;
  Index end = 0;
};

[[noreturn]] void malformed(const std::string& file, const std::string& how) {
  reject("{} is not a valid .safetensors file: {}; copy or export it again", file, how);
}

std::vector<Index> counts_in(const std::string& file, const Json& list) {
  std::vector<Index> counts;
  for (const Json& item : list.get_ref<const Json::array_t&>()) {
    if (!item.is_number_unsigned() || item.get<std::uint64_t>() > INT64_MAX) {
      malformed(file, "a size or an offset is not a whole number from 0");
    }
    counts.push_back(item.get<Index>());
  }
  return counts;
}

Entry entry_of(const std::string& file, const std::string& name, const Json& fields) {
  const auto dtype = fields.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(kTypes, dtype, &StoredType::name);
  if (type == std::end(kTypes)) {
    reject("{}: the tensor {} has the type {}; save it as F32, F16 or BF16", file, name, dtype);
  }
  const std::vector<Index> extents = counts_in(file, fields.at("shape"));
  if (extents.size() > Shape::kMaxRank) {
    reject("{}: the tensor {} has {} axes, and no network here has more than {}", file, name,
           extents.size(), Shape::kMaxRank);
  }
  Index bytes = type->bytes;
  bool overflows = false;
  for (const Index extent : extents) overflows |= __builtin_mul_overflow(bytes, extent, &bytes);
  const std::vector<Index> offsets = counts_in(file, fields.at("data_offsets"));
  if (overflows || offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    malformed(file, fmt::format("the offsets of {} do not fit its shape", name));
  }
  return {name, Shape(extents), type, offsets[0], offsets[1]};
}

Json parse_header(const std::string& file, std::string_view text) {
  std::set<std::string> names;
  return Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > 3) malformed(file, "its header is nested too deeply");
    if (depth == 1 && event == Json::parse_event_t::key &&
        !names.insert(parsed.get<std::string>()).second) {
      malformed(file, fmt::format("{} comes twice", parsed.get<std::string>()));
    }
    return true;
  });
}

NamedTensor read_tensor(const File& file, Index data_start, const Entry& entry) {
  std::vector<std::byte> stored(entry.end - entry.begin);
  file.read_at(data_start + entry.begin, stored);
  NamedTensor tensor{entry.name, entry.shape};
  tensor.values.resize(stored.size() / entry.type->bytes);
  for (std::size_t i = 0; i < tensor.values.size(); ++i) {
    tensor.values[i] = entry.type->to_float(&stored[i * entry.type->bytes]);
  }
  return tensor;
}

Json fields_of(std::string_view dtype, const Shape& shape, Index begin, Index end) {
  return {{"dtype", dtype},
          {"shape", std::vector<Index>(shape.begin(), shape.end())},
          {"data_offsets", std::vector<Index>{begin, end}}};
}

// After its length, and padded so that the values start on eight bytes.
std::string framed(const Json& header) {
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace

Safetensors read_safetensors(const std::filesystem::path& path, Index start) {
  const std::string name = path;
  const File file = File::for_reading(path);
  const std::string head = file.head(start + kLengthBytes + 1);
  if (std::ssize(head) <= start + kLengthBytes || head.back() != '{') {
    reject_as_not(path, "a .safetensors file");
  }
  const auto header_bytes = load<std::uint64_t>(bytes_of(head).data() + start);
  if (header_bytes > kMaxSafetensorsHeaderBytes) {
    malformed(name, fmt::format("its header claims {} bytes, and the limit is {}", header_bytes,
                                kMaxSafetensorsHeaderBytes));
  }
  const Index data_start = start + kLengthBytes + static_cast<Index>(header_bytes);
  if (data_start > file.size()) malformed(name, "it is cut short");

  Safetensors contents;
  std::vector<Entry> entries;
  try {
    const Json header = parse_header(name, file.head(data_start).substr(start + kLengthBytes));
    for (const auto& [key, fields] : header.get_ref<const Json::object_t&>()) {
      if (key != kMetadataKey) {
        entries.push_back(entry_of(name, key, fields));
      } else if (!fields.is_null()) {
        fields.get_to(contents.metadata);
      }
    }
  } catch (const Json::exception& error) {
    malformed(name, fmt::format("its header is wrong ({:.200})", error.what()));
  }

  // The format allows no gaps and no overlaps, which also bounds the memory by the file's size.
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::tie(e.begin, e.end, e.name); });
  Index end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) malformed(name, entry.name + " overlaps a tensor or follows a gap");
    end = entry.end;
  }
  if (end != file.size() - data_start) {
    malformed(name, end > file.size() - data_start ? "it is cut short" : "bytes follow its end");
  }
  for (const Entry& entry : entries) {
    contents.tensors.push_back(read_tensor(file, data_start, entry));
  }
  return contents;
}

void write_safetensors(const File& file, Index start, const Safetensors& contents,
                       const std::map<std::string, DType>& narrow_types) {
  const auto type_of = [&](const NamedTensor& tensor) -> std::string_view {
    if (tensor.shape.rank() == 0 && tensor.name.ends_with("num_batches_tracked")) return "I64";
    const auto narrow = narrow_types.find(tensor.name);
    if (narrow == narrow_types.end()) return "F32";
    return narrow->second == DType::f16 ? "F16" : "BF16";
  };
  const auto width_of = [&](const NamedTensor* tensor) {
    return std::ranges::find(kTypes, type_of(*tensor), &StoredType::name)->bytes;
  };
  // The widest come first, so that every value is aligned.
  std::vector<const NamedTensor*> order;
  order.reserve(contents.tensors.size());
  for (const NamedTensor& tensor : contents.tensors) order.push_back(&tensor);
  std::ranges::sort(order, {}, [&](const NamedTensor* tensor) {
    return std::pair(-static_cast<Index>(width_of(tensor)), tensor);
  });

  Json header = Json::object();
  if (!contents.metadata.empty()) header[kMetadataKey] = contents.metadata;
  Index end = 0;
  for (const NamedTensor* tensor : order) {
    if (std::ssize(tensor->values) != tensor->shape.elements() || header.contains(tensor->name)) {
      fail("the tensor {} comes twice or does not fill its shape", tensor->name);
    }
    const Index bytes = tensor->shape.elements() * width_of(tensor);
    header[tensor->name] = fields_of(type_of(*tensor), tensor->shape, end, end + bytes);
    end += bytes;
  }

  const auto append = [&](const auto& values) {
    const auto bytes = std::as_bytes(std::span(values));
    file.write_at(start, bytes);
    start += std::ssize(bytes);
  };
  append(framed(header));
  for (const NamedTensor* tensor : order) {
    if (type_of(*tensor) == "F32") {
      append(tensor->values);
    } else if (type_of(*tensor) == "I64") {
      append(std::array<std::int64_t, 1>{std::llround(tensor->values[0])});
    } else {
      const DType dtype = narrow_types.at(tensor->name);
      std::vector<std::uint16_t> bits(tensor->values.size());
      std::ranges::transform(tensor->values, bits.begin(),
                             [&](float value) { return narrow(dtype, value); });
      append(bits);
    }
  }
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  write_atomically(path, [&](const std::filesystem::path& unfinished) {
    const File file = File::for_writing(unfinished);
    write_safetensors(file, 0, contents, {});
    file.sync();
  });
}

std::string safetensors_header(const std::string& name, const Shape& shape) {
  Json header;
  header[name] = fields_of("F32", shape, 0, shape.elements() * Index{sizeof(float)});
  return framed(header);
}

}  // namespace lockstep::io
