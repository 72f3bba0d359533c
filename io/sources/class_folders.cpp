// A folder for each class, with or without train/ and val/ or test/ above them.

#include <algorithm>
#include <array>
#include <map>

#include "io/files/file.h"
#include "io/files/file_kind.h"
#include "io/files/hash.h"
#include "io/images/codec.h"
#include "io/images/common_form.h"
#include "io/limits.h"
#include "io/sources/sources.h"
#include "io/sources/split_names.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

// Names are relative to the root, and share one string: ImageNet has over a million.
struct ImageFiles {
  fs::path root;
  std::string names;
  std::vector<std::size_t> ends{0};
  std::vector<std::int32_t> labels;

  Index size() const { return std::ssize(labels); }
  std::string name(Index i) const { return names.substr(ends[i], ends[i + 1] - ends[i]); }
  fs::path path(Index i) const { return root / name(i); }

  void add(const fs::path& file, Index label) {
    const std::string& whole = file.native();
    names += whole.substr(whole.find_first_not_of('/', root.native().size()));
    ends.push_back(names.size());
    labels.push_back(static_cast<std::int32_t>(label));
  }
};

class FolderSplit final : public Split {
 public:
  FolderSplit(SplitInfo info, ImageFiles files)
      : Split(std::move(info)), files_(std::move(files)) {}

  std::int32_t label(Index sample) const override { return files_.labels.at(sample); }
  std::string source(Index sample) const override { return files_.name(sample); }
  std::string place(Index sample) const override { return files_.path(sample); }

  // Every file's name and size, and the bytes of some.
  std::uint64_t fingerprint() const override {
    std::uint64_t hash = hash_of(files_.labels, hash_of(files_.names));
    const Index stride = files_.size() / 512 + 1;
    for (Index sample = 0; sample < files_.size(); ++sample) {
      std::error_code ignored;
      hash = hash_of(std::array{fs::file_size(files_.path(sample), ignored)}, hash);
      if (sample % stride != 0) continue;
      try {
        hash = hash_of(File::for_reading(files_.path(sample)).head(Index{1} << 20), hash);
      } catch (const Error&) {  // it is reported, or skipped, when it is decoded
      }
    }
    return hash;
  }

  void read_encoded(Index sample, std::vector<std::byte>& bytes) const override {
    const File file = File::for_reading(files_.path(sample));
    const Index size = file.size();
    if (size > kMaxImageFileBytes) {
      reject("{} has {} bytes, and the limit for an image is {}", place(sample), size,
             kMaxImageFileBytes);
    }
    bytes.resize(size);
    file.read_at(0, bytes);
  }

 private:
  ImageFiles files_;
};

// A file that is named as an image counts as one, so that a broken or unsupported image is
// reported. Any other file counts if its content is an image's.
bool is_image(const fs::path& file) {
  constexpr std::string_view kExtensions[] = {".jpg", ".jpeg", ".png",  ".jpe",  ".jfif", ".bmp",
                                              ".gif", ".tif",  ".tiff", ".webp", ".heic", ".ppm"};
  if (std::ranges::count(kExtensions, lower_case(file.extension().string())) > 0) return true;
  try {
    const FileKind kind = kind_of(File::for_reading(file).head(8));
    return kind == FileKind::jpeg || kind == FileKind::png;
  } catch (const Error&) {
    return false;
  }
}

// An archive's own folder, above the splits or the classes, is not the only class.
bool only_wraps(const Listing& listing) {
  if (listing.folders.size() != 1 || fs::is_symlink(listing.folders[0])) return false;
  const Listing inner = list_folder(listing.folders[0]);
  return inner.folders.size() > 1 && std::ranges::none_of(inner.files, is_image);
}

class FolderScan {
 public:
  FolderScan(fs::path root, const DataOptions& options)
      : root_(std::move(root)), may_lack_labels_(options.labels_optional) {}

  // Null if the folder holds no class folders, nor images that may do without.
  SplitPtr split_in(const fs::path& folder, const std::string& name) {
    const Listing listing = list_folder(folder);
    if (only_wraps(listing)) return split_in(listing.folders[0], name);
    SplitInfo info{.name = name};
    ImageFiles files{root_};
    for (const fs::path& of_class : listing.folders) {
      const Index before = files.size();
      add_images(of_class, std::ssize(info.class_names), 0, files);
      if (files.size() > before) {
        info.class_names.push_back(of_class.filename());
      } else {
        ignore(of_class / "");
      }
    }
    // With more loose images than folders, the folders are no classes, and all is there to predict.
    if (may_lack_labels_ &&
        std::ranges::count_if(listing.files, is_image) >= std::ssize(info.class_names)) {
      info.class_names.clear();
      std::ranges::fill(files.labels, 0);
    }
    info.labelled = !info.class_names.empty();
    for (const fs::path& file : listing.files) {
      const bool is_loose = !info.labelled && is_image(file);
      if (is_loose && may_lack_labels_) {
        files.add(file, 0);
      } else {
        if (is_loose && unlabelled_.empty()) unlabelled_ = folder;
        ignore(file);
      }
    }
    return files.size() == 0 ? nullptr : make_split(std::move(info), std::move(files));
  }

