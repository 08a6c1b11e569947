// The last slot of each 4 KiB page of a recording holds a checksum of the page's other slots.
#pragma once

#include <array>
#include <bit>

#include "core/recording_layout.hpp"

namespace allocscope {

constexpr size_t kPageSlots = 4096 / sizeof(Slot);

// Fletcher's two sums, over each of a slot's four words, which is two vector additions a slot.
// The result gives every word an odd weight, so a change to any one word changes it.
class PageChecksum {
 public:
  using Words = std::array<uint32_t, 4>;

  void add(const Slot& slot) {
    const auto words = std::bit_cast<Words>(slot);
    for (size_t lane = 0; lane < words.size(); ++lane) {
      sums_[lane] += words[lane];
      sums_of_sums_[lane] += sums_[lane];
    }
  }

  // `slot_count` includes this page. With it, a page of zeros or one that was moved is noticed.
  [[nodiscard]] Words result(uint64_t slot_count) const {
    Words words{};
    for (size_t lane = 0; lane < words.size(); ++lane) {
      words[lane] = (2 * sums_of_sums_[lane]) + sums_[lane] + static_cast<uint32_t>(slot_count);
    }
    return words;
  }

 private:
  Words sums_{};
  Words sums_of_sums_{};
};

}  // namespace allocscope
