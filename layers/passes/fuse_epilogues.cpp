#include "layers/passes/fuse_epilogues.h"

#include <algorithm>

#include "layers/graph/layer.h"

namespace lockstep {
namespace {

bool is_only_epilogue(const Node& node) {
  return node.layer->takes_epilogue() && node.parameters.empty() &&
         node.epilogue.add != node.epilogue.relu;
}

// An epilogue adds once, and before its ReLU.
bool can_absorb(const Node& host, const Epilogue& next) {
  return host.layer->takes_epilogue() && !host.epilogue.relu && !(host.epilogue.add && next.add);
}

Node absorb(Node host, const Node& next) {
  for (const Value& input : next.inputs) {
    if (input.id != host.output.id) host.inputs.push_back(input);
  }
  host.epilogue = {host.epilogue.add || next.epilogue.add, next.epilogue.relu};
  host.output = next.output;
  return host;
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  const std::vector<int> readers = graph.reader_counts();
  std::vector<Node> fused;
  for (Node& node : graph.nodes) {
    const auto hosts_node = [&](const Node& host) {
      return readers[host.output.id] == 1 && can_absorb(host, node.epilogue) &&
             std::ranges::count(node.inputs, host.output.id, &Value::id) == 1;
    };
    const auto host = is_only_epilogue(node)
                          ? std::find_if(fused.rbegin(), fused.rend(), hosts_node)
                          : fused.rend();
    if (host != fused.rend()) {
      // The host moves to the later place, where the other addend is ready too.
      node = absorb(*host, node);
      fused.erase(std::next(host).base());
    }
    fused.push_back(std::move(node));
  }
  graph.nodes = std::move(fused);
}

}  // namespace lockstep
