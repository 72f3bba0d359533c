#pragma once

#include "io/data/data_set.h"
#include "src/app/job.h"
#include "src/train/loop.h"

// From options to the settings of the trainer's parts.
namespace lockstep {

Index bytes_of(double mebibytes);

// Fills in the defaults that depend on the optimizer and the precision.
void assume_dependent_defaults(Options& options);

// With --shard-classifier, this rank's part of it.
Graph network_for(const Job& job, const NetworkSpec& network);
io::DataOptions data_options(const Options& options);
ComputeFormat compute_format(const Options& options);
DType wire_type(const Options& options);
StepOptions step_options(const Options& options);
UpdateState first_update_state(const Options& options);
std::optional<std::pair<Index, Index>> given_size(const Options& options);  // height and width

// With --centre-crop and --interpolation, where they are given.
io::Framing with_options(io::Framing framing, const Options& options);
io::Framing training_framing(const Options& options, const io::SplitInfo& train, Index height,
                             Index width, double share = io::Framing::kUsualShare);

// For commands that load samples as training does, but have no network.
io::LoaderOptions training_loader_options(const Options& options, const io::Split& split);
// Rejects a batch that the split cannot fill.
TrainerOptions trainer_options(const Options& options, const io::SplitInfo& train,
                               const ModelCard& card);
// If --timeline asks for one.
void add_timeline(Loop& loop, Job& job);

}  // namespace lockstep
