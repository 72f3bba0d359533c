#include "tests/kernels/op_table.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/error.h"
#include "tests/kernels/cases/cases.h"
#include "tests/kernels/reference/reference.h"

namespace lockstep::test {
namespace {

constexpr Index kWorkspaceGuard = 256;

Index room_for(const Block& block) { return round_up(block.bytes, Device::kAlignment); }

// Returns whether the bytes after the workspace survived.
bool launch_guarded(Device& device, const Op& op, std::byte rubbish, Lane lane) {
  const auto kernel = device.prepare(op);
  const Index bytes = kernel->workspace_bytes();
  const Tensor workspace(DType::u8, {bytes + kWorkspaceGuard});
  device.give_memory(workspace);
  const std::vector<std::byte> filling(workspace.bytes(), rubbish);
  device.write(workspace, filling.data());
  kernel->launch(lane, workspace.data<std::byte>());
  const auto done = device.make_event();
  done->record(lane);
  done->wait();
  std::vector<std::byte> guard(kWorkspaceGuard);
  device.read(guard.data(), workspace.slice(bytes, kWorkspaceGuard));
  return std::ranges::count(guard, rubbish) == kWorkspaceGuard;
}

}  // namespace

std::vector<OpCase> op_cases() {
  Cases cases;
  add_window_cases(cases);
  add_pointwise_cases(cases);
  add_activation_cases(cases);
  add_resize_cases(cases);
  add_group_norm_cases(cases);
  add_layer_norm_cases(cases);
  add_attention_cases(cases);
  add_batch_norm_cases(cases);
  add_merged_cases(cases);
  add_chain_cases(cases);
  add_end_cases(cases);
  add_place_loss_cases(cases);
  add_split_loss_cases(cases);
  add_optimizer_cases(cases);
  return cases;
}

std::vector<OpCase> large_op_cases() {
  Cases cases;
  add_large_window_cases(cases);
  add_large_pointwise_cases(cases);
  add_large_activation_cases(cases);
  add_large_batch_norm_cases(cases);
  add_large_layer_norm_cases(cases);
  add_large_attention_cases(cases);
  return cases;
}

std::vector<OpCase> resnet_cases(DType precision) {
  Cases cases;
  add_resnet_cases(cases, precision);
  return cases;
}

Trial::Trial(const OpCase& entry, const Topology& topology) : name_(entry.name) {
  TensorMaker maker(entry.name, entry.precision);
  op_ = entry.make(maker);
  for (const Operand& operand : operands_of(op_)) {
    const auto& block = operand.tensor.block();
    if (std::ranges::count(blocks_, block) > 0) continue;
    blocks_.push_back(block);
    const std::size_t start = before_.size();
    before_.resize(start + room_for(*block));
    std::memcpy(&before_[start], block->memory.get(), block->bytes);
  }
  std::visit(
      [&]<class Request>(const Request& op) {
        if constexpr (std::is_same_v<Request, Collective>) {
          reference(op, topology, expectations_);
        } else {
          reference(op, expectations_);
        }
      },
      op_);
}

Index Trial::place_of(const void* host_address) const {
  const auto address = reinterpret_cast<std::uintptr_t>(host_address);
  Index start = 0;
  for (const auto& block : blocks_) {
    const auto offset =
        static_cast<Index>(address - reinterpret_cast<std::uintptr_t>(block->memory.get()));
    if (offset >= 0 && offset < block->bytes) return start + offset;
    start += room_for(*block);
  }
  fail("{}: the reference names a place outside the operands", name_);
}

std::string Trial::run(Device& device, int round, Image& image) const {
  const Index shift = Index{16} * round;  // the least that an activation is promised
  const Index bytes = std::ssize(before_);
  const Tensor whole(DType::u8, {shift + bytes});
  device.give_memory(whole);
  const Tensor memory = whole.slice(shift, bytes);
  device.write(memory, before_.data());
  Op op = op_;
  for (Tensor* tensor : tensors_of(op)) {
    *tensor = memory.view(place_of(tensor->data()), tensor->dtype(), tensor->shape());
  }
  const bool may_use_network =
      std::holds_alternative<Convert>(op) || std::holds_alternative<TreeSum>(op);
  const bool on_network = std::holds_alternative<Collective>(op) || (may_use_network && round > 0);
  const bool guarded = launch_guarded(device, op, round == 0 ? std::byte{0xff} : std::byte{0x4b},
                                      on_network ? Lane::network : Lane::compute);
  image.resize(bytes);
  device.read(image.data(), memory);
  return guarded ? "" : "wrote past its workspace; ";
}

std::string Trial::faults_on(Device& device, bool repeat) const {
  Image first;
  Image second;
  std::string faults = run(device, 0, first);
  if (repeat) faults += run(device, 1, second);

  Image rest = first;
  Index wrong = 0;
  for (const Expectation& expected : expectations_.all()) {
    const Index place = place_of(expected.address);
    const Index size = size_of(expected.dtype);
    const double actual = decode(expected.dtype, &first[place]);
    if (!expected.accepts(actual) && wrong++ < 3) {
      faults += fmt::format("{}[{}] is {}, not {} within {:.3g}; ", expected.label, expected.index,
                            actual, expected.value, expected.tolerance);
    }
    std::memcpy(&rest[place], &before_[place], size);
    if (repeat && expected.undefined) std::memcpy(&second[place], &first[place], size);
  }
  if (wrong > 0)
    faults += fmt::format("{} of {} values are wrong; ", wrong, expectations_.all().size());
  if (std::memcmp(rest.data(), before_.data(), rest.size()) != 0) {
    faults += fmt::format("changed byte {}, which is not its to write; ",
                          std::ranges::mismatch(rest, before_).in1 - rest.begin());
  }
  if (repeat && std::memcmp(first.data(), second.data(), first.size()) != 0) {
    faults += "a second run gave other bits; ";
  }
  return faults.empty() ? "" : name_ + ": " + faults;
}

}  // namespace lockstep::test
