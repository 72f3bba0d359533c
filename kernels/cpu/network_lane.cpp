#include "kernels/cpu/network_lane.h"

#include "kernels/cpu/team.h"
#include "kernels/mpi/waiting.h"

namespace lockstep::cpu {

NetworkLane::NetworkLane() : thread_([this] { serve(); }) {}

NetworkLane::~NetworkLane() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    if (std::uncaught_exceptions() > 0 && completed_ < submitted_) mpi::abandon_waits();
  }
  work_arrived_.notify_one();
  thread_.join();
}

void NetworkLane::submit(std::shared_ptr<const Task> task, std::byte* workspace) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back({std::move(task), workspace});
    ++submitted_;
  }
  work_arrived_.notify_one();
}

Index NetworkLane::submitted() const {
  const std::lock_guard lock(mutex_);
  return submitted_;
}

void NetworkLane::wait_for(Index tasks) {
  std::unique_lock lock(mutex_);
  if (completed_ < tasks) {
    const mpi::Idle idle;
    work_done_.wait(lock, [&] { return completed_ >= tasks; });
  }
  if (failure_) std::rethrow_exception(failure_);
}

void NetworkLane::keep_while_busy(std::shared_ptr<std::byte> memory) {
  const std::lock_guard lock(mutex_);
  if (completed_ < submitted_) kept_.push_back(std::move(memory));
}

void NetworkLane::serve() {
  mpi::share_core_with_compute();
  const Team alone(1);
  std::vector<Job> batch;  // swapped with the queue, so that both keep their capacity
  while (true) {
    {
      std::unique_lock lock(mutex_);
      work_arrived_.wait(lock, [&] { return closing_ || !queue_.empty(); });
      if (queue_.empty()) return;
      batch.swap(queue_);
    }
    for (Job& job : batch) run(std::move(job));
    batch.clear();
  }
}

void NetworkLane::run(Job job) {
  std::exception_ptr failure = failure_;  // only this thread writes it
  try {
    if (!failure) job.task->run(job.workspace);
  } catch (...) {
    failure = std::current_exception();
  }
  job.task.reset();  // may release memory, which takes the lock
  {
    const std::lock_guard lock(mutex_);
    failure_ = failure;
    if (++completed_ == submitted_) kept_.clear();
  }
  work_done_.notify_one();
}

}  // namespace lockstep::cpu
