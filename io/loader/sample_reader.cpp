#include "io/loader/sample_reader.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "io/loader/sample_order.h"

namespace lockstep::io {
namespace {

constexpr double kCentre = 0.875;
// A decoded box goes to the device as it is while its area is within this many times the input's.
constexpr Index kMostArea = 4;

// One axis of torchvision's Resize and CenterCrop, which round to whole pixels of the resized
// image.
Sampling centre_of(Index stored, Index resized, Index wanted) {
  const double step = static_cast<double>(stored) / static_cast<double>(resized);
  return {wanted, std::nearbyint(static_cast<double>(resized - wanted) / 2) * step, step};
}

std::pair<Sampling, Sampling> centre_of(Index height, Index width, const LoaderOptions& input) {
  auto rows = static_cast<Index>(static_cast<double>(input.height) / kCentre);
  auto columns = static_cast<Index>(static_cast<double>(input.width) / kCentre);
  if (height * columns > width * rows) {
    rows = columns * height / width;
  } else {
    columns = rows * width / height;
  }
  return {centre_of(height, rows, input.height), centre_of(width, columns, input.width)};
}

// The most that a JPEG can shrink while it is decoded, if it must shrink by `ratio` in all.
Index shrink_within(const ImageHeader& header, double ratio) {
  Index shrink = 1;
  while (header.is_jpeg && shrink < 8 && static_cast<double>(2 * shrink) <= ratio) shrink *= 2;
  return shrink;
}

template <class Pixel>
float mean_grey_of(const std::byte* stored, const ImageView& view, Index channels) {
  const auto* image = reinterpret_cast<const Pixel*>(stored);
  const Index left = std::max(view.left, 0);
  const Index right = std::min(view.left + view.width, view.image_width);
  const Index bottom = std::min(view.top + view.height, view.image_height);
  double total = 0;
  for (Index y = std::max(view.top, 0); y < bottom; ++y) {
    for (Index c = 0; c < channels; ++c) {
      std::conditional_t<std::is_integral_v<Pixel>, Index, double> sum = 0;
      for (Index x = left; x < right; ++x) sum += image[(y * view.image_width + x) * channels + c];
      const float weight = channels == 3 ? grey_of(c == 0, c == 1, c == 2) : 1.0F / channels;
      total += weight * static_cast<double>(sum);
    }
  }
  return static_cast<float>(total / view.height / view.width);
}

}  // namespace

SampleReader::SampleReader(SplitPtr split, const LoaderOptions& options)
    : split_(std::move(split)), options_(options) {
  const SplitInfo& is = info();
  if (options_.height == 0) options_.height = is.height;
  if (options_.width == 0) options_.width = is.width;
  if (options_.height <= 0 || options_.width <= 0) {
    reject("the images vary in size; give the network's input size with --size");
  }
  // Photographs that happen to share a size are still not to be squashed.
  const bool are_photographs = is.encoded && is.height * is.width > kSmallImagePixels &&
                               is.height * options_.width != is.width * options_.height;
  takes_centre_ = is.varying() || are_photographs || options_.augmentation.resized_crop;
}

Index SampleReader::most_bytes() const {
  return info().encoded ? kMostArea * options_.height * options_.width * info().channels
                        : info().image_bytes();
}

ImageView SampleReader::view_of(Index height, Index width, Random random) const {
  ImageView view;
  view.image_height = view.height = static_cast<int>(height);
  view.image_width = view.width = static_cast<int>(width);
  if (takes_centre_) {
    const auto [down, across] = centre_of(height, width, options_);
    const auto length = [](const Sampling& axis) {
      return std::max(1,
                      static_cast<int>(std::lround(axis.step * static_cast<double>(axis.count))));
    };
    view.height = length(down);
    view.width = length(across);
    view.top = std::min(static_cast<int>(std::lround(down.start)), view.image_height - view.height);
    view.left =
        std::min(static_cast<int>(std::lround(across.start)), view.image_width - view.width);
  }
  if (options_.training) options_.augmentation.draw(random, view);
  return view;
}

// The centre's edges fall between stored pixels, and a view's cannot. Half a pixel changes a sharp
// photograph by several grey levels, so evaluation resizes here, to match other programs.
Image SampleReader::resize_centre(Bytes file, const ImageHeader& header) const {
  auto [down, across] = centre_of(header.height, header.width, options_);
  // The decoder's filter is cruder than ours, so it takes only the first part of the way.
  const Index shrink = shrink_within(header, std::min(down.step, across.step) / 3);
  for (Sampling* axis : {&down, &across}) {
    axis->start /= static_cast<double>(shrink);
    axis->step /= static_cast<double>(shrink);
  }
  const Box whole{0, 0, ceil_div(header.height, shrink), ceil_div(header.width, shrink)};
  return resample(decode(file, info().channels, whole, shrink), down, across);
}

// Decodes only what the view shows, and no finer than the network needs.
Image SampleReader::cut_out(Bytes file, Random random, ImageView& view) const {
  const ImageHeader header = read_header(file);
  if (takes_centre_ && !options_.training) return resize_centre(file, header);
  view = view_of(header.height, header.width, random);
  const Index shrink = shrink_within(
      header,
      static_cast<double>(std::min(view.height / options_.height, view.width / options_.width)));
  const Box box{view.top / shrink, view.left / shrink, view.height / shrink, view.width / shrink};
  Image image = decode(file, info().channels, box, shrink);
  if (std::ssize(image.pixels) <= most_bytes()) return image;
  return resize(image, options_.height, options_.width);
}

void SampleReader::read(const BatchRequest& request, Index slot,
                        std::atomic<Index>& used_bytes) const {
  const BatchMemory& memory = request.memory;
  const Index position = request.positions.first + slot;
  const Index sample = options_.training
                           ? SampleOrder(info().size, options_.seed, request.epoch)[position]
                           : position;
  const auto key = [&](Purpose purpose) {
    return Random(options_.seed, purpose).at(request.epoch).at(sample);
  };
  ImageView view;
  std::byte* pixels = nullptr;
  if (info().encoded) {
    thread_local std::vector<std::byte> file;
    split_->read_encoded(sample, file);
    Image image;
    try {
      image = cut_out(file, key(Purpose::augment), view);
    } catch (const BadImage& error) {
      reject("{} is {} (`trainer pack --skip-bad` leaves such images out)", split_->place(sample),
             error.what());
    }
    view.top = view.left = 0;
    view.image_height = view.height = static_cast<int>(image.height);
    view.image_width = view.width = static_cast<int>(image.width);
    view.offset = used_bytes.fetch_add(std::ssize(image.pixels));
    pixels = &memory.pixels[view.offset];
    std::memcpy(pixels, image.pixels.data(), image.pixels.size());
  } else {
    const Index bytes = info().image_bytes();
    pixels = &memory.pixels[slot * bytes];
    split_->read_pixels(sample, {pixels, static_cast<std::size_t>(bytes)});
    view = view_of(info().height, info().width, key(Purpose::augment));
    view.offset = slot * info().height * info().width * info().channels;
    used_bytes += bytes;
  }
  if (view.jitters()) {
    const auto mean_of =
        info().pixel_type == DType::u8 ? mean_grey_of<std::uint8_t> : mean_grey_of<float>;
    view.mean_grey = mean_of(pixels, view, info().channels);
  }
  memory.views[slot] = view;
  memory.labels[slot] = split_->label(sample);
  if (memory.dropout_keys != nullptr) memory.dropout_keys[slot] = key(Purpose::dropout).bits;
}

}  // namespace lockstep::io
