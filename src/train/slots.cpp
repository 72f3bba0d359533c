#include "src/train/slots.h"

#include <cstring>

namespace lockstep {

void upload_slot(Device& device, const TrainingStep& step, const Tensor& slot, const Weights& saved,
                 float initial) {
  if (!slot) return;
  if (saved.empty()) return upload(device, slot, HostArena(slot.elements(), initial));
  const HostArena whole = pack_parameters(step.model, saved);
  device.give_memory(slot);
  for (const auto& [own, in_slot] : step.optimizer.pieces)
    device.write(slice(slot, in_slot), &whole[own.first]);
}

Weights gather_slot(Device& device, const mpi::Group& ranks, const TrainingStep& step,
                    const Tensor& slot) {
  if (!slot) return {};
  const ArenaLayout& layout = step.model.layout;
  const auto gather = [&](int bucket) {
    const OptimizerTensors::Piece piece = step.optimizer.pieces[bucket];
    const Tensor own = slice(slot, piece.in_slot);
    if (layout.is_classifier(bucket)) return download(device, own);
    if (step.optimizer.shard.is_whole())
      return ranks.rank() == 0 ? download(device, own) : HostArena();

    // A part travels behind its place in the bucket.
    Index place = piece.own.first - layout.buckets[bucket].elements.first;
    std::string message(sizeof place + own.bytes(), '\0');
    std::memcpy(message.data(), &place, sizeof place);
    device.read(&message[sizeof place], own);
    HostArena values(ranks.rank() == 0 ? layout.buckets[bucket].elements.count : 0);
    for (const std::string& part : ranks.gather(message)) {
      std::memcpy(&place, part.data(), sizeof place);
      std::memcpy(&values[place], &part[sizeof place], own.bytes());
    }
    return values;
  };
  return parameters_from_buckets(step.model, gather);
}

}  // namespace lockstep
