#include "io/opening/open.h"

#include <algorithm>

#include "io/files/file_kind.h"
#include "io/formats/checkpoint_file.h"
#include "io/samples/agreement.h"
#include "io/samples/class_names.h"
#include "io/samples/hold_out.h"
#include "io/shards/packed_set.h"
#include "io/sources/sources.h"
#include "io/sources/split_names.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

constexpr auto kKinds = "HDF5, IDX, CIFAR's binary files, or folders of images";

std::optional<DataSet> open_classic(const Paths& files, const DataOptions& options) {
  if (auto data = open_idx(files, options)) return data;
  return open_cifar(files, options);
}

// By a few samples. Fingerprints would differ, since they count the names of files.
bool seem_the_same(const Split& one, const Split& other) {
  constexpr Index kProbes = 8;
  std::vector<std::byte> ours, theirs;
  const Index size = one.info().size;
  if (size == 0 || other.info().size != size) return false;
  for (Index probe = 0; probe < kProbes; ++probe) {
    const Index sample = probe * size / kProbes;
    one.read_stored(sample, ours);
    other.read_stored(sample, theirs);
    if (ours != theirs) return false;
  }
  return true;
}

// For data whose form is settled, such as what `pack` wrote.
std::optional<DataSet> noting_unused(std::optional<DataSet> data, const DataOptions& options) {
  const bool is_given =
      (!options.inherits_labels && (options.label_base || !options.labels.empty())) ||
      (!options.inherits_images && !options.images.empty()) ||
      (!options.inherits_shape && !options.shape.empty());
  if (data && is_given && data->description != kListedImages) {
    add_note(*data, fmt::format("--images, --labels, --shape and --label-base have no effect on {}",
                                data->description));
  }
  return data;
}

DataSet open_hdf5(const Paths& files, const DataOptions& options) {
  if (is_checkpoint(files[0])) {
    reject("{} is a checkpoint, not a data set; give it to --load or --resume", files[0].string());
  }
  if (auto data = noting_unused(open_packed(files), options)) return *data;
  return open_plain_hdf5(files, options);
}

DataSet open_file(const fs::path& path, const DataOptions& options) {
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::hdf5 || has_hdf5_name(path)) return open_hdf5({path}, options);
  if (kind != FileKind::other) return open_lone_image(path, options);
  if (auto data = open_classic({path}, options)) return *data;
  reject_as_not(path, fmt::format("a data set ({})", kKinds));
}

DataSet open_folder(const fs::path& path, const DataOptions& options) {
  const Listing listing = list_folder(path);
  Paths hdf5;        // named as shards or as splits
  Paths other_hdf5;  // perhaps a network, so taken only if there is nothing else
  const auto names_split = [](const fs::path& path) {
    return !split_named_in(path.stem().string()).empty();
  };
  // Beside train/ and val/, model-01.h5 is no shard.
  const bool has_split_folders = std::ranges::any_of(listing.folders, names_split);
  for (const fs::path& file : listing.files) {
    if (!has_hdf5_name(file) && (has_split_folders || !is_netcdf_or_matlab(file))) continue;
    const bool is_data = names_split(file) || (has_shard_name(file) && !has_split_folders);
    (is_data ? hdf5 : other_hdf5).push_back(file);
  }
  std::optional<DataSet> data = noting_unused(open_indexed(path, hdf5), options);
  if (!data && !hdf5.empty()) data = open_hdf5(hdf5, options);
  if (!data) data = open_classic(listing.files, options);
  if (!data && (other_hdf5.empty() || !listing.folders.empty())) {
    data = noting_unused(open_class_folders(path, options), options);
  }
  if (!data && !other_hdf5.empty()) return open_hdf5(other_hdf5, options);
  if (data) {
    for (const fs::path& file : other_hdf5) {
      data->left_out.push_back(file);
      add_note(*data, fmt::format("{} is left out, as its name tells no split", file.string()));
    }
    return *data;
  }
  // Archives unpack into a folder of their own, such as cifar-10-batches-bin or MNIST/raw.
  if (listing.folders.size() == 1 && !fs::is_symlink(listing.folders[0])) {
    return open_folder(listing.folders[0], options);
  }
  std::vector<std::string> names;
  for (const fs::path& file : listing.files) names.push_back(file.filename());
  for (const fs::path& folder : listing.folders) names.push_back(folder.filename().string() + "/");
  reject("{} holds no data set ({}); it has {}", path.string(), kKinds, listed(names, 6));
}

// The splits as their source gives them, `train` first, with `test` standing in for `val`.
DataSet open_source(const fs::path& path, const DataOptions& options) try {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) reject("cannot open the data set {}: {}", path.string(), error.message());
  DataSet data = fs::is_directory(status) ? open_folder(path, options) : open_file(path, options);
  data.description += " in " + path.string();
  std::erase_if(data.splits, [](const SplitPtr& split) { return split->info().size == 0; });
  if (data.splits.empty()) reject("{} holds no samples", path.string());
  const bool has_val = data.find("val") != nullptr;
  for (SplitPtr& split : data.splits) {
    split = with_utf8_class_names(split);
    if (has_val || split->info().name != "test") continue;
    split = renamed(split, "val");
    data.notes.emplace_back("the test set serves as the split 'val'");
  }
  std::ranges::sort(data.splits, {}, [](const SplitPtr& split) {
    const std::string& name = split->info().name;
    return std::pair(name == "train" ? 0 : name == "val" ? 1 : 2, name);
  });
  return data;
} catch (const fs::filesystem_error& error) {
  reject("cannot read {}: {}", error.path1().string(), error.code().message());
}

