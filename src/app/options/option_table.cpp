#include "src/app/options/option_table.h"

#include <algorithm>

#include "io/text.h"
#include "layers/networks/catalog.h"
#include "src/app/options/binding.h"
#include "src/app/options/special_options.h"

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

// The tables read best with one option to a row.
// clang-format off
OptionGroup data() {
  return {"Data", {
    {"from", kPack, setting, text("PATH"), BIND(pack.from), "",
     "The data set to pack; its kind is detected"},
    {"data", kOnDevice | kDoctor, source, text("PATH"), BIND(data.path), "",
     "Shards, or anything else that pack reads. Without it, a built-in generated set"},
    {"val", kTrain | kPack | kDoctor, source, text("PATH"), BIND(data.val), "",
     "Validate on this, and not on the data's own val split"},
    {"val-fraction", kTrain | kPack | kDoctor, recipe, real({.low = 0, .high = 1, .open_low = true, .open_high = true}),
     BIND(data.reading.hold_out.fraction), "",
     "Hold out this share of each class of the training data, chosen by --seed, and validate on it"},
    {"split", kReadsData | kDoctor, source, text("NAME"), BIND(data.split), "",
     "The split to use. Otherwise train for training and val for evaluation, or the only one"},
    {"size", kHasNetwork | kDoctor, derived, image_size(), store_size, "",
     "Resize samples to this size. Otherwise a trained network's, or in training the data's", {}, "patch"},
    {"val-size", kTrain, recipe, image_size(), store_val_size, "",
     "Validate at this size, which the trained network then keeps. Otherwise the size of training"},
    {"patch", kHasNetwork | kDoctor, derived, image_size(), store_patch, "",
     "Train on random patches of this size, and cover each sample with overlapping tiles in evaluation", {}, "size"},
    {"centre-crop", kHasNetwork | kDoctor, derived, word_or("none", real({.low = 0.01, .high = 1})),
     store_crop, "",
     "Take this share of the centre, in the input's proportions; none stretches the whole image. Otherwise the loaded network's, or by the training data"},
    {"interpolation", kInfer | kExport, setting, choice_of<io::Filter>(), BIND(model.input.filter), "",
     "The filter that resizes; aliased is TensorFlow's bilinear, and pillow-bilinear rounds as Pillow does. Otherwise the loaded network's"},
    {"conventions", kReadsData | kExport | kDoctor, derived, toggle(),
     BIND(model.input.conventions), "",
     "Follow EXIF orientation, transparency, 16 bits, and NetCDF's and MATLAB's attributes. Otherwise on, or a trained network's"},
    {"channels", kHasNetwork | kDoctor, derived, word_or("all", list_for_data("I,J,K", integer(0))), store_channels, "",
     "Take only these channels of the data, counted from 0. Otherwise a trained network's"},
    {"transform", kHasNetwork | kDoctor, derived, choice_of<io::Transform>(), BIND(model.input.transform), "",
     "Applied to the input before scale, mean and std. Otherwise a trained network's"},
    {"scale", kTrain | kInfer | kExport, derived, fraction(), BIND(model.input.scale), "",
     "The input is (pixel * scale - mean) / std. Otherwise the loaded file's, 1/255 for bytes, or 1"},
    {"mean", kTrain | kInfer | kExport, derived, list("A,B,C", real()), BIND(model.input.mean), "",
     "For each channel, or one for all. Otherwise the loaded file's, what pack or a run on floats measures, or 0"},
    {"std", kTrain | kInfer | kExport, derived, list("A,B,C", real(kPositive)),
     BIND(model.input.deviation), "",
     "For each channel, or one for all. Otherwise the loaded file's, what pack or a run on floats measures, or 1"},
    {"augment", kStep, recipe, augmentations(), store_augmentation, "none",
     "none, or any of crop:4,flip,vflip,rot90,cube,resized-crop,jitter:0.4,randaugment:9,trivial,erase:0.25"},
    {"mixup", kStep, recipe, real({.low = 0, .high = 100}), BIND(model.input.augmentation.mixup), "0",
     "Blend pairs of samples and their labels, by a share that is drawn from Beta(X, X)"},
    {"cutmix", kStep, recipe, real({.low = 0, .high = 100}), BIND(model.input.augmentation.cutmix), "0",
     "Swap a box between pairs of samples, likewise; with --mixup, each takes half the pairs"},
    {"workers", kOnDevice | kDoctor, local, integer(0, 1024), BIND(cores.workers), "",
     "Loader threads on each rank. Otherwise 1 beside a CPU, and one for each of its cores beside a GPU"},
    {"cache", kTrain | kBench | kDoctor, setting, word_or("none", word_or("memory", text("DIR"))), BIND(cache.place), "none",
     "Read each sample once a job, and keep it in the nodes' memory, or in DIR on each node's own disk"},
    {"cache-mb", kTrain | kBench | kDoctor, setting, real({.low = 0, .high = 1 << 30, .open_low = true}), BIND(cache.mebibytes), "",
     "The most MiB that the cache takes on each node. Otherwise what the node can spare"},
    {"images", kReadsData | kDoctor, source, text("NAME"), BIND(data.reading.images), "",
     "The dataset, folder or column that holds the images; several, as in t2m,msl, become channels"},
    {"labels", kReadsData | kDoctor, source, text("NAME"), BIND(data.reading.labels), "",
     "The dataset, folder, column or file that holds the targets; several give a value each"},
    {"shape", kReadsData | kDoctor, source, text("HxWxC"), BIND(data.reading.shape), "",
     "The shape of one image, where the file leaves it open; add `,first` or `,last` to say where the channels are", {}, "axes"},
    {"axes", kReadsData | kDoctor, source, axis_order(), BIND(data.reading.axes), "",
     "The order of one sample's axes, where the file leaves it open: chw, dhw, cdhw, ...", {}, "shape"},
    {"label-base", kReadsData | kDoctor, source, integer(0), BIND(data.reading.label_base), "",
     "The label of the first class"},
    {"shard-samples", kPack, setting, integer(1), BIND(pack.shard_samples), "",
     "Samples in each shard. Otherwise chosen from their size"},
    {"resize", kPack, setting, integer(1, 16384), BIND(pack.resize), "",
     "Shrink images whose shorter side is longer than N"},
    {"skip-bad", kPack, setting, toggle(), BIND(pack.skip_bad), "off",
     "Leave out samples that cannot be read or have no target, and name them"},
  }};
}

