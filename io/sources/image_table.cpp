#include "io/sources/image_table.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "io/files/file_kind.h"
#include "io/formats/table.h"
#include "io/limits.h"
#include "io/sources/split_names.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

// Finds the image that a cell means. A list may have been written on another machine, so a path in
// it need agree only from the folder's own name on.
class ImageFinder {
 public:
  ImageFinder(const fs::path& folder, const ImageFiles& images) {
    const fs::path whole = fs::absolute(folder / "").lexically_normal().parent_path();
    above_ = folded_case(whole.parent_path().string()) + '/';
    for (Index i = 0; i < images.size(); ++i) {
      const fs::path& path =
          paths_.emplace_back(whole.filename() / images.path(i).lexically_relative(folder));
      by_name_.emplace(folded_case(path.filename().string()), i);
      if (path.has_extension()) by_name_.emplace(folded_case(path.stem().string()), i);
    }
  }

  // -1 unless there is just one. Letter case counts only where it tells two apart.
  Index find(std::string cell) const {
    std::ranges::replace(cell, '\\', '/');
    const fs::path given = fs::path(cell).lexically_normal();
    const std::string parent = folded_case(given.parent_path().string());
    std::vector<Index> found;
    const auto [first, end] = by_name_.equal_range(folded_case(given.filename().string()));
    for (auto entry = first; entry != end; ++entry) {
      const std::string own = folded_case(paths_[entry->second].parent_path().string());
      if (parent.empty() || (above_ + own).ends_with('/' + parent) || parent.ends_with('/' + own))
        found.push_back(entry->second);
    }
    if (found.size() > 1) {
      std::erase_if(found, [&](Index i) {
        return paths_[i].filename() != given.filename() && paths_[i].stem() != given.filename();
      });
    }
    return found.size() == 1 ? found[0] : -1;
  }

 private:
  std::string above_;
  std::vector<fs::path> paths_;
  std::unordered_multimap<std::string, Index> by_name_;
};

struct TableForm {
  char separator = 0;
  std::size_t name_column = 0;
};

// The separator and the column that find the most images in some of the lines. A column of row
// numbers finds 0.png too, so a name with its extension counts for more.
std::optional<TableForm> form_of(const std::vector<Line>& lines, const ImageFinder& finder) {
  constexpr std::size_t kLines = 200;
  std::optional<TableForm> best;
  std::pair<std::size_t, bool> most{0, true};
  for (const char separator : kSeparators) {
    std::map<std::size_t, std::pair<std::set<Index>, bool>> by_column;
    for (std::size_t at = 0; at < lines.size(); at += lines.size() / kLines + 1) {
      const std::vector<std::string> cells = cells_of(lines[at].text, separator);
      for (std::size_t column = 0; column < cells.size() && cells.size() > 1; ++column) {
        const Index image = finder.find(cells[column]);
        if (image < 0) continue;
        by_column[column].first.insert(image);
        by_column[column].second |= has_image_name(cells[column]);
      }
    }
    for (const auto& [column, found] : by_column) {
      if (std::pair(found.first.size(), found.second) <= most) continue;
      most = {found.first.size(), found.second};
      best = {separator, column};
    }
  }
  return best;
}

// Titles may stand above the header, and rows for other images below it.
void take_header(ImageTable& table) {
  std::vector<ImageTable::Row>& rows = table.rows;
  const auto is_data = [&](const ImageTable::Row& row) {
    return row.image >= 0 || has_image_name(row.cells[table.name_column]);
  };
  const auto first = std::ranges::find_if(rows, is_data);
  const auto names_columns = [&](const ImageTable::Row& row) {
    return !row.cells[table.name_column].empty() &&
           std::ssize(row.cells) - std::ranges::count(row.cells, "") > 1;
  };
  auto header = first;
  for (auto row = rows.begin(); row != first; ++row) {
    const bool has_label_word = std::ranges::any_of(
        row->cells, [](const std::string& cell) { return has_word(cell, kLabelWords); });
    if (names_columns(*row) && (has_label_word || (header == first && row + 1 == first)))
      header = row;
  }
  table.header = header == first ? std::vector<std::string>(first->cells.size()) : header->cells;
  rows.erase(rows.begin(), header == first ? first : header + 1);
}

}  // namespace

std::string ImageTable::place(const Row& row) const {
  return fmt::format("{}, line {}", file.string(), row.line);
}

std::optional<ImageTable> read_image_table(const fs::path& file, const fs::path& folder,
                                           const ImageFiles& images) {
  const std::string text = read_text_file(file, kMaxTextBytes);
  const std::vector<Line> lines = lines_of(text);
  const ImageFinder finder(folder, images);
  const std::optional<TableForm> form = form_of(lines, finder);
  if (!form) return std::nullopt;

  ImageTable table{.file = file, .name_column = form->name_column};
  std::size_t columns = form->name_column + 1;
  for (const Line& line : lines) {
    std::vector<std::string> cells = cells_of(composed(std::string(line.text)), form->separator);
    if (std::ranges::count(cells, "") == std::ssize(cells)) continue;
    const Index image =
        form->name_column < cells.size() ? finder.find(cells[form->name_column]) : -1;
    if (image < 0 && cells[0].starts_with('#') && !table.rows.empty()) continue;
    columns = std::max(columns, cells.size());
    table.rows.push_back({line.number, image, std::move(cells)});
  }
  for (ImageTable::Row& row : table.rows) row.cells.resize(columns);
  take_header(table);
  return table;
}

}  // namespace lockstep::io
