// What a thread may do on trust between two stacks that it takes. Each loan lets one block borrow
// the site of its place. When they end, the next block has its stack taken, as a check.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/sampler.hpp"
#include "preload/heap/stack.hpp"

namespace allocscope::heap {

// A sample takes about 0.3 µs, so at this pace sampling costs a thread half a percent.
constexpr int64_t kHotGapNs = 60'000;
constexpr uint64_t kMeanLoanCount = 256;

// What a thread did since it last took a stack.
struct Pace {
  int64_t block_count;  // that it looked at
  int64_t gap_ns;       // between two of them, on average

  [[nodiscard]] bool is_hot() const { return gap_ns < kHotGapNs; }
};

class Loans {
 public:
  [[nodiscard]] bool any() const { return left_ > 0; }
  void use() { --left_; }
  void end() { granted_ -= std::exchange(left_, 0); }
  // How many of the innermost Python frames tell one place from another.
  [[nodiscard]] size_t frame_count() const { return Stack::kMostFrames - frames_left_out_; }

  // False if the thread would then hold notably more in hot blocks than it ever has.
  [[nodiscard]] bool has_room_for(size_t size) const {
    return held_bytes_ + static_cast<int64_t>(size) <= most_held_bytes_;
  }
  void count_block(size_t size) {
    held_bytes_ += static_cast<int64_t>(size);
    largest_replaced_ = largest_kept_;
  }
  void count_change(int64_t bytes) { held_bytes_ += bytes; }
  // True if freeing this hot block cannot lower RSS, and it is then counted.
  bool replaces(size_t size) {
    if (size > largest_replaced_) return false;
    largest_replaced_ = 0;
    held_bytes_ -= static_cast<int64_t>(size);
    return true;
  }
  [[nodiscard]] int64_t untold_bytes() const { return held_bytes_ - told_bytes_; }
  int64_t tell_bytes() { return held_bytes_ - std::exchange(told_bytes_, held_bytes_); }

  // For a block that has no room. Memory that stays must not be put down to a wrong caller, so
  // whole stacks are compared until well after such growth would come again.
  void note_growth(size_t size) {
    end();
    most_held_bytes_ = held_bytes_ + std::max(kLeastGrowth, 4 * static_cast<int64_t>(size));
    const int64_t interval = block_count_ - std::exchange(grew_at_, block_count_);
    careful_until_ = std::max(careful_until_, block_count_ + kFewestCarefulBlocks + (4 * interval));
  }

  // For each block whose stack is taken.
  Pace restart_pace() {
    const int64_t now = sys::monotonic_ns();
    const int64_t count = 1 + std::exchange(granted_, left_) - left_;
    const Pace pace{count, (now - std::exchange(checked_at_ns_, now)) / count};
    block_count_ += count;
    if (!pace.is_hot() || block_count_ < careful_until_) {
      frames_left_out_ = 0;
    } else if (count >= kBlocksToJudge) {
      // Each count of frames has places of its own, so there are only a few counts.
      const uint64_t calls = std::bit_floor(static_cast<uint64_t>(pace.gap_ns / kCallNs));
      frames_left_out_ = Stack::kMostFrames - std::clamp(calls, kFewestFrames, Stack::kMostFrames);
    }
    return pace;
  }

  // After a check of a block of this size. The count is random, so that no loop's period can hide
  // a line from the checks.
  void grant(size_t size, Pace pace, uint64_t random) {
    granted_ = left_ = static_cast<int64_t>(random % (2 * kMeanLoanCount));
    // Taking back pages that malloc has given away causes page faults. So if the loop had none,
    // malloc keeps the pages of blocks as large as these.
    const int64_t faults = sys::thread_faults();
    if (std::exchange(faults_, faults) != faults) {
      largest_kept_ = 0;
    } else if (pace.block_count >= kBlocksToJudge) {
      largest_kept_ = std::clamp<uint64_t>(size, Sampler::kLeastPeakStep, kLargestKept);
    }
  }

 private:
  // In a turn of a loop, no more frames can change than there is time to call. Reading a frame
  // takes a twentieth of a call, so there is also time to compare that many.
  static constexpr int64_t kCallNs = 40;
  static constexpr uint64_t kFewestFrames = 8;
  static constexpr int64_t kBlocksToJudge = 16;
  static constexpr int64_t kLeastGrowth = 256 << 10;
  static constexpr int64_t kFewestCarefulBlocks = 4096;
  static constexpr uint64_t kLargestKept = (32 << 20) - 4096;  // glibc maps each larger block

  int64_t left_ = 0;
  int64_t held_bytes_ = 0;  // in hot blocks that this thread made, less those that it freed
  int64_t most_held_bytes_ = 0;
  uint32_t largest_kept_ = 0;
  uint32_t largest_replaced_ = 0;  // the same after each new block, and 0 after each free
  uint8_t frames_left_out_ = 0;

  int64_t granted_ = 0;
  int64_t told_bytes_ = 0;
  int64_t checked_at_ns_ = 0;
  int64_t faults_ = 0;
  // These three count the blocks that the thread has looked at.
  int64_t block_count_ = 0;
  int64_t grew_at_ = 0;
  int64_t careful_until_ = 0;
};

}  // namespace allocscope::heap
