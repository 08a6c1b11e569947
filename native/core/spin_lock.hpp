#pragma once

#include <atomic>

#include "core/system.hpp"

namespace allocscope {

// For sections of a few nanoseconds: one atomic operation, where a mutex takes two.
class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }
  [[nodiscard]] bool is_held() const { return held_.load(std::memory_order_relaxed); }

  // Backing off leaves the holder its cache lines for a run of events, which is faster for all
  // than passing them to and fro. A holder that stays long is mapping a chunk or was preempted.
  static void back_off(unsigned round) {
    if (round >= 6) return sys::sleep_ns(20'000);
    for (unsigned turn = 0; turn < (32U << round); ++turn) relax();
  }

 private:
  [[gnu::noinline]] void wait() {
    for (unsigned round = 0; is_held() || held_.exchange(true, std::memory_order_acquire);) {
      back_off(round++);
    }
  }

  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    std::atomic_signal_fence(std::memory_order_seq_cst);
#endif
  }

  std::atomic<bool> held_{false};
};

}  // namespace allocscope
