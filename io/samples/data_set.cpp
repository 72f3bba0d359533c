#include "io/samples/data_set.h"

namespace lockstep::io {

SplitPtr DataSet::find(const std::string& name) const {
  for (const SplitPtr& split : splits) {
    if (split->info().name == name) return split;
  }
  return nullptr;
}

}  // namespace lockstep::io
