#include "src/train/checkpoint_reader.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "kernels/mpi/agreement.h"

namespace lockstep {
namespace {

using nlohmann::json;

// Where the metadata tells the other ranks which file their rows are from.
constexpr auto kPathKey = "rows from";

// 0 if all tensors are whole.
Index split_classes(const io::CheckpointFile& file) {
  for (const auto& [group, tensors] : file.groups) {
    for (const NamedTensor& tensor : tensors) {
      if (!tensor.is_whole()) return tensor.shape[0];
    }
  }
  return 0;
}

}  // namespace

void CheckpointReader::on_root(const std::function<void(const io::ReadCheckpoint&)>& work) {
  const auto lead = [&](const Request& ask) {
    work([&](const std::filesystem::path& path) {
      io::CheckpointFile file = io::read_first_part(path, parts_);
      const Index classes = split_classes(file);
      if (classes == 0) return file;
      file.metadata[kPathKey] = path;
      ask(fmt::format("{} {}", classes, path.string()));
      // Only damage makes the file one to pass over; a node that cannot see it must not.
      for (const std::string& answer : ranks_.gather("")) {
        if (answer.starts_with('d')) throw io::DamagedCheckpoint(answer.substr(1));
        if (!answer.empty())
          reject("{}. With --shard-classifier, every node must see it", answer.substr(1));
      }
      return file;
    });
  };
  on_root_with_help(ranks_, lead, [&](const std::string& request) {
    const std::string path = request.substr(request.find(' ') + 1);
    std::string answer;
    try {
      own_rows_[path] = io::read_class_rows(path, std::stoll(request), parts_, ranks_.rank());
    } catch (const io::DamagedCheckpoint& error) {
      answer = fmt::format("d{}", error.what());
    } catch (const Error& error) {
      answer = fmt::format("e{}", error.what());
    }
    ranks_.gather(answer);
  });
}

void CheckpointReader::broadcast(io::CheckpointFile& file) {
  if (ranks_.size() == 1) return;
  const auto path_entry = file.metadata.extract(kPathKey);
  const std::string path = ranks_.broadcast(path_entry ? path_entry.mapped() : "");
  json outline{{"metadata", file.metadata}, {"tensors", json::array()}};
  for (const auto& [group, tensors] : file.groups) {
    for (const NamedTensor& tensor : tensors) {
      outline["tensors"].push_back({group, tensor.name,
                                    std::vector(tensor.shape.begin(), tensor.shape.end()),
                                    tensor.is_whole()});
    }
  }
  outline =
      json::parse(ranks_.broadcast(outline.dump(-1, ' ', false, json::error_handler_t::replace)));
  if (ranks_.rank() != 0) {
    file.metadata = outline["metadata"];
    // Rank 0 may have dropped the optimizer's groups, which come first.
    std::vector<std::vector<float>>& rows = own_rows_[path];
    auto next_rows =
        rows.end() - std::ranges::count(outline["tensors"], false,
                                        [](const json& entry) { return entry[3].get<bool>(); });
    for (const json& entry : outline["tensors"]) {
      const Shape shape(entry[2].get<std::vector<Index>>());
      file.groups[entry[0]].push_back(
          {entry[1], shape,
           entry[3].get<bool>() ? std::vector<float>(shape.elements()) : std::move(*next_rows++)});
    }
  }
  for (auto& [group, tensors] : file.groups) {
    for (NamedTensor& tensor : tensors) {
      if (!tensor.is_whole()) continue;
      const std::string bytes =
          ranks_.broadcast({reinterpret_cast<const char*>(tensor.values.data()),
                            tensor.values.size() * sizeof(float)});
      std::memcpy(tensor.values.data(), bytes.data(), bytes.size());
    }
  }
}

}  // namespace lockstep
