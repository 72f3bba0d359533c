#include "kernels/cuda/convolution/problem.h"

#include <fmt/ranges.h>

#include <array>

#include "kernels/base/format.h"

namespace lockstep::cuda {

std::vector<std::int64_t> ConvProblem::each(int Slide::*number) const {
  std::vector<std::int64_t> numbers;
  for (const Slide& slide : window.slides_for(x)) numbers.push_back(slide.*number);
  return numbers;
}

std::string ConvProblem::to_string() const {
  constexpr std::array kPasses{"forward", "backward-data", "backward-filter"};
  std::vector<std::string> padding;
  for (const Slide& slide : window.slides_for(x))
    padding.push_back(fmt::format("{}+{}", slide.pad_before, slide.pad_after));
  const std::string dilation =
      window.is_dilated() ? fmt::format(" dilation {}", fmt::join(each(&Slide::dilation), ","))
                          : "";
  return fmt::format("{} {} {} * {} stride {} pad {}{}{}{}{}", kPasses[static_cast<int>(pass)],
                     name_of(dtype), x.to_string(), filter.to_string(),
                     fmt::join(each(&Slide::stride), ","), fmt::join(padding, ","), dilation,
                     accumulate ? " accumulating" : "", normalises ? " normalising" : "",
                     sums ? " summing" : "");
}

ConvProblem problem_of(const ConvForward& op) {
  return {.pass = ConvProblem::Pass::forward,
          .dtype = op.x.dtype(),
          .x = op.x.shape(),
          .filter = op.filter.shape(),
          .y = op.y.shape(),
          .window = op.window};
}

ConvProblem problem_of(const ConvBackwardData& op) {
  return {.pass = ConvProblem::Pass::backward_data,
          .dtype = op.dy.dtype(),
          .x = op.dx.shape(),
          .filter = op.filter.shape(),
          .y = op.dy.shape(),
          .window = op.window,
          .accumulate = op.dx.accumulate};
}

ConvProblem problem_of(const ConvBackwardFilter& op) {
  return {.pass = ConvProblem::Pass::backward_filter,
          .dtype = op.x.dtype(),
          .x = op.x.shape(),
          .filter = op.dfilter.shape(),
          .y = op.dy.shape(),
          .window = op.window};
}

std::optional<ConvProblem> find_problem(const Op& op) {
  using Kind = Merged::Kind;
  const auto find = [](const auto& request) -> std::optional<ConvProblem> {
    if constexpr (requires { problem_of(request); }) return problem_of(request);
    return std::nullopt;
  };
  const auto* merged = std::get_if<Merged>(&op);
  if (merged == nullptr) return std::visit(find, op);
  if (merged->kind == Kind::chain) return std::nullopt;
  for (const Merged::Part& part : merged->parts) {
    std::optional<ConvProblem> problem = std::visit(find, part);
    if (!problem) continue;
    problem->normalises =
        merged->kind == Kind::norm_conv_statistics || merged->kind == Kind::norm_backward_filter;
    problem->sums = merged->kind != Kind::norm_backward_filter;
    return problem;
  }
  return std::nullopt;
}

}  // namespace lockstep::cuda
