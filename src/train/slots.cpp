#include "src/train/slots.h"

#include <cstring>

namespace lockstep {

void upload_slot(Device& device, const TrainingStep& step, const Tensor& slot, const Weights& saved,
                 float initial) {
  if (!slot) return;
  if (saved.empty()) return upload(device, slot, HostArena(slot.elements(), initial));
  const HostArena whole = pack_parameters(step.model, saved);
  const Shard& shard = step.optimizer.shard;
  device.give_memory(slot);
  for (const Bucket& bucket : step.model.layout.buckets) {
    device.write(slice(slot, shard.packed(bucket.elements)),
                 &whole[shard.part_of(bucket.elements).first]);
  }
}

Weights gather_slot(Device& device, const mpi::Group& ranks, const TrainingStep& step,
                    const Tensor& slot) {
  const Shard& shard = step.optimizer.shard;
  if (!slot || (shard.is_whole() && ranks.rank() > 0)) return {};
  if (shard.is_whole()) return download_parameters(device, step.model, slot);

  // A part travels behind its place in the bucket.
  const auto gather = [&](Range bucket) {
    const Tensor own = slice(slot, shard.packed(bucket));
    Index place = shard.part_of(bucket).first - bucket.first;
    std::string message(sizeof place + own.bytes(), '\0');
    std::memcpy(message.data(), &place, sizeof place);
    device.read(&message[sizeof place], own);
    HostArena values(ranks.rank() == 0 ? bucket.count : 0);
    for (const std::string& part : ranks.gather(message)) {
      std::memcpy(&place, part.data(), sizeof place);
      std::memcpy(&values[place], &part[sizeof place], own.bytes());
    }
    return values;
  };
  return parameters_from_buckets(step.model, gather);
}

}  // namespace lockstep
