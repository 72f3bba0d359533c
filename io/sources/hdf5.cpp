// HDF5 files that `pack` did not write: a user's shards, or anybody's arrays.

#include <algorithm>
#include <utility>

#include "io/limits.h"
#include "io/samples/class_names.h"
#include "io/sources/hdf5_images.h"
#include "io/sources/sources.h"
#include "io/sources/split_names.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

void read_text_labels(const std::vector<std::string>& texts, const DataOptions& options,
                      Part& part) {
  std::vector<std::string>& names = part.info.class_names;
  if (!names.empty() && are_numbers(texts) && std::ranges::none_of(names, is_number)) {
    for (const std::string& text : texts) {
      part.labels.push_back(
          checked_label(*number_in<Index>(text), options, part, std::ssize(part.labels)));
    }
    return;
  }
  if (names.empty()) {
    part.names_are_labels = true;
    names = texts;
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
  }
  part.labels = numbers_among(names, texts);
  for (Index row = 0; row < std::ssize(texts); ++row) {
    if (part.labels[row] >= 0 && !texts[row].empty()) continue;
    reject("{}: the label '{}' is empty or not among the class names ({})",
           place_of_row(part.file, row), texts[row], listed(names));
  }
}

// "7" is the number 7 only if every label of every file is a number, and no known class is called
// so.
void settle_text_labels(std::map<std::string, std::vector<Part>>& splits,
                        const DataOptions& options, DataSet& notes) {
  std::vector<Part*> parts;
  for (auto& [name, of_split] : splits) {
    for (Part& part : of_split) {
      if (part.names_are_labels) parts.push_back(&part);
    }
  }
  if (parts.empty()) return;
  const bool are_values = std::ranges::none_of(options.class_names, is_number) &&
                          std::ranges::all_of(parts, [](const Part* part) {
                            return are_numbers(part->info.class_names);
                          });
  add_note(notes, are_values ? "the labels are numbers in strings"
                             : "the labels are strings, numbered in sorted order");
  if (!are_values) return;
  for (Part* part : parts) {
    const std::vector<std::string> texts = std::exchange(part->info.class_names, {});
    part->names_are_labels = false;
    for (Index row = 0; row < std::ssize(part->labels); ++row) {
      part->labels[row] =
          checked_label(*number_in<Index>(texts[part->labels[row]]), options, *part, row);
    }
  }
}

// Contests fill their test set's labels with -1.
bool is_placeholder(const h5::Reader& file, const h5::Dataset& labels) {
  if (!labels.is_numeric() || labels.row_elements() != 1 || labels.rows() > kMaxSamplesInFile)
    return false;
  std::vector<float> values(labels.rows());
  file.read(labels, {0, labels.rows()}, h5::Number::f32, values.data());
  return std::ranges::count(values, -1.0F) == labels.rows();
}

std::int32_t hot_column(std::span<const double> values, const Part& part, Index row) {
  if (std::ranges::count(values, 1.0) != 1 ||
      std::ranges::count(values, 0.0) != std::ssize(values) - 1) {
    reject(
        "{}: the {} values of the label are not one-hot; name one class for each image with "
        "--labels",
        place_of_row(part.file, row), values.size());
  }
  return static_cast<std::int32_t>(std::ranges::find(values, 1.0) - values.begin());
}

void read_labels(const h5::Reader& file, const h5::Dataset& labels, const DataOptions& options,
                 Part& part, DataSet& notes) {
  file.require_whole(labels);
  if (labels.element == h5::Element::text) {
    return read_text_labels(file.texts(labels), options, part);
  }
  const Index width = labels.row_elements();
  const bool is_one_hot = labels.rows() == part.info.size && width != 1;
  if (is_one_hot && (width == 0 || width > kMaxClasses)) {
    reject("{}: {} cannot be labels; name others with --labels", part.file.string(),
           labels.description());
  }
  if (is_one_hot) add_note(notes, "the labels are one-hot");
  if (is_one_hot) part.info.classes = width;
  const Unpacking unpacking = options.conventions ? Unpacking(file, labels) : Unpacking();
  const Index piece_rows = (Index{1} << 16) / width + 1;
  std::vector<double> values;
  for (Index first = 0; first < labels.rows(); first += piece_rows) {
    const Range rows{first, std::min(piece_rows, labels.rows() - first)};
    values.resize(rows.count * width);
    file.read(labels, rows, h5::Number::f64, values.data());
    std::ranges::transform(values, values.begin(), unpacking);
    for (std::size_t at = 0; at < values.size(); at += is_one_hot ? width : 1) {
      const Index row = std::ssize(part.labels);
      part.labels.push_back(is_one_hot ? hot_column(std::span(values).subspan(at, width), part, row)
                                       : checked_label(values[at], options, part, row));
    }
  }
}