OptionGroup task() {
  return {"Task", {
    {"task", kReadsData | kExport | kDoctor, derived, choice_of<TaskKind>(), BIND(model.task.kind), "",
     "What is predicted. Otherwise what the targets tell, or a trained network's"},
    {"loss", kStep | kEval, derived, choice_of<LossKind>(), BIND(model.task.loss), "",
     "Otherwise cross-entropy for classify and segment, bce for multilabel, and mse for regress and field"},
    {"bce-threshold", kStep, recipe, real(kBelowOne), BIND(model.task.bce_threshold), "0",
     "For classify with --loss bce: a class whose share of a mixed label is above this is wholly present"},
    {"class-weights", kStep | kEval, recipe, word_or("balanced", list_for_data("A,B,C", real(kNotNegative))),
     store_class_weights, "",
     "What each class weighs in the loss; balanced: the more, the rarer it is"},
    {"ignore-label", kReadsData | kDoctor, recipe, mask_value(), BIND(data.reading.ignore_label), "",
     "Pixels of masks with this value, or a colour such as #ff0000, count in no loss and no metric"},
    {"target-shift", kReadsData | kDoctor, recipe, integer(1), BIND(data.reading.target_shift), "",
     "Make sample i + N of the same file the target of sample i"},
    {"target-mean", kTrain | kInfer | kExport, derived, list_for_data("A,B,C", real()), BIND(model.task.target_mean), "",
     "The network learns (target - mean) / std. Otherwise the loaded file's, or from fresh weights the data's"},
    {"target-std", kTrain | kInfer | kExport, derived, list("A,B,C", real(kPositive)),
     BIND(model.task.target_deviation), "",
     "For each value of a target, or one for all. Otherwise as --target-mean"},
  }};
}

