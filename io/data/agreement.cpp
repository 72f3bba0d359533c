#include "io/data/agreement.h"

#include <algorithm>

#include "io/data/class_names.h"
#include "io/files/hash.h"
#include "io/limits.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace {

// Another split under a new description, and perhaps with new numbers for its labels.
class AdaptedSplit final : public Split {
 public:
  AdaptedSplit(SplitPtr inner, SplitInfo info, std::vector<std::int32_t> numbers)
      : Split(std::move(info)), inner_(std::move(inner)), numbers_(std::move(numbers)) {}

  std::int32_t label(Index sample) const override {
    return numbers_.empty() ? inner_->label(sample) : numbers_[inner_->label(sample)];
  }
  std::string source(Index sample) const override { return inner_->source(sample); }
  std::string place(Index sample) const override { return inner_->place(sample); }
  std::uint64_t fingerprint() const override {
    return numbers_.empty() ? inner_->fingerprint() : hash_of(numbers_, inner_->fingerprint());
  }
  void read_pixels(Index sample, std::span<std::byte> pixels) const override {
    inner_->read_pixels(sample, pixels);
  }
  void read_encoded(Index sample, std::vector<std::byte>& file) const override {
    inner_->read_encoded(sample, file);
  }

 private:
  SplitPtr inner_;
  std::vector<std::int32_t> numbers_;
};

// Image files can be decoded to grey or to colour; arrays are what they are.
Index channels_for(const DataSet& data, const DataOptions& options) {
  if (options.channels > 0) return options.channels;
  Index most = 0;
  for (const SplitPtr& split : data.splits) {
    if (!split->info().encoded) return split->info().channels;
    most = std::max(most, split->info().channels);
  }
  return most;
}

void check_pixels(const Split& split, const SplitInfo& first, Index channels, bool of_network) {
  const SplitInfo& info = split.info();
  if (info.encoded ? channels != 1 && channels != 3 : channels != info.channels) {
    reject("{} is {}, but {} {} channel(s); give data that fits", split.place(0), info.shape_text(),
           of_network ? "the network takes" : "the other split has", channels);
  }
  if (info.pixel_type != first.pixel_type) {
    reject("{} is {}, but the split '{}' is {}; their scales would differ, so store both alike",
           split.place(0), info.shape_text(), first.name, first.shape_text());
  }
}

// One side has names, and the other only numbers. Folders 0 to 11 sort as 0, 1, 10, 11, 2, ..., so
// a name that is a number stands for that label, whatever its place.
std::vector<std::int32_t> numbers_by_value(const SplitInfo& info,
                                           const std::vector<std::string>& known,
                                           std::vector<std::string>& notes) {
  const std::vector<std::string>& names = known.empty() ? info.class_names : known;
  if (!are_numbers(names)) {
    if (known.empty()) return {};
    notes.push_back(fmt::format("'{}' names no classes, so its labels are taken to count {}",
                                info.name, listed(known, 3)));
    return {};
  }
  std::vector<std::int32_t> numbers(known.empty() ? names.size() : info.classes, -1);
  for (std::int32_t place = 0; place < std::ssize(names); ++place) {
    const Index value = *number_in<Index>(names[place]);
    if (known.empty() && value < kMaxClasses) numbers[place] = static_cast<std::int32_t>(value);
    if (!known.empty() && value >= 0 && value < info.classes) numbers[value] = place;
  }
  notes.push_back(fmt::format("the labels of '{}' are matched to classes that are named by numbers",
                              info.name));
  return numbers;
}

// Empty if the labels keep their numbers.
std::vector<std::int32_t> renumbering(const SplitInfo& info, const std::vector<std::string>& known,
                                      std::vector<std::string>& notes) {
  if (info.class_names == known || !info.labelled) return {};
  if (known.empty() || info.class_names.empty()) return numbers_by_value(info, known, notes);
  notes.push_back(
      fmt::format("the classes of '{}' are numbered as in {}", info.name, listed(known, 3)));
  return matching_classes(known, info.class_names);
}

