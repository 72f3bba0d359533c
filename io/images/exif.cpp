#include <libexif/exif-data.h>

#include <memory>

#include "io/images/formats.h"

namespace lockstep::io {

int orientation_in(Bytes exif) {
  constexpr std::string_view kMark("Exif\0\0", 6);
  std::string block(reinterpret_cast<const char*>(exif.data()), exif.size());
  if (!block.starts_with(kMark)) block.insert(0, kMark);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> tags(exif_data_new(), exif_data_unref);
  exif_data_unset_option(tags.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // adds no defaults
  exif_data_load_data(tags.get(), reinterpret_cast<const unsigned char*>(block.data()),
                      block.size());
  const ExifEntry* entry = exif_content_get_entry(tags->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(tags.get());
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
    return static_cast<int>(exif_get_long(entry->data, order));
  return entry->size >= 2 ? exif_get_short(entry->data, order) : 1;
}

}  // namespace lockstep::io
