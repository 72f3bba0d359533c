#include "src/plan/input_packet.h"

#include "kernels/base/image_view.h"

namespace lockstep {

InputPacket::InputPacket(Index samples, DType pixel_type, Index pixel_bytes) {
  const Index views_at = 8;
  const Index keys_at = views_at + samples * Index{sizeof(ImageView)};
  const Index labels_at = keys_at + samples * size_of(DType::u64);
  const Index pixels_at = round_up(labels_at + samples * size_of(DType::i32), 256);
  whole = Tensor(DType::u8, {pixels_at + pixel_bytes});
  learning_rate = whole.view(0, DType::f32, {1});
  views = whole.view(views_at, DType::u8, {samples, sizeof(ImageView)});
  sample_keys = whole.view(keys_at, DType::u64, {samples});
  labels = whole.view(labels_at, DType::i32, {samples});
  pixels = whole.view(pixels_at, pixel_type, {pixel_bytes / size_of(pixel_type)});
}

}  // namespace lockstep
