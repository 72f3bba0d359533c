#include "src/app/options/option_table.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "io/loader/augmentation.h"
#include "io/text.h"
#include "kernels/base/error.h"
#include "layers/networks/catalog.h"

namespace lockstep {
namespace {

using namespace kinds;
using enum Role;

constexpr unsigned kInfer = kEval | kPredict;
constexpr unsigned kStep = kTrain | kBench | kInspect;  // those that plan a training step
constexpr unsigned kOnDevice = kTrain | kBench | kInfer;
constexpr unsigned kReadsData = kStep | kInfer | kPack;
constexpr unsigned kHasNetwork = kStep | kInfer | kExport;
constexpr unsigned kAll = kReadsData | kExport | kDoctor;

ValueKind augmentations() {
  return {"LIST",
          [](const std::string& text) { return io::Augmentation::parse(text).to_string(); }};
}

ValueKind image_size() {
  return {"N|HxW", [](const std::string& text) {
            std::vector<std::string> sides = io::pieces_of(io::lower_case(text), "x");
            if (sides.empty() || sides.size() > 2 ||
                std::ssize(sides) != std::ranges::count(io::lower_case(text), 'x') + 1)
              reject("expected N or HxW, as in 224 or 480x640");
            for (std::string& side : sides) side = integer(1, 16384).normalise(side);
            return sides.front() == sides.back() ? sides[0] : sides[0] + 'x' + sides[1];
          }};
}

// 1/255 has no short decimal.
ValueKind fraction() {
  return {"X", [](const std::string& text) {
            const auto value = [](const std::string& part) {
              return std::strtod(real(kPositive).normalise(part).c_str(), nullptr);
            };
            const std::size_t bar = text.find('/');
            if (bar == std::string::npos) return real(kPositive).normalise(text);
            return real(kPositive).normalise(
                fmt::to_string(value(text.substr(0, bar)) / value(text.substr(bar + 1))));
          }};
}

ValueKind patterns() {
  return {"GLOB,...", [](const std::string& text) {
            const std::vector<std::string> items = split_list(text);
            if (items.empty()) reject("expected names of tensors, in which * stands for anything");
            return fmt::to_string(fmt::join(items, ","));
          }};
}

// The tables read best with one option to a row.
// clang-format off
OptionGroup data() {
  return {"Data", {
    {"from", kPack, setting, text("PATH"), "",
     "The data set to pack; its kind is detected"},
    {"data", kOnDevice | kDoctor, source, text("PATH"), "",
     "Shards, or anything else that pack reads. Without it, a built-in generated set"},
    {"val", kTrain | kPack | kDoctor, source, text("PATH"), "",
     "Validate on this, and not on the data's own val split"},
    {"val-fraction", kTrain | kPack | kDoctor, recipe, real({.low = 0, .high = 1, .open_low = true, .open_high = true}), "",
     "Hold out this share of each class of the training data, chosen by --seed, and validate on it"},
    {"split", kReadsData | kDoctor, source, text("NAME"), "",
     "The split to use. Otherwise train for training and val for evaluation, or the only one"},
    {"size", kHasNetwork | kDoctor, derived, image_size(), "",
     "Resize images to N x N, or H x W. Otherwise a trained network's size, or in training the data's"},
    {"centre-crop", kHasNetwork | kDoctor, derived, word_or("none", real({.low = 0.01, .high = 1})), "",
     "Take this share of the centre, in the input's proportions; none stretches the whole image. Otherwise the loaded network's, or by the training data"},
    {"interpolation", kInfer | kExport, setting, choice({"bilinear", "bicubic", "aliased"}), "",
     "The filter that resizes; aliased is TensorFlow's bilinear. Otherwise the loaded network's"},
    {"conventions", kReadsData | kExport | kDoctor, derived, toggle(), "",
     "Follow EXIF orientation, transparency, 16 bits, and NetCDF's and MATLAB's attributes. Otherwise on, or a trained network's"},
    {"scale", kTrain | kInfer | kExport, derived, fraction(), "",
     "The input is (pixel * scale - mean) / std. Otherwise the loaded file's, 1/255 for bytes, or 1"},
    {"mean", kTrain | kInfer | kExport, derived, list("A,B,C", real()), "",
     "For each channel, or one for all. Otherwise the loaded file's, what pack or a run on floats measures, or 0"},
    {"std", kTrain | kInfer | kExport, derived, list("A,B,C", real(kPositive)), "",
     "For each channel, or one for all. Otherwise the loaded file's, what pack or a run on floats measures, or 1"},
    {"augment", kStep, recipe, augmentations(), "none",
     "none, or any of crop:4,flip,resized-crop,jitter:0.4"},
    {"workers", kOnDevice | kDoctor, local, integer(0, 1024), "",
     "Loader threads on each rank. Otherwise 1 beside a CPU, and one for each of its cores beside a GPU"},
    {"images", kReadsData | kDoctor, source, text("NAME"), "",
     "The HDF5 dataset that holds the images"},
    {"labels", kReadsData | kDoctor, source, text("NAME"), "",
     "The HDF5 dataset, the column of a list, or the file that holds the labels"},
    {"shape", kReadsData | kDoctor, source, text("HxWxC"), "",
     "The shape of one image, where the file leaves it open; add `,first` or `,last` to say where the channels are"},
    {"label-base", kReadsData | kDoctor, source, integer(0), "",
     "The label of the first class"},
    {"shard-samples", kPack, setting, integer(1), "",
     "Samples in each shard. Otherwise chosen from their size"},
    {"resize", kPack, setting, integer(1, 16384), "",
     "Shrink images whose shorter side is longer than N"},
    {"skip-bad", kPack, setting, toggle(), "off",
     "Leave out images that cannot be decoded or have no label, and name them"},
  }};
}

OptionGroup network() {
  return {"Network", {
    {"model", kHasNetwork | kDoctor, derived, choice(network_names(), "NAME"), "",
     io::listed(network_names(), 100) + ". Otherwise the loaded file's, or convnet"},
    {"classes", kHasNetwork | kDoctor, derived, integer(1, 1 << 24), "",
     "The number of classes. Otherwise the data's, the loaded file's, or the network's usual number"},
    {"init", kTrain, recipe, choice({"kaiming", "xavier"}), "kaiming",
     "How weights are drawn; kaiming is what the network's PyTorch definition does"},
    {"freeze", kTrain, derived, patterns(), "",
     "Tensors that stay as they are, such as 'conv1.*,layer1.*'. Otherwise those that Keras had frozen; none frees them"},
    {"dropout", kStep, recipe, real(kBelowOne), "",
     "Replace every dropout rate of the network"},
    {"sync-bn", kStep, recipe, toggle(), "off",
     "Batch norm pools the whole global batch; accumulation then saves no memory"},
    {"bn-group", kStep, derived, word_or("auto", integer(1)), "auto",
     "Batch norm pools N consecutive micro-batches; auto: enough for 8 samples", {"sync-bn", {"off"}}},
    {"shard-classifier", kOnDevice | kDoctor, setting, toggle(), "off",
     "Split the last dense layer and its softmax by class across the ranks"},
  }};
}

OptionGroup run_length() {
  return {"Length", {
    {"epochs", kTrain, length, integer(1), "3",
     "Passes over the data", {}, "steps"},
    {"steps", kTrain | kBench, length, integer(1), "",
     "Steps to take, in place of --epochs", {}, "epochs"},
    {"batch", kStep | kInfer, recipe, integer(1, 1 << 24), "128",
     "Samples in a step, over all ranks together"},
    {"micro-batch", kStep, setting, integer(1), "",
     "The most samples in one pass; a rank accumulates gradients over several passes"},
    {"eval-every", kTrain, setting, integer(0), "1",
     "Validate every N epochs and at the end; 0 never does"},
  }};
}

OptionGroup optimizer() {
  const Condition has_momentum{"optimizer", {"sgd", "rmsprop", "rmsprop-tf", "lars"}};
  const Condition is_rmsprop{"optimizer", {"rmsprop", "rmsprop-tf"}};
  const Condition is_adam{"optimizer", {"adam", "adamw"}};
  const Condition is_adaptive{"optimizer", {"rmsprop", "rmsprop-tf", "adam", "adamw"}};
  return {"Optimizer", {
    {"optimizer", kStep, recipe, choice({"sgd", "rmsprop", "rmsprop-tf", "adam", "adamw", "lars"}),
     "sgd", "rmsprop-tf follows TensorFlow and MindSpore; sgd, rmsprop and the adams follow PyTorch"},
    {"lr", kStep, recipe, real(kNotNegative), "",
     "Learning rate. Otherwise 0.05 for sgd, 0.01 for the rmsprops, 0.001 for the adams, 1 for lars"},
    {"momentum", kStep, recipe, real(kBelowOne), "",
     "Decay of the velocity. Otherwise 0.9 for sgd and lars, and 0 for the rmsprops", has_momentum},
    {"nesterov", kStep, recipe, toggle(), "off",
     "Nesterov's momentum", {"optimizer", {"sgd"}}},
    {"rho", kStep, recipe, real(kBelowOne), "",
     "Decay of the mean square. Otherwise 0.99, or 0.9 for rmsprop-tf", is_rmsprop},
    {"betas", kStep, recipe, list("B1,B2", real(kBelowOne), 2), "0.9,0.999",
     "Decay of the two moments", is_adam},
    {"epsilon", kStep, recipe, real({.low = 1e-37}), "1e-08",
     "Added to the denominator", is_adaptive},
    {"weight-decay", kStep, recipe, real(kNotNegative), "",
     "Added to the gradient, or for adamw taken off the weight. Otherwise 0, or 0.01 for adamw"},
    {"no-decay-bias-bn", kStep, recipe, toggle(), "off",
     "Leave biases and batch norm out of weight decay"},
    {"clip-norm", kStep, recipe, real(kNotNegative), "0",
     "Scale the gradient down to this norm; 0 never does"},
    {"label-smoothing", kStep, recipe, real({.low = 0, .high = 1}), "0",
     "The share of each label that is spread over all classes"},
    {"shard-optimizer", kStep, setting, toggle(), "off",
     "Each rank updates its share of the weights, and holds the optimizer's state for that alone"},
  }};
}

OptionGroup schedule() {
  return {"Schedule", {
    {"schedule", kTrain | kBench, recipe, choice({"constant", "step", "multistep", "cosine", "poly"}),
     "constant", "How the learning rate falls after the warm-up"},
    {"warmup-epochs", kTrain | kBench, recipe, real(kNotNegative), "0",
     "Rise in a straight line from --lr-start to --lr"},
    {"lr-start", kTrain | kBench, recipe, real(kNotNegative), "0",
     "Where the warm-up starts"},
    {"lr-end", kTrain | kBench, recipe, real(kNotNegative), "0",
     "Where the rate ends", {"schedule", {"cosine", "poly"}}},
    {"milestones", kTrain | kBench, recipe, ascending(list("E1,E2", real(kPositive))), "",
     "The epochs after which the rate falls", {"schedule", {"multistep"}}},
    {"gamma", kTrain | kBench, recipe, real(kPositive), "0.1",
     "The factor of each fall", {"schedule", {"step", "multistep"}}},
    {"step-epochs", kTrain | kBench, recipe, real(kPositive), "30",
     "Epochs between falls", {"schedule", {"step"}}},
    {"power", kTrain | kBench, recipe, real(kPositive), "1",
     "The exponent", {"schedule", {"poly"}}},
  }};
}

OptionGroup device() {
  return {"Device", {
    {"device", kOnDevice | kDoctor, setting, choice({"auto", "cpu", "cuda"}), "auto",
     "auto takes a GPU where there is one, and fails if that cannot be used"},
    {"cores", kOnDevice | kDoctor, local, integer(1), "",
     "The most cores that a rank keeps busy. Otherwise its share of those that it may use"},
    {"threads", kOnDevice | kDoctor, local, integer(1, 4096), "",
     "CPU threads on each rank. Otherwise its cores, at most OMP_NUM_THREADS; 1 with --reproducible"},
    {"precision", kStep | kInfer | kExport, recipe, choice({"fp32", "tf32", "bf16", "fp16"}), "fp32",
     "Of activations and convolutions; weights, sums and statistics stay fp32. An engine has its own"},
    {"loss-scale", kStep, recipe, word_or("dynamic", real({.low = 1e-30})), "",
     "Multiplies the loss, so that small gradients survive. Otherwise dynamic for fp16, and 1 for the rest"},
    {"recompute", kStep, setting, choice({"auto", "on", "off"}), "auto",
     "Save memory by computing batch norm's outputs again in backward; auto: large steps on CPUs"},
    {"cuda-graphs", kOnDevice, setting, toggle(), "on",
     "Replay each step as a CUDA graph"},
  }};
}

OptionGroup communication() {
  return {"Communication", {
    {"transport", kOnDevice | kDoctor, setting, choice({"auto", "nccl", "mpi"}), "auto",
     "What carries a GPU's sums. With mpi, several ranks can share one GPU"},
    {"allreduce", kStep | kDoctor, setting, choice({"auto", "flat", "hierarchical"}), "auto",
     "auto measures both where there are several nodes and a node has several ranks"},
    {"bucket-mb", kStep, setting, real({.low = 0, .high = 1 << 20, .open_low = true}), "8",
     "MiB of gradients that fuse into one sum inside a node", {}, "bucket-splits"},
    {"bucket-splits", kStep, setting, ascending(list("N1,N2", integer(1))), "",
     "End a bucket after each of these counts of tensors, in parameter order", {}, "bucket-mb"},
    {"cross-bucket-mb", kStep, setting, real({.low = 0, .high = 1 << 20, .open_low = true}), "8",
     "MiB of a rank's parts of buckets that fuse into one sum across nodes"},
    {"overlap", kStep, setting, toggle(), "on",
     "Sum gradients during backward, and not after it"},
    {"compress", kStep | kDoctor, setting, choice({"none", "fp16", "bf16"}), "none",
     "Send gradients in 16 bits; on the hierarchical route, only across nodes"},
    {"autotune", kTrain | kBench, setting, toggle(), "off",
     "Measure the layers and the links, and choose the route and the bucket sizes that are not given"},
    {"ranks-per-node", kStep | kDoctor, setting, integer(1), "",
     "Treat each N consecutive ranks as a node, whatever their hosts"},
    {"stall-timeout", kOnDevice | kDoctor, setting, real(kPositive), "600",
     "End the job when a rank has waited this many seconds for another"},
  }};
}

OptionGroup run() {
  return {"Run", {
    {"config", kAll, local, text("FILE"), "",
     "Read options from an INI file (batch = 256); the command line overrides it"},
    {"print-options", kAll, local, toggle(), "off",
     "Check the command line and the config, print the options that they give, and do nothing else"},
    {"out", kTrain | kPack | kPredict | kExport | kDoctor, local, text("PATH"), "",
     "The run's folder, the shards' folder, or the file to write. Otherwise training makes one in runs/"},
    {"seed", kStep | kPack, recipe, integer(0, std::numeric_limits<Index>::max()), "0",
     "Of initial weights, sample order, augmentation, dropout and --val-fraction"},
    {"reproducible", kStep | kDoctor, recipe, toggle(), "off",
     "The same bits on any number of ranks; needs a --micro-batch that divides the batch"},
    {"load", kTrain | kInfer | kExport | kDoctor, local, text("FILE"), "",
     "Weights from a run folder, a checkpoint, an engine, a .safetensors file, a model hub's folder or a Keras .h5"},
    {"best", kTrain | kInfer | kExport | kDoctor, local, toggle(), "off",
     "Of the run folder that --load names, take the best checkpoint and not the newest"},
    {"class-names", kTrain | kInfer | kExport | kDoctor, local, text("FILE"), "",
     "Names for the outputs of the network that --load names, or else for the data's labels, one on each line"},
    {"resume", kTrain | kDoctor, local, text("FILE"), "",
     "Continue from this checkpoint or run folder, with its recipe"},
    {"checkpoint-every", kTrain, setting, integer(1), "",
     "Save every N steps", {}, "checkpoint-epochs"},
    {"checkpoint-epochs", kTrain, setting, integer(1), "1",
     "Save every N epochs", {}, "checkpoint-every"},
    {"keep", kTrain | kDoctor, setting, integer(1), "3",
     "Checkpoints to keep, beside the best by validation"},
    {"stop-after-steps", kTrain, setting, integer(1), "",
     "Pause when this job has taken N steps"},
    {"time-limit", kTrain, local, duration(), "",
     "Pause in time to be gone by then"},
    {"log-every", kTrain, setting, integer(1), "1",
     "Steps between rows of metrics.jsonl and TensorBoard events"},
    {"log-level", kAll, local, choice({"error", "warning", "info", "debug"}), "info",
     "How much to print"},
    {"timeline", kTrain | kBench, setting, text("FILE"), "",
     "Write a trace of all ranks and lanes, which Perfetto opens"},
    {"timeline-steps", kTrain | kBench, setting, integer(1), "10",
     "How many of the job's first steps the trace holds"},
  }};
}

OptionGroup benchmarks() {
  return {"Benchmarks", {
    {"max-mb", kBench, setting, real({.low = 0.001, .high = 4096}), "64",
     "For allreduce: MiB of the largest sum"},
    {"link-gbit", kBench, setting, real(kPositive), "",
     "For projection: Gbit/s of a node's link. Otherwise measured, or on one node 100"},
    {"link-us", kBench, setting, real(kNotNegative), "",
     "For projection: microseconds of one round over it. Otherwise measured, or on one node 5"},
  }};
}

OptionGroup output() {
  return {"Output", {
    {"json", kInspect | kEval | kBench | kDoctor, setting, toggle(), "off",
     "Print one JSON object, on one line, and nothing else"},
    {"plan", kInspect, setting, toggle(), "off",
     "List a training step's ops with their FLOPs, bytes and memory"},
    {"roofline", kInspect, setting, text("DEVICE"), "h100",
     "For --plan: h100, h200, a100, or TFLOPS,GBPS"},
    {"graphviz", kInspect, setting, text("FILE"), "",
     "Write the network's graph for Graphviz"},
    {"verify", kInspect | kEval, setting, toggle(), "off",
     "inspect: read all of a large data set. eval: compare the engine with the plain fp32 graph"},
    {"tolerance", kEval, setting, real(kNotNegative), "",
     "The difference that fails, as a share of the largest logit. Otherwise 0.0001 for fp32, "
     "0.02 for tf32 and fp16, and 0.1 for bf16", {"verify", {"on"}}},
    {"sample", kInspect, setting, integer(0), "0",
     "The sample to draw in the terminal"},
    {"sheet", kInspect, setting, text("FILE"), "",
     "Write a PNG of 64 samples at --size: as evaluation sees them, or with --augment as training does"},
    {"top-k", kPredict, setting, integer(1), "",
     "Give the N likeliest classes of each sample. Otherwise 1, or 5 without --out"},
    {"show", kPredict, setting, toggle(), "off",
     "Draw each image in the terminal, beside its prediction"},
    {"logits", kPredict, setting, text("FILE"), "",
     "Also write all logits, as a .safetensors file"},
  }};
}
// clang-format on

}  // namespace

const std::vector<OptionGroup>& option_groups() {
  static const std::vector<OptionGroup> groups{
      data(),   network(),       run_length(), optimizer(),  schedule(),
      device(), communication(), run(),        benchmarks(), output()};
  return groups;
}

const std::vector<const OptionSpec*>& all_options() {
  static const std::vector<const OptionSpec*> specs = [] {
    std::vector<const OptionSpec*> all;
    for (const OptionGroup& group : option_groups()) {
      for (const OptionSpec& spec : group.options) all.push_back(&spec);
    }
    return all;
  }();
  return specs;
}

const OptionSpec* find_option(const std::string& name) {
  const auto found = std::ranges::find(all_options(), name, &OptionSpec::name);
  return found == all_options().end() ? nullptr : *found;
}

}  // namespace lockstep