OptionGroup network() {
  return {"Network", {
    {"model", kHasNetwork | kDoctor, derived, or_file(network_name(), ".onnx"), BIND(model.name), "",
     io::listed(network_names(), 100) + "; or FILE.onnx, as --load. Otherwise the loaded file's, convnet, or for masks, fields and volumes one that fits"},
    {"plugin", kHasNetwork | kDoctor, local, text("FILE"), BIND(plugin), "",
     "Run this library's code, which adds its networks to --model"},
    {"classes", kHasNetwork | kDoctor, derived, integer(1, 1 << 24), BIND(model.classes), "",
     "The number of classes, or of a target's values. Otherwise the data's, the loaded file's, or the network's usual number"},
    {"init", kTrain, recipe, choice_of<Init>(), BIND(init), "",
     "How weights are drawn; kaiming, the default, is what the network's PyTorch definition does. If it is given, an ONNX file's weights are drawn anew"},
    {"freeze", kTrain, derived, patterns(), BIND(model.freeze), "",
     "Tensors that stay as they are, such as 'conv1.*,layer1.*'. Otherwise those that Keras had frozen; none frees them"},
    {"dropout", kStep, recipe, real(kBelowOne), BIND(model.dropout), "",
     "Replace every dropout rate of the network"},
    {"drop-path", kStep, recipe, real(kBelowOne), BIND(model.drop_path), "0",
     "Stochastic depth: the chance that a sample skips the last block. It rises from 0 in the first"},
    {"sync-bn", kStep, recipe, toggle(), BIND(trainer.step.batch.sync_bn), "off",
     "Batch norm pools the whole global batch; accumulation then saves no memory"},
    {"bn-group", kStep, derived, word_or("auto", integer(1)), store_bn_group, "auto",
     "Batch norm pools N consecutive micro-batches; auto: enough for 8 samples", {"sync-bn", {"off"}}},
    {"shard-classifier", kOnDevice | kDoctor, setting, toggle(), BIND(model.splits_classifier), "off",
     "Split the last dense layer and its softmax by class across the ranks"},
  }};
}

OptionGroup run_length() {
  return {"Length", {
    {"epochs", kTrain, length, integer(1), BIND(length.epochs), "3",
     "Passes over the data", {}, "steps"},
    {"steps", kTrain | kBench, length, integer(1), BIND(length.steps), "",
     "Steps to take, in place of --epochs", {}, "epochs"},
    {"batch", kStep | kInfer, recipe, integer(1, 1 << 24), store_batch, "128",
     "Samples in a step, over all ranks together; eval and predict take fewer large masks or volumes"},
    {"micro-batch", kStep, setting, integer(1), BIND(trainer.step.batch.micro_batch), "",
     "The most samples in one pass; a rank accumulates gradients over several passes"},
    {"eval-every", kTrain, setting, integer(0), BIND(pace.eval_every), "1",
     "Validate every N epochs and at the end; 0 never does"},
    {"monitor", kTrain, recipe, score_key(), BIND(monitor.key), "",
     "What chooses the best checkpoint: loss, or a metric of the task. Otherwise top1, map, miou, or for values the loss"},
    {"early-stop", kTrain, length, integer(0), BIND(monitor.patience), "0",
     "Finish after N validations in a row with no better --monitor; 0 never does"},
  }};
}

