#include "tests/cuda/emulator/worker.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace lockstep::emulator {
namespace {

Running current;

struct Worker {
  Worker() {
    std::thread([this] { serve(); }).detach();
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      issued.wait(lock, [this] { return !queue.empty(); });
      current = queue.front().first;
      std::function<void()> action = std::move(queue.front().second);
      queue.pop_front();
      lock.unlock();
      names[current.epoch.timeline].push_back(current.name);
      std::exchange(action, nullptr)();
      lock.lock();
      ended.ticks[current.epoch.timeline] = current.epoch.tick;
      if (queue.empty()) drained.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable issued, drained;
  std::deque<std::pair<Running, std::function<void()>>> queue;
  Clock ended;
  std::array<std::vector<const char*>, kTimelines> names;
};

// Never destroyed: like a GPU, it may still be busy when the process ends.
Worker& worker() {
  static auto* const worker = new Worker;
  return *worker;
}

}  // namespace

void run_later(const Running& work, std::function<void()> action) {
  const std::scoped_lock lock(worker().mutex);
  worker().queue.emplace_back(work, std::move(action));
  worker().issued.notify_one();
}

bool has_ended(const Clock& clock) {
  const std::scoped_lock lock(worker().mutex);
  return worker().ended.covers(clock);
}

void wait_until_ended(const Clock& clock) {
  std::unique_lock lock(worker().mutex);
  worker().drained.wait(lock, [&] { return worker().ended.covers(clock); });
}

const Running& running() { return current; }

const char* name_of(Epoch epoch) { return worker().names[epoch.timeline][epoch.tick - 1]; }

}  // namespace lockstep::emulator