Part part_of(const h5::Reader& file, const h5::Reader& labels_file, const Hdf5Choice& choice,
             const DataOptions& options, DataSet& notes) {
  Part part{.file = file.path(),
            .info = {.size = choice.images.rows(),
                     .conventions = options.conventions,
                     .labelled = choice.labels.has_value(),
                     .class_names = choice.class_names}};
  if (part.info.size == 0) return part;
  if (part.info.size > kMaxSamplesInFile) {
    reject("{}: {} has over {} images, which is the limit for one file", part.file.string(),
           choice.images.description(), kMaxSamplesInFile);
  }
  if (choice.images.element == h5::Element::blob) {
    file.require_whole(choice.images);
    attach_image_files(file, choice.images, part);
  } else {
    find_layout(choice, options, part, notes);
    file.require_whole(choice.images);
    if (options.conventions) part.unpacking = Unpacking(file, choice.images);
    attach_pixels(file, choice.images, part, notes);
  }
  if (!choice.labels) return part;
  part.file = labels_file.path();  // for the messages
  read_labels(labels_file, *choice.labels, options, part, notes);
  part.file = file.path();
  return part;
}

// "extra-00001.h5" is of the split "extra" if it lies beside files of `train` or `val`.
std::string split_of_file(const fs::path& file, bool others_are_named) {
  const std::string stem = file.stem();
  if (std::string named = split_named_in(stem); !named.empty()) return named;
  if (!others_are_named) return "train";
  return has_shard_name(file) ? stem.substr(0, stem.rfind('-')) : stem;
}

// For each file of images, the file of its labels, if they have their own. Those leave `files`.
std::map<fs::path, fs::path> take_labels_files(Paths& files, const DataOptions& options) {
  std::map<fs::path, fs::path> found;
  if (names_labels_file(options)) {
    std::erase_if(files,
                  [&](const fs::path& file) { return fs::equivalent(file, options.labels); });
    if (files.size() != 1)
      reject("--labels {} can label only one file of images; name that", options.labels);
    return {{files[0], options.labels}};
  }
  Paths near = files.size() > 1 ? files : list_folder(fs::absolute(files[0]).parent_path()).files;
  std::erase_if(near, [](const fs::path& file) {
    return !names_labels(file) || !(has_hdf5_name(file) || is_netcdf_or_matlab(file));
  });
  for (const fs::path& file : files) {
    if (const auto labels = labels_file_for(file, near)) found[file] = *labels;
  }
  for (const auto& [images, labels] : found) std::erase(files, labels);
  return found;
}

}  // namespace

DataSet open_plain_hdf5(const Paths& files, const DataOptions& options) {
  Paths ordered = files;
  const std::map<fs::path, fs::path> labels_files = take_labels_files(ordered, options);
  std::ranges::sort(ordered, in_natural_order);
  const bool any_is_named = std::ranges::any_of(
      files, [](const fs::path& file) { return !split_named_in(file.stem().string()).empty(); });
  DataSet data{.description = has_shard_name(files[0]) ? "HDF5 shards" : "HDF5 arrays"};
  std::map<std::string, std::vector<Part>> parts;
  for (const fs::path& path : ordered) {
    const h5::Reader file(path);
    DataOptions for_file = options;
    if (names_labels_file(options)) for_file.labels.clear();
    DataOptions for_images = for_file;
    const bool has_labels_file = labels_files.contains(path);
    for_images.labels_optional |=
        has_labels_file || (files.size() > 1 && split_of_file(path, any_is_named) == "test");
    for_images.inherits_labels |= has_labels_file;  // they may be in the other file
    std::vector<Hdf5Choice> choices = choose_datasets(file, for_images, data);
    for (Hdf5Choice& choice : choices) {
      std::optional<h5::Reader> other;
      if (has_labels_file && (!choice.labels || names_labels_file(options))) {
        choose_labels_in(other.emplace(labels_files.at(path)), for_file, choice, choices.size() > 1,
                         data);
        add_note(data, fmt::format("the labels of {} are in {}", path.filename().string(),
                                   other->path().filename().string()));
      }
      const h5::Reader& labels_file = other ? *other : file;
      std::string split = choice.split;
      // `images` beside `test_images` are the training set, whatever the file is called.
      if (split.empty()) split = choices.size() > 1 ? "train" : split_of_file(path, any_is_named);
      if (choice.split.empty() && std::ranges::count(choices, "train", &Hdf5Choice::split) > 0) {
        split = "other";
      }
      const bool may_lack_labels = options.labels_optional || split == "test";
      if (may_lack_labels && choice.labels && is_placeholder(labels_file, *choice.labels))
        choice.labels.reset();
      if (!choice.labels && !options.labels_optional) {
        add_note(data, fmt::format("'{}' in {} has no labels and is left out", choice.images.name,
                                   path.string()));
        continue;
      }
      parts[split].push_back(part_of(file, labels_file, choice, options, data));
    }
  }
  settle_text_labels(parts, options, data);
  add_splits(data, std::move(parts), options);
  return data;
}

}  // namespace lockstep::io