OptionGroup optimizer() {
  const Condition has_momentum{"optimizer", {"sgd", "rmsprop", "rmsprop-tf", "lars"}};
  const Condition is_rmsprop{"optimizer", {"rmsprop", "rmsprop-tf"}};
  const Condition is_adam{"optimizer", {"adam", "adamw", "lamb"}};
  const Condition is_adaptive{"optimizer", {"rmsprop", "rmsprop-tf", "adam", "adamw", "lamb"}};
  return {"Optimizer", {
    {"optimizer", kStep, recipe, choice_of<OptimizerKind>(), BIND(trainer.step.update.rule.kind), "sgd",
     "rmsprop-tf follows TensorFlow and MindSpore, and lamb timm; sgd, rmsprop and the adams follow PyTorch"},
    {"lr", kStep, recipe, real(kNotNegative), BIND(trainer.schedule.rate), "",
     "Learning rate. Otherwise 0.05 for sgd (0.005 for regress and field), 0.01 for the rmsprops, 0.001 for the adams and lamb, 1 for lars"},
    {"lr-scale", kTrain, recipe, scaled_patterns(), store_rate_scales, "",
     "Multiply the rate of the tensors that match, as in '*=0.1,fc.*=1'; the narrower pattern holds"},
    {"layer-decay", kTrain, recipe, real({.low = 0, .high = 1, .open_low = true}), BIND(model.rates.layer_decay), "1",
     "Each block learns at this share of the next one's rate, and the head at --lr"},
    {"momentum", kStep, recipe, real(kBelowOne), BIND(trainer.step.update.rule.first_decay), "",
     "Decay of the velocity. Otherwise 0.9 for sgd and lars, and 0 for the rmsprops", has_momentum},
    {"nesterov", kStep, recipe, toggle(), BIND(trainer.step.update.rule.nesterov), "off",
     "Nesterov's momentum", {"optimizer", {"sgd"}}},
    {"rho", kStep, recipe, real(kBelowOne), BIND(trainer.step.update.rule.second_decay), "",
     "Decay of the mean square. Otherwise 0.99, or 0.9 for rmsprop-tf", is_rmsprop},
    {"betas", kStep, recipe, list("B1,B2", real(kBelowOne), 2), store_betas, "0.9,0.999",
     "Decay of the two moments", is_adam},
    {"epsilon", kStep, recipe, real({.low = 1e-37}), BIND(trainer.step.update.rule.epsilon), "1e-08",
     "Added to the denominator; lamb takes 1e-06 unless it is given", is_adaptive},
    {"weight-decay", kStep, recipe, real(kNotNegative), BIND(trainer.step.update.weight_decay), "",
     "Added to the gradient, or for adamw taken off the weight. Otherwise 0, or 0.01 for adamw and lamb"},
    {"no-decay-bias-bn", kStep, recipe, toggle(), store_no_decay, "off",
     "Leave biases and batch norm out of weight decay"},
    {"clip-norm", kStep, recipe, real(kNotNegative), BIND(trainer.step.update.clip_norm), "0",
     "Scale the gradient down to this norm; 0 never does, and lamb takes 1 unless it is given"},
    {"label-smoothing", kStep, recipe, real({.low = 0, .high = 1}),
     BIND(model.task.label_smoothing), "0",
     "The share of each label that is spread over all classes"},
    {"ema", kStep, recipe, real(kBelowOne), BIND(trainer.step.update.average_decay), "0",
     "Keep a moving average of the weights with this decay, such as 0.999; 0 keeps none"},
    {"shard-optimizer", kStep, setting, toggle(), BIND(trainer.step.shard_optimizer), "off",
     "Each rank updates its share of the weights, and holds the optimizer's state for that alone"},
  }};
}

