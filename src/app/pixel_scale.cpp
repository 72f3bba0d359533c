#include "src/app/pixel_scale.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "io/loader/augmentation.h"
#include "src/runtime/number_text.h"

namespace lockstep {
namespace {

double usual_scale(bool float_pixels) { return float_pixels ? 1 : 1.0 / 255; }

bool names_mean_or_std(const Options& options) { return options.has("mean") || options.has("std"); }

// Six digits read well in config.ini.
std::vector<double> scaled(std::vector<double> values, double scale) {
  for (double& value : values)
    value = std::strtod(fmt::format("{:.6g}", value * scale).c_str(), nullptr);
  return values;
}

io::Statistics scaled(const io::Statistics& values, double scale) {
  return {scaled(values.mean, scale), scaled(values.deviation, scale)};
}

void apply_scale_options(const Options& options, ModelCard& card) {
  Normalization& normalization = card.normalization;
  normalization.scale = options.real("scale", normalization.scale);
  for (const auto& [name, values] :
       {std::pair{"mean", &normalization.mean}, {"std", &normalization.deviation}}) {
    if (options.has(name)) *values = options.reals(name);
    if (values->size() == 1 || std::ssize(*values) == card.network.input[2]) continue;
    reject(
        "--{} {} has {} values, but the images have {}. Give one value, or one for each channel, "
        "with a point for decimals",
        name, fmt::join(*values, ","), values->size(), counted(card.network.input[2], "channel"));
  }
}

// The first channel of `found` that is not of the same kind as `known`, as a sentence's end.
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

// The same for a network that was trained on bytes. `found` is in units of white.
std::string how_far_from_pictures(const io::Statistics& found) {
  constexpr double kDarkest = 0.03;
  double brightest = 0;
  for (std::size_t c = 0; c < found.mean.size(); ++c)
    brightest = std::max(brightest, std::hypot(found.mean[c], found.deviation[c]));
  if (likely_white(found) == 1 && (brightest >= kDarkest || brightest == 0)) return {};
  return fmt::format("mean {:.4g} and std {:.4g}, where pictures from 0 to 1 are expected",
                     found.mean[0], found.deviation[0]);
}

// A scale belongs to a pixel type. Returns why the data then does not suit the network, if so.
std::string carry_scale_over(const Options& options, ModelCard& card, const io::Split& data,
                             const LoadedModel& loaded) {
  const io::SplitInfo& info = data.info();
  Normalization& pixels = card.normalization;
  const bool had_floats = std::exchange(card.float_pixels, info.has_floats());
  const double scaled_white = pixels.scale * card.white;
  if (!loaded.knows_input) pixels.scale = usual_scale(info.has_floats());
  // Both sides know their white where one has bytes, or 16 bits meet pictures.
  const bool are_pictures = info.white() > 255 && card.white > 0 && card.white <= 255;
  if (loaded.knows_input && (had_floats != info.has_floats() || are_pictures))
    pixels.scale = scaled_white / info.white();
  if (had_floats && card.white == 0 && !info.has_floats() && !options.has("scale")) {
    reject(
        "{} was trained on floats of unknown range, and {} has bytes. Give --scale 1/255 if the "
        "floats ran from 0 to 1, or --scale 1 if they ran to 255",
        loaded.file, data.place(0));
  }
  if (options.has("scale")) pixels.scale = options.real("scale");
  const bool are_alike =
      !had_floats && !info.has_floats() && !(info.is_narrowed && card.conventions);
  if (options.has("scale") || are_alike) return {};

  const io::Statistics stored = io::statistics_of(data);
  const io::Statistics found = scaled(stored, pixels.scale);
  if (names_mean_or_std(options) || !loaded.knows_input) {
    const auto given = [&](const char* name, const std::vector<double>& otherwise) {
      return options.has(name) ? options.reals(name) : otherwise;
    };
    return how_far(found, {given("mean", pixels.mean), given("std", pixels.deviation)}, info.size);
  }
  if (!had_floats) return how_far_from_pictures(scaled(stored, 1 / info.white()));
  if (!card.typical.mean.empty()) return how_far(found, card.typical, info.size);
  const bool was_standardised =
      pixels.mean != std::vector{0.0} || pixels.deviation != std::vector{1.0};
  if (card.white > 0) return how_far_from_pictures(scaled(found, 1 / scaled_white));
  return was_standardised ? how_far(found, {pixels.mean, pixels.deviation}, info.size) : "";
}

[[noreturn]] void reject_as_far(const io::Split& data, const LoadedModel& loaded,
                                const ModelCard& card, const std::string& how) {
  const io::Statistics stored = io::statistics_of(data);
  const bool runs_to_255 =
      data.info().has_floats() && likely_white(stored) == 255 && !loaded.card.float_pixels;
  const double unit = data.info().is_narrowed ? io::kWhiteOfSixteenBits / 255 : 1;
  std::vector<double> divisors = scaled(stored.deviation, unit);
  std::ranges::replace(divisors, 0.0, 1.0);
  reject(
      "the values of {} and the rest of '{}' are far from those that {} was trained on: they have "
      "{}. Convert them to its units{}; or standardise them with --scale 1 --mean {} --std {}",
      data.place(0), data.info().name, loaded.file, how,
      runs_to_255 ? fmt::format(", as --scale {:.8g} does for floats from 0 to 255",
                                card.normalization.scale / 255)
                  : fmt::format(" (--scale {:.8g} takes them as they are)",
                                card.normalization.scale / unit),
      fmt::join(scaled(stored.mean, unit), ","), fmt::join(divisors, ","));
}

// An export with another --scale is for data in other units, whose white follows from that.
void take_other_units(const Options& options, ModelCard& card, const ModelCard& before) {
  const Normalization& pixels = card.normalization;
  const auto for_each_channel = [&](std::vector<double> values) {
    values.resize(card.network.input[2], values[0]);
    return values;
  };
  const io::Statistics given{for_each_channel(pixels.mean), for_each_channel(pixels.deviation)};
  const double white = names_mean_or_std(options)
                           ? likely_white(scaled(given, 1 / pixels.scale))
                           : before.white * before.normalization.scale / pixels.scale;
  if (std::abs(white - before.white) <= 0.01 * before.white) return;
  if (names_mean_or_std(options) && card.typical.mean.empty()) card.typical = given;
  card.float_pixels = true;
  card.white = white;
}

void reject_other_units(const io::Split& val, const std::string& how) {
  if (how.empty()) return;
  reject(
      "the values of {} and the rest of the validation set are far from the training set's: they "
      "have {}. Store both in the same units, or validate on other data",
      val.place(0), how);
}

void average_over_channels(std::vector<double>& values) {
  if (!values.empty())
    values = scaled({std::reduce(values.begin(), values.end())}, 1.0 / std::ssize(values));
}

}  // namespace

void require_input_scale(const Options& options, const LoadedModel& loaded) {
  if (loaded.knows_input || options.has("scale") || names_mean_or_std(options)) return;
  reject(
      "{} does not say how its input is scaled, and a wrong guess gives wrong answers. Give "
      "--scale, --mean or --std as it was trained. Usual are: --scale 1/255 for pixels from 0 to "
      "1; "
      "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 for ImageNet's; --mean 0.5 --std 0.5 for "
      "-1 "
      "to 1; --scale 1 for raw pixels",
      loaded.file);
}

void read_like(const Options& options, const LoadedModel& loaded, io::DataOptions& wishes) {
  const ModelCard& card = loaded.card;
  if (!options.has("conventions")) wishes.conventions = card.conventions;
  // A scale that is given belongs to the values as they are stored.
  wishes.has_given_scale = options.has("scale");
  if (!loaded.knows_input || options.has("scale") || card.white == 0) return;
  wishes.pixel_type = card.float_pixels ? DType::f32 : DType::u8;
  if (card.float_pixels) wishes.float_white = card.white;
}

void settle_scale_for_training(const Options& options, ModelCard& card, const io::Split* data,
                               const LoadedModel* loaded) {
  Normalization& pixels = card.normalization;
  if (data == nullptr) return apply_scale_options(options, card);
  const io::SplitInfo& info = data->info();
  if (loaded != nullptr && loaded->is_resumed) {
    card.float_pixels = info.has_floats();
    return apply_scale_options(options, card);
  }

  bool measures = loaded == nullptr;
  if (loaded != nullptr) {
    const bool has_other_channels = loaded->card.network.input[2] != info.channels;
    if (has_other_channels) {
      for (auto* values :
           {&pixels.mean, &pixels.deviation, &card.typical.mean, &card.typical.deviation})
        average_over_channels(*values);
    }
    const std::string far = carry_scale_over(options, card, *data, *loaded);
    // Other channels in other units are another kind of data, and the first layer learns anew.
    measures =
        !far.empty() && has_other_channels && loaded->knows_input && !names_mean_or_std(options);
    if (!far.empty() && !measures) reject_as_far(*data, *loaded, card, far);
  }

  card.float_pixels = info.has_floats();
  if (measures) pixels = {options.real("scale", usual_scale(info.has_floats()))};
  const io::Statistics stored =
      info.has_floats() ? io::statistics_of(*data) : io::Statistics{info.mean, info.deviation};
  if (measures && !stored.mean.empty()) {
    pixels.mean = scaled(stored.mean, pixels.scale);
    pixels.deviation = scaled(stored.deviation, pixels.scale);
    std::ranges::replace(pixels.deviation, 0.0, 1.0);  // a constant channel
  }
  card.typical = info.has_floats() ? scaled(stored, pixels.scale) : io::Statistics();
  card.white = info.white() > 1 ? info.white() : likely_white(stored);
  apply_scale_options(options, card);
}

void settle_scale_for_inference(const Options& options, ModelCard& card, const io::Split* data,
                                const LoadedModel& loaded) {
  if (data != nullptr) {
    const std::string far = carry_scale_over(options, card, *data, loaded);
    if (!far.empty()) reject_as_far(*data, loaded, card, far);
  }
  apply_scale_options(options, card);
  if (data == nullptr && loaded.knows_input && options.has("scale"))
    take_other_units(options, card, loaded.card);
  // They describe values in other units than those that --mean and --std now stand for.
  if (names_mean_or_std(options) && !loaded.card.typical.mean.empty()) {
    for (std::size_t c = 0; c < card.typical.mean.size(); ++c) {
      const auto at = [c](const std::vector<double>& values) { return values[c % values.size()]; };
      const Normalization &then = loaded.card.normalization, &now = card.normalization;
      const double ratio = at(now.deviation) / at(then.deviation);
      card.typical.mean[c] = at(now.mean) + (card.typical.mean[c] - at(then.mean)) * ratio;
      card.typical.deviation[c] *= ratio;
    }
  }
}

void check_training_values(const Options& options, const ModelCard& card,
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
  if (io::Augmentation::parse(options.text("augment")).jitter > 0) {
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
