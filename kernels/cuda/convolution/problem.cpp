#include "kernels/cuda/convolution/problem.h"

#include <array>

#include "kernels/base/format.h"

namespace lockstep::cuda {

std::string ConvProblem::to_string() const {
  constexpr std::array kPasses{"forward", "backward-data", "backward-filter"};
  const std::string dilation =
      window.is_dilated()
          ? fmt::format(" dilation {},{}", window.rows.dilation, window.columns.dilation)
          : "";
  return fmt::format("{} {} {} * {} stride {},{} pad {}+{},{}+{}{}{}",
                     kPasses[static_cast<int>(pass)], name_of(dtype), x.to_string(),
                     filter.to_string(), window.rows.stride, window.columns.stride,
                     window.rows.pad_before, window.rows.pad_after, window.columns.pad_before,
                     window.columns.pad_after, dilation, accumulate ? " accumulating" : "");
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
  const auto find = [](const auto& request) -> std::optional<ConvProblem> {
    if constexpr (requires { problem_of(request); }) return problem_of(request);
    return std::nullopt;
  };
  return std::visit(find, op);
}

}  // namespace lockstep::cuda
