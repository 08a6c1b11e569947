// Finding a block's place in the code is most of what a hot loop pays. So a thread whose medium
// blocks have long all come from thinned places does a part of their thinning before it looks.
//
// Of each four such blocks, one is looked at. Each group has a draw of its own, so that no loop's
// period can hide a line.
#pragma once

#include <cstdint>

namespace allocscope::heap {

class EarlyThinning {
 public:
  static constexpr uint8_t kGroup = 4;

  bool skips_block() {
    if (blocks_to_skip_ == 0) return false;
    --blocks_to_skip_;
    return true;
  }
  // How many blocks the one that was not skipped stands for.
  [[nodiscard]] uint16_t factor() const { return is_on_ ? kGroup : 1; }

  // A block of a cold place should stand for no other. Each time one had to, the wait doubles.
  void plan(bool is_place_thinned, uint64_t random) {
    const int rest_of_group = is_on_ ? kGroup - 1 - chosen_ : 0;
    if (!is_place_thinned && is_on_ && doublings_ < kMostDoublings) ++doublings_;
    thinned_in_a_row_ = is_place_thinned ? thinned_in_a_row_ + 1 : 0;
    is_on_ = thinned_in_a_row_ >= (kFirstWait << doublings_);
    chosen_ = random % kGroup;
    blocks_to_skip_ = static_cast<uint8_t>(rest_of_group + (is_on_ ? chosen_ : 0));
  }

 private:
  static constexpr uint64_t kFirstWait = 1024;
  static constexpr uint8_t kMostDoublings = 48;

  uint64_t thinned_in_a_row_ = 0;
  uint8_t blocks_to_skip_ = 0;
  uint8_t chosen_ = 0;
  uint8_t doublings_ = 0;
  bool is_on_ = false;
};

}  // namespace allocscope::heap