OptionGroup schedule() {
  return {"Schedule", {
    {"schedule", kTrain | kBench, recipe, choice_of<Schedule::Kind>(),
     BIND(trainer.schedule.kind), "constant",
     "How the learning rate falls after the warm-up"},
    {"warmup-epochs", kTrain | kBench, recipe, real(kNotNegative),
     BIND(trainer.schedule.warmup_epochs), "0",
     "Rise in a straight line from --lr-start to --lr"},
    {"lr-start", kTrain | kBench, recipe, real(kNotNegative), BIND(trainer.schedule.start), "0",
     "Where the warm-up starts"},
    {"lr-end", kTrain | kBench, recipe, real(kNotNegative), BIND(trainer.schedule.end), "0",
     "Where the rate ends", {"schedule", {"cosine", "poly"}}},
    {"milestones", kTrain | kBench, recipe, ascending(list("E1,E2", real(kPositive))),
     BIND(trainer.schedule.milestones), "",
     "The epochs after which the rate falls", {"schedule", {"multistep"}}},
    {"gamma", kTrain | kBench, recipe, real(kPositive), BIND(trainer.schedule.gamma), "0.1",
     "The factor of each fall", {"schedule", {"step", "multistep"}}},
    {"step-epochs", kTrain | kBench, recipe, real(kPositive), BIND(trainer.schedule.step_epochs), "30",
     "Epochs between falls", {"schedule", {"step"}}},
    {"power", kTrain | kBench, recipe, real(kPositive), BIND(trainer.schedule.power), "1",
     "The exponent", {"schedule", {"poly"}}},
  }};
}

OptionGroup device() {
  return {"Device", {
    {"device", kOnDevice | kDoctor, setting, choice_of<DeviceWish>(), BIND(device.wish), "auto",
     "auto takes a GPU where there is one, and fails if that cannot be used"},
    {"cores", kOnDevice | kDoctor, local, integer(1), BIND(cores.most_cores), "",
     "The most cores that a rank keeps busy. Otherwise its share of those that it may use"},
    {"threads", kOnDevice | kDoctor, local, integer(1, 4096), BIND(cores.threads), "",
     "CPU threads on each rank. Otherwise its cores, at most OMP_NUM_THREADS; 1 with --reproducible"},
    {"precision", kStep | kInfer | kExport, recipe, choice_of<Precision>(), BIND(precision), "fp32",
     "Of activations and convolutions; weights, sums and statistics stay fp32. An engine has its own"},
    {"loss-scale", kStep, recipe, word_or("dynamic", real({.low = 1e-30})), store_loss_scale, "",
     "Multiplies the loss, so that small gradients survive. Otherwise dynamic for fp16, and 1 for the rest"},
    {"recompute", kStep, setting, toggle_or({"auto", "cheap"}), store_recompute, "auto",
     "Save memory by computing activations again in backward. on: block by block; cheap: only the outputs of norms and GELU; auto: cheap for large steps on CPUs"},
    {"cuda-graphs", kOnDevice, setting, toggle(), BIND(device.captures_graphs), "on",
     "Replay each step as a CUDA graph"},
    {"merge-kernels", kStep, setting, toggle(), BIND(device.merges_kernels), "on",
     "Run batch norm and activations within their neighbours. A CPU gives the same bits either way. A GPU merges where a check at start-up finds that right and quicker"},
  }};
}

OptionGroup communication() {
  return {"Communication", {
    {"transport", kOnDevice | kDoctor, setting, choice_of<Transport>(), BIND(device.transport), "auto",
     "What carries a GPU's all-reduces. With mpi, several ranks can share one GPU"},
    {"allreduce", kStep | kDoctor, setting, choice_of<AllReduce>(),
     BIND(trainer.step.allreduce), "auto",
     "auto measures both where there are several nodes and a node has several ranks"},
    {"bucket-mb", kStep, setting, real({.low = 0, .high = 1 << 20, .open_low = true}),
     store_bucket_size, "8",
     "MiB of gradients that fuse into one all-reduce inside a node", {}, "bucket-splits"},
    {"bucket-splits", kStep, setting, ascending(list("N1,N2", integer(1))),
     BIND(trainer.step.buckets.splits), "",
     "End a bucket after each of these counts of tensors, in parameter order", {}, "bucket-mb"},
    {"cross-bucket-mb", kStep, setting, real({.low = 0, .high = 1 << 20, .open_low = true}),
     store_cross_bucket_size, "8",
     "MiB of a rank's parts of buckets that fuse into one all-reduce across nodes"},
    {"overlap", kStep, setting, toggle(), BIND(trainer.step.overlap), "on",
     "All-reduce gradients during backward, and not after it"},
    {"compress", kStep | kDoctor, setting, choice_of<DType>(), BIND(trainer.step.wire), "none",
     "Send gradients in 16 bits; on the hierarchical route, only across nodes"},
    {"autotune", kTrain | kBench, setting, toggle(), BIND(tuning.autotune), "off",
     "Measure the layers and the links, and choose the route and the bucket sizes that are not given"},
    {"ranks-per-node", kStep | kDoctor, setting, integer(1), BIND(job.ranks_per_node), "",
     "Treat each N consecutive ranks as a node, whatever their hosts"},
    {"stall-timeout", kOnDevice | kDoctor, setting, real(kPositive), BIND(job.stall_timeout), "600",
     "End the job when a rank has waited this many seconds for another"},
  }};
}

