#pragma once

#include <filesystem>

#include "src/app/loaded_model.h"

// Engine files, for the commands.
namespace lockstep {

// These two run on rank 0 alone. The engine gets the precision of the options.
void export_engine(const Job& job, const std::filesystem::path& path, const ModelCard& card,
                   const Graph& graph, Weights weights);
void inspect_engine(const Job& job, const std::filesystem::path& path);

// Makes a loaded engine's precision the default one, and warns of another.
void take_precision(Job& job, const LoadedModel& loaded);
// The same if `out` is an engine. Other formats have no precision to choose.
void take_export_precision(Job& job, const LoadedModel& loaded, const std::filesystem::path& out);

}  // namespace lockstep
