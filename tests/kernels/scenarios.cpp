#include <chrono>
#include <cmath>
#include <thread>

#include "kernels/base/format.h"
#include "kernels/base/range.h"
#include "tests/kernels/op_table.h"

namespace lockstep::test {
namespace {

Tensor on_device(Device& device, const Shape& shape) {
  Tensor tensor(DType::f32, shape);
  device.give_memory(tensor);
  device.run(Zero{tensor});
  return tensor;
}

Tensor upload(Device& device, const Tensor& host) {
  Tensor tensor = on_device(device, host.shape());
  device.write(tensor, host.data());
  return tensor;
}

std::vector<float> download(Device& device, const Tensor& tensor) {
  std::vector<float> values(tensor.elements());
  device.read(values.data(), tensor);
  return values;
}

// Returns y, dx, and the sums over the parts of dgamma, dbeta, drift and drift_squares.
std::vector<float> batch_norm_in_parts(Device& device, const std::vector<Range>& parts) {
  constexpr Index kChannels = 12;
  const Shape shape{4, 3, 2, kChannels};
  const Index rows = std::ssize(parts);
  TensorMaker make("synchronised", DType::f32);
  const Tensor x = upload(device, make.normal(shape, 3, 2));
  const Tensor dy = upload(device, make.normal(shape));
  const Tensor settings = upload(device, make.normal({3, kChannels}));
  const Tensor y = on_device(device, shape);
  const Tensor dx = on_device(device, shape);
  const Tensor moments = on_device(device, {rows, 3, kChannels});
  const Tensor sums = on_device(device, {rows, 2, kChannels});
  const Tensor coefficients = on_device(device, {4, kChannels});
  const Tensor slopes = on_device(device, {3, kChannels});
  const Tensor own = on_device(device, {4, kChannels});
  const Tensor total = on_device(device, {4, kChannels});
  const auto part = [&](const Tensor& tensor, Index row) {
    return tensor.slice(parts[row].first, parts[row].count);
  };

  for (Index row = 0; row < rows; ++row) {
    if (parts[row].count > 0) device.run(Moments{part(x, row), moments.row(row)});
  }
  const auto merge_moments = [&](Index row) {
    device.run(BatchNormCoefficients{1e-5F, row, moments, settings.row(0), settings.row(1),
                                     settings.row(2), coefficients, own.row(2), own.row(3)});
  };
  for (Index row = 0; row < rows; ++row) {
    if (parts[row].count == 0) continue;
    merge_moments(row);
    device.run(Affine{.x = part(x, row),
                      .scale = coefficients.row(0),
                      .shift = coefficients.row(1),
                      .y = part(y, row)});
    device.run(ChannelSums{.dy = part(dy, row),
                           .x = part(x, row),
                           .mean = coefficients.row(2),
                           .sum = sums.row(row).row(0),
                           .centred_sum = sums.row(row).row(1)});
  }
  for (Index row = 0; row < rows; ++row) {
    merge_moments(row);
    device.run(
        BatchNormGradients{shape.rows(), row, sums, coefficients, slopes, own.row(0), own.row(1)});
    device.run(Add{total, own, total});
    if (parts[row].count == 0) continue;
    device.run(AffineBackward{
        .dy = part(dy, row), .x = part(x, row), .slopes = slopes, .dx = part(dx, row)});
  }

  std::vector<float> results;
  for (const Tensor& tensor : {y, dx, total}) {
    const std::vector<float> values = download(device, tensor);
    results.insert(results.end(), values.begin(), values.end());
  }
  return results;
}

}  // namespace

std::string synchronised_batch_norm_faults(Device& device) {
  const auto whole = batch_norm_in_parts(device, {{0, 4}});
  const auto split = batch_norm_in_parts(device, {{0, 3}, {3, 1}, {4, 0}});
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (std::abs(split[i] - whole[i]) <= 1e-5 * (1 + std::abs(whole[i]))) continue;
    return fmt::format("result {} is {} in parts and {} in one", i, split[i], whole[i]);
  }
  return "";
}

std::string clock_faults(Device& device) {
  using Clock = std::chrono::steady_clock;
  const Tensor times(DType::u64, {2});
  device.give_memory(times);
  const auto event = device.make_event();
  const auto stamp = [&](Index index, Lane lane) {
    const auto kernel = device.prepare(Timestamp{times.slice(index, 1)});
    const Clock::time_point before = Clock::now();
    kernel->launch(lane, nullptr);
    event->record(lane);
    event->wait();
    return std::pair(before, Clock::now());
  };
  const auto first = stamp(0, Lane::compute);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const auto second = stamp(1, Lane::network);
  std::vector<Index> values(2);
  device.read(values.data(), times);
  const std::chrono::nanoseconds passed(values[1] - values[0]);
  const std::chrono::microseconds tick(50);  // a GPU's clock is coarse
  if (passed + tick >= second.first - first.second && passed - tick <= second.second - first.first)
    return "";
  return fmt::format("{} ns lie between the stamps, which the host's clock denies", passed.count());
}

std::string lane_faults(Device& device, const Topology& topology) {
  constexpr Index kRounds = 5;
  constexpr Index kSize = 512;
  const Tensor inputs(DType::f32, {kRounds, kSize});
  device.give_memory(inputs, Memory::pinned);
  filled(inputs, [&](Index i) { return static_cast<double>(i + topology.rank); });
  const Tensor values = on_device(device, {kSize});
  const Tensor total = on_device(device, {kSize});
  const auto twice = device.prepare(Add{values, values, values});
  const auto reduce = device.prepare(Collective{.source = values, .target = values});
  const auto collect = device.prepare(Add{total, values, total});
  const auto workspace = device.allocate(
      1 + twice->workspace_bytes() + reduce->workspace_bytes() + collect->workspace_bytes(),
      Memory::device);
  const auto event = device.make_event();
  const auto hand_over = [&](Lane from, Lane to) {
    event->record(from);
    event->hold(to);
  };
  event->wait();  // over at once, as it was never recorded
  for (Index round = 0; round < kRounds; ++round) {
    device.copy(Lane::upload, values.data(), inputs.row(round).data(), values.bytes());
    hand_over(Lane::upload, Lane::compute);
    twice->launch(Lane::compute, workspace.get());
    hand_over(Lane::compute, Lane::network);
    reduce->launch(Lane::network, workspace.get());
    hand_over(Lane::network, Lane::compute);
    collect->launch(Lane::compute, workspace.get());
    hand_over(Lane::compute, Lane::upload);
  }
  const std::vector<float> results = download(device, total);
  for (Index i = 0; i < kSize; ++i) {
    Index expected = 0;
    for (Index round = 0; round < kRounds; ++round) {
      for (int rank = 0; rank < topology.ranks(); ++rank)
        expected += 2 * (round * kSize + i + rank);
    }
    if (results[i] != expected)
      return fmt::format("total {} is {}, not {}", i, results[i], expected);
  }
  return "";
}

}  // namespace lockstep::test
