#include "core/fork_safe_mutex.hpp"

#include <set>

#include "core/journal.hpp"

namespace allocscope {
namespace {

struct MutexRegistry {
  std::mutex guard;
  std::set<std::mutex*> mutexes;
};

MutexRegistry& mutex_registry() {
  static MutexRegistry* const registry = [] {
    // The handlers that were registered last run first before a fork.
    Journal::instance();
    const auto unlock_all = [] {
      for (std::mutex* mutex : mutex_registry().mutexes) mutex->unlock();
      mutex_registry().guard.unlock();
    };
    const auto lock_all = [] {
      mutex_registry().guard.lock();
      for (std::mutex* mutex : mutex_registry().mutexes) mutex->lock();
    };
    sys::on_fork(lock_all, unlock_all, unlock_all);
    return new MutexRegistry;
  }();
  return *registry;
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard guard(mutex_registry().guard);
  mutex_registry().mutexes.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard guard(mutex_registry().guard);
  mutex_registry().mutexes.erase(this);
}

}  // namespace allocscope
