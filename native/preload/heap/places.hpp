// What the sampler has learnt of the places in the code that allocate. Taking a stack is most of a
// sample's cost, and a hot place is spared it in one of two ways.
//
// Under Python, whose frames tell one stack from another cheaply, a place whose samples keep having
// the same site lends that site to its further blocks. Any other place that frees its blocks as
// fast as it makes them is thinned: only one of several samples is tracked, and stands for all.
#pragma once

#include <array>
#include <atomic>

#include "preload/heap/tracker.hpp"

namespace allocscope::heap {

// Threads may race for a place. Whatever they leave in it, each block is weighted by the chance
// that it really had.
class alignas(32) Place {
 public:
  // Null if it has no slot yet.
  static Place* find(uint64_t identity) {
    for (size_t step = 0; step < kSlotsPerPlace; ++step) {
      Place& place = all_[home_of(identity) ^ step];
      if (place.key_.load(kRelaxed) == identity) [[likely]] {
        return &place;
      }
    }
    return nullptr;
  }
  // The same for a loop, which visits its places in the same order each time. So the next one can
  // be fetched into the cache early. `last` is the index of the thread's last place.
  [[gnu::always_inline]] static Place* follow(uint16_t& last, uint64_t identity) {
    uint16_t index = all_[last].successor_.load(kRelaxed);
    if (all_[index].key_.load(kRelaxed) != identity) [[unlikely]] {
      const Place* place = find(identity);
      if (place == nullptr) return nullptr;
      index = static_cast<uint16_t>(place - all_.data());
      all_[last].successor_.store(index, kRelaxed);
    }
    last = index;
    __builtin_prefetch(&all_[all_[index].successor_.load(kRelaxed)]);
    return &all_[index];
  }
  // Null if the slots that it may have are all other hot places'.
  static Place* claim(uint64_t identity, uint64_t random);

  // The number of the site that it lends, or 0.
  [[nodiscard]] uint32_t lent_number() const { return lent_number_.load(kRelaxed); }
  [[nodiscard]] Site* lent_site() const {
    return lent_number() == 0 ? nullptr : site_.load(std::memory_order_acquire);
  }
  // Whether stacks that its identity does not tell apart take turns here, and hold much memory.
  [[nodiscard]] bool is_ambiguous() const { return is_ambiguous_.load(kRelaxed); }
  // One of so many samples is tracked. A place that lends needs that only for its smallest blocks,
  // and only while its site has no sample, so that a site which grows is soon measured in full.
  [[nodiscard]] uint8_t thinning(bool is_small) const {
    const Site* site = lent_site();
    if (site == nullptr) return thinning_.load(kRelaxed);
    return is_small && site->block_count.load(kRelaxed) == 0 ? kThinningOfEmptySite : 1;
  }

  // These two learn from a sample whose stack was taken. Its site is null if it is an owner's.
  void adapt_lending(Site* site, size_t size, Pace pace);
  void adapt_thinning(const Site& site, size_t size, Pace pace);

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr int kIndexBits = 11;
  static constexpr size_t kSlotsPerPlace = 4;
  static constexpr uint8_t kThinningOfEmptySite = 8;

  static size_t home_of(uint64_t identity) {
    return (identity * 0x9e3779b97f4a7c15U) >> (64 - kIndexBits);
  }
  [[nodiscard]] int heat() const;
  void stop_lending();

  [[gnu::visibility("hidden")]] static std::array<Place, size_t{1} << kIndexBits> all_;

  std::atomic<uint64_t> key_;
  std::atomic<Site*> site_;  // of its last sample
  std::atomic<uint32_t> lent_number_;
  std::atomic<int32_t> block_count_;       // of its site, when the row of quick samples began
  std::atomic<uint16_t> successor_;        // the index of the place that came next, last time
  std::atomic<uint16_t> unsettled_count_;  // how many more blocks its site must stay the same for
  std::atomic<uint8_t> agreeing_count_;    // of quick samples in a row that had the same site
  std::atomic<uint8_t> quick_count_;       // of samples in a row that came soon after another
  std::atomic<uint8_t> thinning_;
  std::atomic<bool> is_ambiguous_;
};

}  // namespace allocscope::heap