OptionGroup run() {
  return {"Run", {
    {"config", kAll, local, text("FILE"), BIND(config), "",
     "Read options from an INI file (batch = 256); the command line overrides it"},
    {"print-options", kAll, local, toggle(), BIND(prints_options), "off",
     "Check the command line and the config, print the options that they give, and do nothing else"},
    {"out", kTrain | kPack | kPredict | kExport | kDoctor, local, text("PATH"), BIND(out), "",
     "The run's folder, the shards' folder, or the file or folder to write. Otherwise training makes one in runs/"},
    {"seed", kStep | kPack, recipe, integer(0, std::numeric_limits<Index>::max()),
     BIND(trainer.seed), "0",
     "Of initial weights, sample order, augmentation, dropout and --val-fraction"},
    {"reproducible", kStep | kDoctor, recipe, toggle(), BIND(trainer.step.batch.reproducible), "off",
     "The same bits on any number of ranks; needs a --micro-batch that divides the batch"},
    {"load", kTrain | kInfer | kExport | kDoctor, local, text("FILE"), BIND(model.load), "",
     "Weights from a run folder, a checkpoint, an engine, a .safetensors file, a model hub's folder, a Keras .h5 or an .onnx file"},
    {"best", kTrain | kInfer | kExport | kDoctor, local, toggle(), BIND(model.takes_best), "off",
     "Of the run folder that --load names, take the best checkpoint and not the newest"},
    {"weights", kTrain | kInfer | kExport, recipe, choice({"average", "raw"}), store_weights, "average",
     "Which weights of a run with --ema are validated, and taken by --load"},
    {"class-names", kTrain | kInfer | kExport | kDoctor, local, text("FILE"),
     BIND(model.class_names), "",
     "Names for the outputs of the network that --load names, or else for the data's labels, one on each line"},
    {"resume", kTrain | kDoctor, local, text("FILE"), BIND(resume), "",
     "Continue from this checkpoint or run folder, with its recipe"},
    {"checkpoint-every", kTrain, setting, integer(1), BIND(pace.checkpoint_steps), "",
     "Save every N steps", {}, "checkpoint-epochs"},
    {"checkpoint-epochs", kTrain, setting, integer(1), BIND(pace.checkpoint_epochs), "1",
     "Save every N epochs", {}, "checkpoint-every"},
    {"keep", kTrain | kDoctor, setting, integer(1), BIND(pace.keep), "3",
     "Checkpoints to keep, beside the best by validation"},
    {"stop-after-steps", kTrain, setting, integer(1), BIND(pace.stop_after_steps), "",
     "Pause when this job has taken N steps"},
    {"time-limit", kTrain, local, duration(), store_time_limit, "",
     "Pause in time to be gone by then"},
    {"log-every", kTrain, setting, integer(1), BIND(pace.log_every), "1",
     "Steps between rows of metrics.jsonl and TensorBoard events"},
    {"log-level", kAll, local, choice_of<LogLevel>(), BIND(job.log_level), "info",
     "How much to print"},
    {"timeline", kTrain | kBench, setting, text("FILE"), BIND(timeline.file), "",
     "Write a trace of all ranks and streams, which Perfetto opens"},
    {"timeline-from", kTrain | kBench, setting, integer(1), BIND(timeline.first_step), "1",
     "The step at which the trace starts, or the job's first after that"},
    {"timeline-steps", kTrain | kBench, setting, integer(1), BIND(timeline.steps), "10",
     "How many steps the trace holds"},
  }};
}