// A network without class names has learnt labels by their value.
std::vector<std::string> outputs_by_value(const DataOptions& options) {
  return numerals(options.inherits_labels ? options.label_base.value_or(0) : 0, options.outputs);
}

// The order of a loaded head, if it has the data's classes; otherwise empty.
std::vector<std::string> order_of_head(const std::vector<std::string>& names,
                                       const DataOptions& options) {
  if (std::ssize(names) != options.outputs) return {};
  std::vector<std::string> head =
      options.class_names.empty() ? outputs_by_value(options) : options.class_names;
  if (head.size() != names.size() || std::ranges::count(matching_classes(head, names), -1) > 0)
    return {};
  return head;
}

// Of --class-names or a checkpoint, if they are for the training data.
std::vector<std::string> given_names(const Split& train, const DataOptions& wishes) {
  const Index classes = wishes.classes > 0 ? wishes.classes : train.info().classes;
  if (std::ssize(wishes.class_names) == classes) return wishes.class_names;
  if (wishes.outputs > 0) return {};  // they name a head that is replaced
  reject(
      "--class-names lists {} names ({}), but the data has {} classes; write one name on each "
      "line, with no heading, or give --classes",
      wishes.class_names.size(), listed(wishes.class_names, 3), classes);
}

SplitPtr choose(const DataSet& data, const std::string& asked, const std::string& usual) {
  if (SplitPtr split = data.find(asked.empty() ? usual : asked)) return split;
  if (asked.empty() && data.splits.size() == 1) return data.splits[0];
  const std::string meant = split_named_in(asked);
  if (SplitPtr split = data.find(meant)) return split;
  if (SplitPtr split = data.find("val"); split && meant == "test") return split;
  std::vector<std::string> names;
  names.reserve(data.splits.size());
  for (const SplitPtr& split : data.splits) names.push_back(split->info().name);
  reject("there is no split '{}' among the {}; choose one of {} with --split",
         asked.empty() ? usual : asked, data.description, listed(names));
}

}  // namespace

DataSet open_data_set(const fs::path& path, const DataOptions& options) {
  DataSet data = open_source(path, options);
  // A contest's test/unknown/ is no class.
  if (const SplitPtr test = data.find("test");
      test && test->info().class_names.size() == 1 &&
      numbers_among(data.splits[0]->info().class_names, test->info().class_names)[0] < 0) {
    std::erase(data.splits, test);
    add_note(data, "the split 'test' has none of the classes, and is left out");
  }
  make_splits_agree(data, options);
  return data;
}

ChosenData open_for_training(const fs::path& data, const fs::path& val, const std::string& split,
                             const DataOptions& wishes) {
  DataOptions options = wishes;
  options.class_names.clear();
  options.outputs = 0;
  DataSet set = open_source(data, options);
  const SplitPtr train = choose(set, split, "train");
  if (split.empty() && train->info().name != "train" && !set.left_out.empty()) {
    reject(
        "{} has no split 'train', and the names of {} tell no split; put `train` into the names of "
        "the training data, or give --split {} to train on that",
        data.string(), listed(set.left_out, 3), train->info().name);
  }
  const bool holds_out = options.hold_out.fraction > 0;
  if (holds_out && !val.empty())
    reject("--val and --val-fraction both say what to validate on; give one of them");
  SplitPtr validation = holds_out ? nullptr : set.find("val");
  if (!val.empty()) {
    DataOptions for_val = options;
    if (names_labels_file(options)) for_val.labels.clear();  // it labels --data alone
    for_val.class_names = train->info().class_names;
    const DataSet other = open_source(val, for_val);
    validation = renamed(choose(other, "", "val"), "val");
    set.description += ", validated on " + other.description;
    for (const std::string& note : other.notes) add_note(set, note);
    if (seem_the_same(*train, *validation))
      add_note(set, "--val is the training data, so its score is no fair one");
  } else if (validation == train) {
    add_note(set, "training and validation use the same samples; give --val for a fair score");
  }
  set.splits = {train};
  if (validation) set.splits.push_back(validation);
  // Plain labels in the validation set count the training set's own order.
  if (!validation || !validation->info().class_names.empty())
    options.class_names = order_of_head(train->info().class_names, wishes);
  if (wishes.names_labels && (wishes.outputs == 0 || train->info().class_names.empty()))
    options.class_names = given_names(*train, wishes);
  make_splits_agree(set, options);
  if (holds_out) {
    auto [kept, held_out] = hold_out(set.splits[0], options.hold_out);
    return {
        fmt::format("{}, with {:g}% held out", set.description, 100 * options.hold_out.fraction),
        set.notes, std::move(kept), std::move(held_out)};
  }
  return {set.description, set.notes, set.splits[0], validation ? set.splits[1] : nullptr};
}

ChosenData open_for_evaluation(const fs::path& data, const std::string& split,
                               const DataOptions& options) {
  DataSet set = open_source(data, options);
  const SplitPtr chosen = choose(set, split, "val");
  DataOptions settled = options;
  if (settled.class_names.empty()) {
    const std::vector<std::string>& own = chosen->info().class_names;
    settled.class_names = set.splits[0]->info().class_names;
    // Nothing tells which of the outputs a few named classes are. Other programs number a full set
    // of names by sorting them, but plain labels may count in any order.
    const bool are_few = std::ssize(settled.class_names) < options.outputs;
    const bool lacks_order = options.learnt_plain_labels && chosen->info().names_are_sorted;
    if (options.outputs > 0 && !own.empty() && (are_numbers(own) || are_few || lacks_order))
      settled.class_names = outputs_by_value(options);
  }
  set.splits = {chosen};
  make_splits_agree(set, settled);
  return {set.description, set.notes, nullptr, set.splits[0]};
}

}  // namespace lockstep::io
