#pragma once

#include <optional>

#include "io/sources/image_files.h"

// Labels that a table of text gives to image files, as contests and Tiny ImageNet have them.
namespace lockstep::io {

struct LabelList {
  std::string origin;                    // "column 'species' of labels.csv"
  std::vector<std::string> class_names;  // sorted; empty if the labels are numbers
  std::vector<std::int32_t> labels;      // by image; -1 for one that is skipped
  std::vector<std::string> splits;       // by image, if a column tells them
};

// The list that --labels names, or one in the images' `folder` or beside it. Where folders give the
// images classes (`has_classes`), a list that disagrees is refused unless --labels chooses.
std::optional<LabelList> find_label_list(const std::filesystem::path& folder,
                                         const ImageFiles& images, bool has_classes,
                                         const DataOptions& options);

}  // namespace lockstep::io