  static SplitPtr make_split(SplitInfo info, ImageFiles files) {
    info.size = files.size();
    info.classes = std::max<Index>(1, std::ssize(info.class_names));
    find_common_form(info, [&](Index sample) {
      const File file = File::for_reading(files.path(sample));
      try {
        return read_header(bytes_of(file.head(4096)));
      } catch (const BadImage&) {  // a thumbnail or a colour profile may come first
        return read_header(bytes_of(file.head(Index{4} << 20)));
      }
    });
    return std::make_shared<FolderSplit>(std::move(info), std::move(files));
  }

  void ignore(const fs::path& path) {
    if (ignored_count_++ < 3) ignored_.push_back(path.lexically_relative(root_));
  }

  std::string note() const {
    if (ignored_count_ == 0) return {};
    return fmt::format("ignored, as no images of a class: {}{}", listed(ignored_),
                       ignored_count_ > 3 ? fmt::format(" and {} more", ignored_count_ - 3) : "");
  }

  const fs::path& unlabelled() const { return unlabelled_; }

 private:
  void add_images(const fs::path& folder, Index label, int depth, ImageFiles& files) {
    const Listing listing = list_folder(folder);
    for (const fs::path& file : listing.files)
      is_image(file) ? files.add(file, label) : ignore(file);
    for (const fs::path& inner : listing.folders) {
      const std::string target = fs::canonical(inner) / "";
      if (depth > 32 || (fs::canonical(folder) / "").native().starts_with(target)) {
        ignore(inner);  // a link that leads in a circle
      } else {
        add_images(inner, label, depth + 1, files);
      }
    }
  }

  fs::path root_;
  bool may_lack_labels_;
  fs::path unlabelled_;
  std::vector<std::string> ignored_;
  Index ignored_count_ = 0;
};

// In vehicles/{bus,car,train}/{day,night}, `train` may be a split or a class.
void reject_train_among_its_like(const fs::path& train, const Listing& listing) {
  const Paths inner = list_folder(train).folders;
  for (const fs::path& other : listing.folders) {
    const auto is_in_other = [&](const fs::path& folder) {
      return fs::is_directory(other / folder.filename());
    };
    if (other == train || std::ranges::none_of(inner, is_in_other)) continue;
    reject(
        "{0} and {1} hold folders of the same names, so {0} may be the training set or a class. "
        "For the first, name that folder as the data, and any other with --val. For the second, "
        "rename it, as to `trains`",
        train.string(), other.string());
  }
}

// The folders that stand for splits. Classes have such names too ("train" in Pascal VOC, "test
// tube" in ImageNet), but they hold images themselves, or lie among many other classes.
std::map<std::string, fs::path> split_folders(const Listing& listing) {
  constexpr std::size_t kMostOtherFolders = 8;
  const auto split_of = [](const fs::path& folder) {
    return split_named_in(folder.filename().string());
  };
  const auto holds_classes = [](const fs::path& folder) {
    const Listing inner = list_folder(folder);
    return !inner.folders.empty() &&
           std::ranges::count_if(inner.files, is_image) < std::ssize(inner.folders);
  };
  Paths named = listing.folders;
  std::erase_if(named, [&](const fs::path& folder) { return split_of(folder).empty(); });
  const std::size_t others = listing.folders.size() - named.size();
  if (others > kMostOtherFolders || (others > 0 && std::ranges::none_of(named, holds_classes))) {
    return {};
  }
  if (named.size() == 1 && split_of(named[0]) == "train")
    reject_train_among_its_like(named[0], listing);
  std::map<std::string, fs::path> splits;
  for (const fs::path& folder : named) {
    if (const auto [first, is_new] = splits.emplace(split_of(folder), folder); !is_new) {
      if (std::ranges::none_of(named, holds_classes)) return {};  // test_positive, test_negative
      reject("both {} and {} look like the split '{}'; name one of them, and give --val another",
             first->second.string(), folder.string(), first->first);
    }
  }
  return splits;
}

}  // namespace

std::optional<DataSet> open_class_folders(const fs::path& folder, const DataOptions& options) {
  const Listing listing = list_folder(folder);
  std::map<std::string, fs::path> splits = split_folders(listing);
  if (splits.empty() && only_wraps(listing)) return std::nullopt;
  FolderScan scan(folder, options);
  DataSet data{.description = "class folders"};
  if (splits.empty()) {
    const std::string named = split_named_in(fs::canonical(folder).filename().string());
    splits[named.empty() ? "train" : named] = folder;
  } else {
    for (const fs::path& other : listing.folders) {
      if (split_named_in(other.filename().string()).empty()) {
        scan.ignore(other / "");
        data.left_out.push_back(other);
      }
    }
  }
  for (const auto& [name, path] : splits) {
    if (SplitPtr split = scan.split_in(path, name)) data.splits.push_back(std::move(split));
  }
  if (!scan.unlabelled().empty()) {
    const std::string complaint =
        fmt::format("the images in {} have no labels; put them into one folder for each class",
                    scan.unlabelled().string());
    if (data.splits.empty()) reject("{}", complaint);
    add_note(data, complaint);
  }
  if (data.splits.empty()) return std::nullopt;
  add_note(data, scan.note());
  return data;
}

DataSet open_lone_image(const fs::path& file, const DataOptions& options) {
  if (!options.labels_optional) {
    reject("{} is one image, with no label; give a folder that holds one folder for each class",
           file.string());
  }
  ImageFiles files{file.parent_path()};
  files.add(file, 0);
  return {.description = "one image",
          .splits = {FolderScan::make_split({.name = "val", .labelled = false}, std::move(files))}};
}

}  // namespace lockstep::io
