#pragma once

#include <algorithm>
#include <cstdint>

#include "core/system.hpp"

namespace allocscope {

// Nanoseconds of CLOCK_MONOTONIC since construction, never decreasing. Not thread-safe.
//
// Within a burst of events it extrapolates from the cycle counter, at half the cost. It asks the
// real clock again every few tens of microseconds, so error cannot build up.
class Clock {
 public:
  [[nodiscard]] int64_t zero() const { return zero_; }

  int64_t now() {
    const uint64_t passed = cycles() - anchor_cycles_;
    const int64_t time = passed < reach_
                             ? anchor_ns_ + static_cast<int64_t>((passed * rate_) >> kRateBits)
                             : anchor();
    return last_ = std::max(last_, time);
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

  int64_t anchor() {
    const uint64_t before = cycles();
    anchor_ns_ = sys::monotonic_ns() - zero_;
    anchor_cycles_ = cycles();
    // If the thread was interrupted in between, the two readings are not of one moment, and times
    // taken from them would fall into an earlier node's span.
    const bool is_one_moment = anchor_cycles_ - before < kMomentCycles;
    reach_ = 0;
    if (trusted_ && is_one_moment && anchor_ns_ > kCalibrationNs && anchor_cycles_ > zero_cycles_) {
      rate_ = static_cast<uint64_t>(static_cast<double>(anchor_ns_) * (1 << kRateBits) /
                                    static_cast<double>(anchor_cycles_ - zero_cycles_));
      reach_ = kReachCycles;
    }
    return anchor_ns_;
  }

  bool trusted_ = sys::trusts_cycle_counter();
  int64_t zero_ = sys::monotonic_ns();
  uint64_t zero_cycles_ = cycles();
  uint64_t anchor_cycles_ = 0;
  int64_t anchor_ns_ = 0;
  uint64_t rate_ = 0;
  uint64_t reach_ = 0;
  int64_t last_ = 0;
};

}  // namespace allocscope