// Describes the first label that has no place among the agreed classes; empty if all have one.
std::string first_misfit(const Split& split, const std::vector<std::int32_t>& numbers,
                         const SplitInfo& agreed, bool of_network) {
  const SplitInfo& info = split.info();
  const auto fits = [&](std::int32_t number) { return number >= 0 && number < agreed.classes; };
  if (numbers.empty() ? info.classes <= agreed.classes : std::ranges::all_of(numbers, fits))
    return {};
  for (Index sample = 0; sample < info.size; ++sample) {
    const std::int32_t label = split.label(sample);
    const std::int32_t number = numbers.empty() ? label : numbers[label];
    if (number < 0) {
      return fmt::format(
          "{}: the class '{}' is not among the {} ({}); rename or remove it{}", split.place(sample),
          info.class_name(label), of_network ? "network's" : "training set's",
          listed(agreed.class_names),
          of_network ? ", or name the network's outputs with --class-names FILE" : "");
    }
    if (!fits(number)) {
      return fmt::format(
          "{}: the label {} is out of range for {} classes (0 to {}); mend the data, or check "
          "--classes and --label-base",
          split.place(sample), number, agreed.classes, agreed.classes - 1);
    }
  }
  return {};
}

}  // namespace

void make_splits_agree(DataSet& data, const DataOptions& options) {
  const SplitInfo first = data.splits.front()->info();
  const Index channels = channels_for(data, options);
  std::vector<std::string> names = options.class_names;
  Index classes = 0;
  for (const SplitPtr& split : data.splits) {
    const std::vector<std::string>& own = split->info().class_names;
    if (names.empty() && (split == data.splits.front() || !are_numbers(own))) names = own;
    classes = std::max(classes, split->info().classes);
  }
  if (!names.empty()) classes = std::ssize(names);
  if (options.classes > classes && !names.empty() && options.class_names.empty()) {
    data.notes.push_back(fmt::format(
        "the data names only {} of the {} classes, and they take the labels 0 to {}; if one is "
        "missing from among them, those after it are shifted",
        classes, options.classes, classes - 1));
  }
  if (options.classes > 0) classes = options.classes;

  for (SplitPtr& split : data.splits) {
    check_pixels(*split, first, channels, options.channels > 0);
    SplitInfo info = split->info();
    const std::size_t earlier_notes = data.notes.size();
    auto numbers = renumbering(info, names, data.notes);
    if (info.channels != channels) info.mean = info.deviation = {};
    info.channels = channels;
    info.classes = classes;
    info.class_names = names;
    if (const std::string misfit = first_misfit(*split, numbers, info, options.outputs > 0);
        !misfit.empty()) {
      if (!options.labels_optional) reject("{}", misfit);
      data.notes.resize(earlier_notes);
      data.notes.push_back(fmt::format(
          "some classes of '{}' are not the network's, so it counts as unlabelled", info.name));
      info.labelled = false;
      info.class_names.clear();
      numbers.assign(std::max(split->info().classes, std::ssize(numbers)), 0);
    }
    if (std::ssize(info.class_names) > classes) info.class_names.resize(classes);
    split = std::make_shared<AdaptedSplit>(split, std::move(info), std::move(numbers));
  }
}

SplitPtr renamed(const SplitPtr& split, const std::string& name) {
  SplitInfo info = split->info();
  info.name = name;
  return std::make_shared<AdaptedSplit>(split, std::move(info), std::vector<std::int32_t>());
}

SplitPtr with_utf8_class_names(const SplitPtr& split) {
  SplitInfo info = split->info();
  for (std::string& name : info.class_names) name = as_utf8(name);
  if (info.class_names == split->info().class_names) return split;
  return std::make_shared<AdaptedSplit>(split, std::move(info), std::vector<std::int32_t>());
}

}  // namespace lockstep::io
