#pragma once

#include "io/samples/split.h"
#include "src/app/options/options.h"
#include "src/model/model_card.h"

// Values for options that were left open. Each returns the options as config.ini and a checkpoint
// are to record them.
namespace lockstep {

// Those that follow from the optimizer, the precision and --reproducible.
Options with_dependent_defaults(Options options);

// Those that the data and the loaded file have settled.
Options with_settled_model(Options options, const ModelCard& card, const io::SplitInfo& train,
                           const std::vector<std::string>& frozen);

}  // namespace lockstep
