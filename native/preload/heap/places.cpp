#include "preload/heap/places.hpp"

#include <algorithm>

namespace allocscope::heap {
namespace {

constexpr int64_t kCoolGapNs = 10 * kHotGapNs;
constexpr uint8_t kSamplesToJudge = 16;
// These bound what one sample can stand for, and so the error of an estimate.
constexpr int kMostThinning = 16;
constexpr int64_t kMostBytesOfThinnedSite = 4 << 20;
constexpr int64_t kMostLargeBlocksOfThinnedSite = 2;
// When a place's stack changes, its blocks have the old one until the next is taken. That is a
// small share of them only if the stack then stays the same for this many.
constexpr uint16_t kBlocksToSettle = 16 * kMeanLoanCount;

constexpr int64_t kMostHotBytesOfThinnedSite = 1 << 20;

bool holds_much(const Site& site, size_t size, int thinning) {
  const int64_t count = site.block_count.load(std::memory_order_relaxed);
  const auto bytes = static_cast<int64_t>(size);
  if (site.hot_bytes >
      std::max(kMostHotBytesOfThinnedSite, kMostLargeBlocksOfThinnedSite * bytes)) {
    return true;
  }
  return size >= kLargeBlock ? count > kMostLargeBlocksOfThinnedSite
                             : count * std::max<int64_t>(bytes, kMeanSampleGap) * thinning >
                                   kMostBytesOfThinnedSite;
}

}  // namespace

constinit std::array<Place, size_t{1} << Place::kIndexBits> Place::all_{};

// 0 for a slot that was never used, 1 for a cold place and 2 for a hot one.
int Place::heat() const { return lent_number() != 0 ? 2 : std::min<int>(thinning_, 2); }

// Hot places are not given up at once. Of cold ones any may go, or two new places would keep each
// other cold.
Place* Place::claim(uint64_t identity, uint64_t random) {
  Place* coldest = &all_[home_of(identity)];
  const size_t first = coldest->heat() == 0 ? 0 : random % kSlotsPerPlace;
  for (size_t step = 0; step < kSlotsPerPlace; ++step) {
    Place& place = all_[home_of(identity) ^ first ^ step];
    if (step == 0 || place.heat() < coldest->heat()) coldest = &place;
  }
  if (coldest->heat() > 1 && (random >> 32) % 256 != 0) return nullptr;
  coldest->stop_lending();
  coldest->site_.store(nullptr, kRelaxed);
  coldest->unsettled_count_.store(0, kRelaxed);
  coldest->is_ambiguous_.store(false, kRelaxed);
  coldest->thinning_.store(1, kRelaxed);
  coldest->quick_count_.store(0, kRelaxed);
  coldest->key_.store(identity, kRelaxed);
  return coldest;
}

void Place::stop_lending() {
  lent_number_.store(0, kRelaxed);
  agreeing_count_.store(0, kRelaxed);
}

void Place::adapt_lending(Site* site, size_t size, Pace pace) {
  const Site* earlier = site_.exchange(site);
  // Weights are named by their sizes, so each needs a site of its own.
  if (site == nullptr || earlier == nullptr || *site->model != '\0') return stop_lending();
  const int thinning = thinning_.load(kRelaxed);
  const int64_t unsettled_count = unsettled_count_.load(kRelaxed);
  int agreeing_count = 0;
  if (site == earlier) {
    agreeing_count = std::min<int>(agreeing_count_.load(kRelaxed) + 1, kSamplesToJudge);
    unsettled_count_.store(std::max<int64_t>(unsettled_count - pace.block_count, 0), kRelaxed);
  } else {
    const bool matters = holds_much(*site, size, thinning) || holds_much(*earlier, size, thinning);
    if (unsettled_count > 0 && matters) is_ambiguous_.store(true, kRelaxed);
    unsettled_count_.store(kBlocksToSettle, kRelaxed);
  }
  if (is_ambiguous() || !pace.is_hot()) return stop_lending();
  agreeing_count_.store(agreeing_count, kRelaxed);
  // While its sites hold little, it does no harm to take one of them for another.
  const bool lends = agreeing_count == kSamplesToJudge || thinning == kMostThinning;
  lent_number_.store(lends ? site->number : 0, kRelaxed);
}

void Place::adapt_thinning(const Site& site, size_t size, Pace pace) {
  const int64_t block_count = site.block_count.load(kRelaxed);
  int thinning = thinning_.load(kRelaxed);
  uint8_t quick_count = quick_count_.load(kRelaxed);
  if (quick_count == 0) block_count_.store(static_cast<int32_t>(block_count), kRelaxed);
  if (holds_much(site, size, thinning)) {
    thinning = 1;
    quick_count = 0;
  } else if (pace.gap_ns > kCoolGapNs) {
    thinning = std::max(1, thinning / 2);
    quick_count = 0;
  } else if (pace.is_hot() && ++quick_count >= kSamplesToJudge) {
    const bool frees_most = block_count - block_count_.load(kRelaxed) <= quick_count / 4;
    if (frees_most) thinning = std::min(2 * thinning, kMostThinning);
    quick_count = 0;
  }
  thinning_.store(thinning, kRelaxed);
  quick_count_.store(quick_count, kRelaxed);
}

}  // namespace allocscope::heap
