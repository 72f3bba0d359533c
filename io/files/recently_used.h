#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace lockstep::io {

// Keeps a value for each of the owners that asked last. A value in use outlives its eviction.
template <class Value>
class RecentlyUsed {
 public:
  explicit RecentlyUsed(std::size_t capacity) : capacity_(capacity) {}

  template <class Make>
  std::shared_ptr<Value> get(const void* owner, Make make) {
    std::unique_lock lock(mutex_);
    if (const auto found = places_.find(owner); found != places_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return found->second->second;
    }
    lock.unlock();  // opening a file on a network takes long
    std::shared_ptr<Value> value = make();
    lock.lock();
    if (places_.contains(owner)) return value;
    places_[owner] = entries_.emplace(entries_.begin(), owner, value);
    if (entries_.size() > capacity_) erase(entries_.back().first);
    return value;
  }

  void forget(const void* owner) {
    const std::lock_guard lock(mutex_);
    erase(owner);
  }

 private:
  using Entries = std::list<std::pair<const void*, std::shared_ptr<Value>>>;

  void erase(const void* owner) {
    if (const auto place = places_.extract(owner)) entries_.erase(place.mapped());
  }

  std::size_t capacity_;
  std::mutex mutex_;
  Entries entries_;
  std::unordered_map<const void*, typename Entries::iterator> places_;
};

}  // namespace lockstep::io
