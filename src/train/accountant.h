#pragma once

#include "src/support/json_object.h"
#include "src/train/loop.h"

namespace lockstep {

// Where a step's seconds go: means over ranks and steps. All but `hidden` add up to `total`.
//
// No clocks are compared between ranks. In each step the rank that comes last waits least, and
// only for the network: that is the exposed communication. What the others wait beyond it, they
// wait for that rank.
struct StepAccount {
  double total = 0;
  double compute = 0;
  double exposed = 0;
  double hidden = 0;  // communication behind the computation
  double data = 0;
  double slowest = 0;
  double other = 0;      // the host's work between steps
  int slowest_rank = 0;  // the one that waited least over the run
  std::string slowest_host;

  std::string text() const;
  JsonObject json() const;
};

// For all ranks. They compare their waits once in many steps.
class Accountant : public Hook {
 public:
  explicit Accountant(const mpi::Cluster& cluster) : cluster_(cluster) {}

  void on_step(const StepMetrics& metrics) override;
  void on_end(Loop& /*loop*/) override { close(); }
  void close();

  // For the `on_end` of later hooks. There is none if no step was taken.
  const std::optional<StepAccount>& account() const { return account_; }

 private:
  void settle();

  const mpi::Cluster& cluster_;
  struct Sums {
    std::vector<Index> unsettled;  // nanoseconds: each step's wait, and its network time
    Index steps = 0;
    double total = 0, work = 0, wait = 0, data = 0, exposed = 0, hidden = 0;
  } sums_;
  std::optional<StepAccount> account_;
};

}  // namespace lockstep
