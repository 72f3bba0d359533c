#pragma once

#include "src/model/loaded_model.h"
#include "src/support/job.h"

// Tensors that another program has saved, and the config that may lie beside them.
namespace lockstep {

// The weights in a folder as a model hub publishes it; any other path stays as it is.
std::string weights_in_hub_folder(const std::string& path);

// Collective. Makes the card from --model, the tensors and the config.
void describe_foreign_weights(Job& job, const std::string& model, LoadedModel& loaded);

}  // namespace lockstep