OptionGroup benchmarks() {
  return {"Benchmarks", {
    {"max-mb", kBench, setting, real({.low = 0.001, .high = 4096}), BIND(bench.most_mebibytes), "64",
     "For allreduce: MiB of the largest message"},
    {"link-gbit", kBench, setting, real(kPositive), BIND(bench.link_gbit), "",
     "For projection: Gbit/s of a node's link. Otherwise measured, or on one node 100"},
    {"storage-gbit", kBench, setting, real(kPositive), BIND(bench.storage_gbit), "",
     "For projection: the most Gbit/s that the file system gives a job. Otherwise measured, if this job reaches it"},
    {"link-us", kBench, setting, real(kNotNegative), BIND(bench.link_us), "",
     "For projection: microseconds of one round over it. Otherwise measured, or on one node 5"},
    {"strong", kBench, setting, toggle(), BIND(bench.is_strong), "off",
     "For projection: more ranks share the same --batch. Otherwise each rank keeps its samples"},
    {"project-to", kBench, setting, ascending(list("N1,N2", integer(1))), BIND(bench.projected_ranks), "",
     "For projection: the rank counts. Otherwise the nodes double, up to 1024 ranks"},
  }};
}

OptionGroup output() {
  return {"Output", {
    {"json", kInspect | kEval | kBench | kDoctor, setting, toggle(), BIND(job.wants_json), "off",
     "Print one JSON object, on one line, and nothing else"},
    {"plan", kInspect, setting, toggle(), BIND(inspection.plan), "off",
     "List a training step's ops with their FLOPs, bytes and memory"},
    {"roofline", kInspect, setting, text("DEVICE"), BIND(inspection.roofline), "h100",
     "For --plan: h100, h200, a100, or TFLOPS,GBPS"},
    {"graphviz", kInspect, setting, text("FILE"), BIND(inspection.graphviz), "",
     "Write the network's graph for Graphviz"},
    {"verify", kInspect | kEval, setting, toggle(), BIND(verifies), "off",
     "inspect: read all of a large data set. eval: compare the engine with the plain fp32 graph"},
    {"tolerance", kEval, setting, real(kNotNegative), BIND(prediction.tolerance), "",
     "The difference that fails, as a share of the largest logit. Otherwise 0.0001 for fp32, "
     "0.02 for tf32 and fp16, and 0.1 for bf16", {"verify", {"on"}}},
    {"sample", kInspect, setting, integer(0), BIND(inspection.sample), "0",
     "The sample to draw in the terminal"},
    {"sheet", kInspect | kEval, setting, text("FILE"), BIND(inspection.sheet), "",
     "Write a PNG. inspect: 64 samples at --size, as evaluation sees them, or with --augment as training does. "
     "eval: the worst mistakes"},
    {"top-k", kPredict, setting, integer(1), BIND(prediction.top_k), "",
     "Give the N likeliest classes of each sample. Otherwise 1, or 5 without --out"},
    {"show", kPredict, setting, toggle(), BIND(prediction.shows), "off",
     "Draw each image in the terminal, beside its prediction"},
    {"logits", kPredict, setting, text("FILE"), BIND(prediction.logits), "",
     "Also write all logits, as a .safetensors file"},
    {"features", kPredict, setting, text("LAYER"), BIND(prediction.features), "",
     "Write this layer's outputs to --out FILE.h5, in place of predictions"},
  }};
}
// clang-format on

}  // namespace

const std::vector<OptionGroup>& option_groups() {
  static const std::vector<OptionGroup> groups{
      data(),   task(),          network(), run_length(), optimizer(), schedule(),
      device(), communication(), run(),     benchmarks(), output()};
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
