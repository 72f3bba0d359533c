#pragma once

#include <optional>

#include "kernels/mpi/watchdog.h"
#include "src/app/back_ends.h"
#include "src/app/options/options.h"
#include "src/runtime/json_object.h"
#include "src/runtime/log.h"

namespace lockstep {

// What every command starts with on every rank.
struct Job {
  // Collective. Rejects ranks that differ in their options or their build.
  Job(CommandBit command, Options given);

  const mpi::Group& world() const { return cluster.world(); }
  bool wants_json() const { return options.is_on("json"); }
  // The command's result, from rank 0 and whatever the log level.
  void print(const std::string& text) const;
  void print(const JsonObject& object) const { print(object.line()); }

  // Collective. Says which device it took.
  BackEnd open_back_end() { return open_back_end(options.text("precision")); }
  BackEnd open_back_end(const std::string& precision);
  int cores() const;  // that this rank may keep busy
  int loader_threads(const DeviceFacts& device) const;
  // Collective. Whether any rank has fewer cores than threads, or shares its GPU.
  bool is_oversubscribed(const DeviceFacts& device) const;
  // Collective. Rejects ranks whose `text` is not rank 0's; `what` is "data", for instance.
  void require_same(const std::string& what, const std::string& text) const;

  Options options;
  mpi::Cluster cluster;
  Log log;

 private:
  std::optional<mpi::Watchdog> watchdog_;
};

}  // namespace lockstep
