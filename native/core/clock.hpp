#pragma once

#include <algorithm>
#include <cstdint>

#include "core/system.hpp"

namespace allocscope {

// Nanoseconds of CLOCK_MONOTONIC for one thread. Each reading is later than the one before.
//
// Within a burst of events it extrapolates from the cycle counter, at half the cost. It asks the
// real clock again every few tens of microseconds, so error cannot build up.
class Clock {
 public:
  // Reads a file the first time, so call it before an event needs a clock.
  static void prepare() { origin(); }

  int64_t now(int64_t earliest = 0) {
    const uint64_t passed = cycles() - anchor_cycles_;
    const int64_t time = passed < reach_
                             ? anchor_ns_ + static_cast<int64_t>((passed * rate_) >> kRateBits)
                             : anchor();
    return last_ = std::max({last_ + 1, earliest, time});
  }

  // The processor's counter, or 0 where it is not read.
  static uint64_t cycles() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

 private:
  static constexpr int kRateBits = 24;
  static constexpr uint64_t kReachCycles = 1 << 17;
  static constexpr uint64_t kMomentCycles = 1000;
  static constexpr int64_t kCalibrationNs = 5'000'000;

  struct Origin {
    bool is_trusted;
    int64_t ns;
    uint64_t cycles;
  };

  static const Origin& origin() {
    static const Origin first{sys::trusts_cycle_counter(), sys::monotonic_ns(), cycles()};
    return first;
  }

  [[gnu::noinline]] int64_t anchor() {
    const Origin& zero = origin();
    const uint64_t before = cycles();
    anchor_ns_ = sys::monotonic_ns();
    anchor_cycles_ = cycles();
    // If the thread was interrupted in between, the two readings are not of one moment, and times
    // taken from them would fall into an earlier node's span.
    const bool is_one_moment = anchor_cycles_ - before < kMomentCycles;
    reach_ = 0;
    if (zero.is_trusted && is_one_moment && anchor_ns_ - zero.ns > kCalibrationNs &&
        anchor_cycles_ > zero.cycles) {
      rate_ = static_cast<uint64_t>(static_cast<double>(anchor_ns_ - zero.ns) * (1 << kRateBits) /
                                    static_cast<double>(anchor_cycles_ - zero.cycles));
      reach_ = kReachCycles;
    }
    return anchor_ns_;
  }

  uint64_t anchor_cycles_ = 0;
  int64_t anchor_ns_ = 0;
  uint64_t rate_ = 0;
  uint64_t reach_ = 0;
  int64_t last_ = 0;
};

}  // namespace allocscope
