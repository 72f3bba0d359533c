#pragma once

#include <filesystem>

#include "kernels/base/error.h"
#include "src/app/job.h"

namespace lockstep {
struct Graph;
}

// Every rank runs the command.
namespace lockstep::commands {

ExitCode train(Job& job);
ExitCode pack(Job& job);
ExitCode inspect(Job& job);
ExitCode eval(Job& job);
ExitCode predict(Job& job);
ExitCode export_weights(Job& job);
ExitCode bench(Job& job);
ExitCode examine(Job& job);  // `doctor`

const std::map<std::string, void (*)(Job&)>& bench_parts();

// Parts of the above. Those of `inspect` run on rank 0 alone.
void inspect_data(Job& job, const std::filesystem::path& path);
void inspect_model(Job& job, const Graph& graph);
void inspect_plan(Job& job, const Graph& graph);
void bench_step(Job& job);
void bench_allreduce(Job& job);
void bench_loader(Job& job);
void bench_projection(Job& job);

}  // namespace lockstep::commands
