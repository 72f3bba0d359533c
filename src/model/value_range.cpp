#include "src/model/value_range.h"

#include <cmath>

namespace lockstep {
namespace {

void reject_other_units(const io::Split& val, const std::string& how) {
  if (how.empty()) return;
  reject(
      "the values of {} and the rest of the validation set are far from the training set's: they "
      "have {}. Store both in the same units, or validate on other data",
      val.place(0), how);
}

}  // namespace

std::vector<double> scaled(std::vector<double> values, double scale) {
  for (double& value : values)
    value = std::strtod(fmt::format("{:.6g}", value * scale).c_str(), nullptr);
  return values;
}

io::Statistics scaled(const io::Statistics& values, double scale) {
  return {scaled(values.mean, scale), scaled(values.deviation, scale)};
}

// Kelvins for degrees differ by far more than this, and so do bytes for floats from 0 to 1.
std::string how_far(const io::Statistics& found, const io::Statistics& known, Index samples) {
  constexpr double kMostShift = 6, kMostRatio = 16;
  const double most_faintness =
      samples < 8 ? 4 * kMostRatio : kMostRatio;  // a few may well be quiet
  for (std::size_t c = 0; c < found.mean.size(); ++c) {
    const double mean = known.mean[c % known.mean.size()];
    const double deviation = known.deviation[c % known.deviation.size()];
    if (deviation == 0) continue;  // a constant channel has taught the network nothing
    const double size = std::hypot(found.mean[c], found.deviation[c]);
    const bool is_faint =
        (size > 0 || samples >= 8) && most_faintness * size < std::hypot(mean, deviation);
    const bool is_wide = found.deviation[c] > kMostRatio * deviation;
    if (std::abs(found.mean[c] - mean) <= kMostShift * deviation && !is_wide && !is_faint) continue;
    return fmt::format(
        "mean {:.4g} and std {:.4g}{}, where mean {:.4g} and std {:.4g} are expected",
        found.mean[c], found.deviation[c],
        found.mean.size() > 1 ? fmt::format(" in channel {}", c) : "", mean, deviation);
  }
  return {};
}

std::string how_far_from_pictures(const io::Statistics& found) {
  constexpr double kDarkest = 0.03;
  double brightest = 0;
  for (std::size_t c = 0; c < found.mean.size(); ++c)
    brightest = std::max(brightest, std::hypot(found.mean[c], found.deviation[c]));
  if (likely_white(found) == 1 && (brightest >= kDarkest || brightest == 0)) return {};
  return fmt::format("mean {:.4g} and std {:.4g}, where pictures from 0 to 1 are expected",
                     found.mean[0], found.deviation[0]);
}

void check_training_values(const InputChoices& given, const ModelCard& card,
                           const io::ChosenData& data) {
  const io::SplitInfo& train = data.train->info();
  for (const io::SplitPtr& split : {data.train, data.val}) {
    if (split) io::reject_if_blank(*split);
  }
  if (!train.has_floats()) {
    if (!data.val || !data.val->info().is_narrowed || train.is_narrowed) return;
    return reject_other_units(
        *data.val, how_far_from_pictures(scaled(io::statistics_of(*data.val), 1.0 / 255)));
  }
  const io::Statistics known = scaled(card.typical, 1 / card.normalization.scale);
  if (given.augmentation.jitter > 0) {
    for (std::size_t c = 0; c < known.mean.size(); ++c) {
      if ((known.deviation[c] == 0 || known.deviation[c] > 0.1 * std::abs(known.mean[c])) &&
          (std::abs(known.mean[c]) <= 255 || train.white() > 1))
        continue;
      reject(
          "--augment jitter changes colour or grey pictures, but the values of {} are a field's, "
          "with mean {:.4g} and std {:.4g}; leave it out",
          data.train->place(0), known.mean[c], known.deviation[c]);
    }
  }
  if (data.val)
    reject_other_units(*data.val,
                       how_far(io::statistics_of(*data.val), known, data.val->info().size));
}

}  // namespace lockstep
