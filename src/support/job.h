#pragma once

#include <optional>

#include "kernels/mpi/watchdog.h"
#include "src/support/json_object.h"
#include "src/support/log.h"

namespace lockstep {

// The ranks that run a command, and their way to the user.
struct Job {
  struct Setting {
    int ranks_per_node = 0;  // 0: by their hosts
    double stall_timeout = 0;
    bool watches_for_stalls = true;
    LogLevel log_level = LogLevel::info;
    bool wants_json = false;
  };

  explicit Job(const Setting& setting);  // collective

  const mpi::Group& world() const { return cluster.world(); }
  bool wants_json() const { return wants_json_; }
  // The command's result, from rank 0 and whatever the log level.
  void print(const std::string& text) const;
  void print(const JsonObject& object) const { print(object.line()); }

  // Collective. Rejects ranks whose `text` is not rank 0's; `what` is "data", for instance.
  void require_same(const std::string& what, const std::string& text) const;

  mpi::Cluster cluster;
  Log log;

 private:
  bool wants_json_;
  std::optional<mpi::Watchdog> watchdog_;
};

}  // namespace lockstep
