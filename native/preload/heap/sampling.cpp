#include "preload/heap/sampling.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <utility>

#include "preload/heap/tracker.hpp"

namespace allocscope::heap {
namespace {

using preload::HeapMode;

constexpr auto kRelaxed = std::memory_order_relaxed;

// A sample takes about 0.3 µs, so at this pace sampling costs a thread half a percent.
constexpr int64_t kHotGapNs = 60'000;
constexpr int64_t kCoolGapNs = 10 * kHotGapNs;
constexpr uint16_t kQuickSamplesToThin = 16;
// These bound what one sample can stand for, and so the error of an estimate.
constexpr uint16_t kMostThinning = 16;
constexpr uint64_t kLargestThinned = 1 << 20;
constexpr int64_t kMostBytesOfThinnedSite = 4 << 20;
// A large block that borrows its site stands for no other, so few need a stack of their own.
constexpr uint16_t kMostBorrowing = 256;
// A loop as quick as this leaves no time for a system call, so malloc keeps its blocks' pages.
constexpr int64_t kQuickestTurnNs = 1000;
constexpr int64_t kTurnsToJudge = 16;
constexpr size_t kLargestKept = 32 << 20;  // glibc maps each larger block by itself
constexpr uint64_t kSamplesPerStack = 32;
constexpr int64_t kMostBlocksOfLendingSite = 2;
constexpr size_t kFramesOfLargePlace = 8;
constexpr size_t kFramesOfLender = 16;

// A place in the code that allocates. While its thread is sampled thousands of times a second, and
// the place frees its blocks as fast as it makes them, only one in `thinning` gets a stack.
//
// Threads may race for a place. Whatever they leave in it, each block is weighted by the chance
// that it really had.
struct alignas(32) Place {
  std::atomic<uint32_t> key;
  std::atomic<uint16_t> thinning;
  std::atomic<uint16_t> quick_count;  // of samples in a row that came soon after another
  std::atomic<int64_t> block_count;   // of its site, when that row began
  std::atomic<Site*> site;
  std::atomic<uint16_t> successor;  // the index of the place that was visited next, last time
  std::atomic<uint16_t> loans;      // how many more large blocks may borrow its site
  std::atomic<bool> keeps_pages;    // whether its large blocks stay in RSS when they are freed
};

constinit std::array<Place, 2048> places{};
constexpr size_t kSlotsPerPlace = 4;
// For those that find no slot. It is never thinned.
constinit Place other_places{};

// The quantiles of the exponential distribution. Between them it is taken to be linear, which costs
// a fifth of a logarithm.
constexpr auto kGapQuantiles = [] {
  std::array<uint32_t, 256> quantiles{};
  double gap = 0;
  for (size_t at = 1; at < quantiles.size(); ++at) {
    const double x = 1.0 / static_cast<double>((2 * (quantiles.size() - at)) + 1);
    const double y = x * x;
    gap += 2 * x * (1 + (y * (1.0 / 3 + y * (1.0 / 5 + y / 7))));  // ln((1 + x) / (1 - x))
    quantiles[at] = static_cast<uint32_t>(gap * kMeanSampleGap);
  }
  return quantiles;
}();

[[gnu::noinline]] uint64_t first_random() {
  return mix(to_address(&this_thread), static_cast<uint64_t>(sys::monotonic_ns()));
}

[[gnu::always_inline]] inline uint64_t next_random() {
  const uint64_t last = this_thread.random;
  const uint64_t state = this_thread.random =
      last == 0 ? first_random() : last + 0xa0761d6478bd642fU;
  return mix(state, (state >> 29) ^ 0xe7037ed1a0b428dbU);
}

int64_t draw_gap() {
  // The distribution has no memory, so its tail is another draw.
  for (uint64_t gap = 1;; gap += kGapQuantiles.back()) {
    const uint64_t random = next_random();
    if (const size_t at = random >> 56; at + 1 < kGapQuantiles.size()) [[likely]] {
      const uint64_t width = kGapQuantiles[at + 1] - kGapQuantiles[at];
      return static_cast<int64_t>(gap + kGapQuantiles[at] + ((width * (random & 0xffffff)) >> 24));
    }
  }
}

// For a small block that `is_chosen`.
bool covers_sample_point(size_t size) {
  int64_t gap = this_thread.bytes_to_sample;
  if (gap == 0) gap = draw_gap();
  gap -= static_cast<int64_t>(size);
  this_thread.bytes_to_sample = gap > 0 ? gap : draw_gap();
  return gap <= 0;
}

// The chance of a block of this size before any thinning.
float chance_of(size_t size) {
  const float gaps = static_cast<float>(size) / kMeanSampleGap;
  return size >= kMediumBlock ? std::min(gaps, 1.0F) : -std::expm1(-gaps);
}

int64_t time_since_last_sample(Place& place, size_t size) {
  const int64_t now = sys::monotonic_ns();
  const int64_t gap_ns = now - std::exchange(this_thread.sampled_at_ns, now);
  const int64_t turns = std::exchange(this_thread.loan_count, 0);
  if (turns >= kTurnsToJudge && gap_ns < turns * kQuickestTurnNs && size < kLargestKept) {
    place.keeps_pages.store(true, kRelaxed);
  }
  return gap_ns;
}

void adapt(Place& place, Site& site, size_t size, uint16_t most_thinning) {
  const int64_t block_count = site.block_count.load(kRelaxed);
  uint16_t thinning = place.thinning.load(kRelaxed);
  uint16_t quick_count = place.quick_count.load(kRelaxed);
  const auto each = static_cast<int64_t>(std::max(size, kMeanSampleGap)) * thinning;
  const bool holds_much = size >= kLargeBlock ? block_count > kMostBlocksOfLendingSite
                                              : block_count * each > kMostBytesOfThinnedSite;
  if (quick_count == 0) place.block_count.store(block_count, kRelaxed);
  if (holds_much) {
    thinning = 1;
    quick_count = 0;
  } else if (const int64_t gap_ns = time_since_last_sample(place, size); gap_ns > kCoolGapNs) {
    thinning = std::max(1, thinning / 2);
    quick_count = 0;
  } else if (gap_ns < kHotGapNs && ++quick_count >= kQuickSamplesToThin) {
    const bool frees_most = block_count - place.block_count.load(kRelaxed) <= quick_count / 4;
    if (frees_most) thinning = std::min<uint16_t>(2 * thinning, most_thinning);
    quick_count = 0;
  }
  place.thinning.store(thinning, kRelaxed);
  place.quick_count.store(quick_count, kRelaxed);
  place.site.store(&site, std::memory_order_release);
}

// Unwinding is most of a sample's cost. In a hot Python loop, a sample mostly borrows the site of
// an earlier one that had the same innermost Python frames and as deep a native stack.
Site* lender_at(const Place& place, uint64_t stack_key) {
  Site* site = place.site.load(std::memory_order_acquire);
  const bool may_lend = site != nullptr && site->stack_key.load(kRelaxed) == stack_key &&
                        site->block_count.load(kRelaxed) <= kMostBlocksOfLendingSite;
  return may_lend && next_random() % kSamplesPerStack != 0 ? site : nullptr;
}

[[gnu::noinline]] void track(Tracker& tracker, void* block, size_t size, Caller caller,
                             Place& place, uint16_t stands_for, uint16_t most_thinning) {
  const Inside inside;
  const int program_errno = errno;
  const PythonFrames::Position position = tracker.python().position();
  const bool may_borrow = stands_for == kMostThinning && position.frame != nullptr;
  const uint64_t stack_key =
      may_borrow
          ? mix(to_address(caller.slot), tracker.python().instructions(position, kFramesOfLender))
          : 0;
  if (Site* site =
          tracker.add(block, size, static_cast<float>(stands_for) / chance_of(size), caller,
                      position, may_borrow ? lender_at(place, stack_key) : nullptr)) {
    if (may_borrow) site->stack_key.store(stack_key, kRelaxed);
    if (&place != &other_places) adapt(place, *site, size, most_thinning);
  }
  tracker.take_census_if_due(caller);
  errno = program_errno;
}

// Null if the slots that it may have are all other hot places'. Those are not given up at once, and
// of cold ones any may go, or two new places would keep each other cold.
[[gnu::noinline]] Place* find_or_claim_place(size_t home, uint32_t key) {
  for (size_t step = 0; step < kSlotsPerPlace; ++step) {
    if (places[home ^ step].key.load(kRelaxed) == key) return &places[home ^ step];
  }
  const size_t first = next_random() % kSlotsPerPlace;
  Place* coldest = &places[home ^ first];
  for (size_t step = 1; step < kSlotsPerPlace; ++step) {
    Place& place = places[home ^ first ^ step];
    if (place.thinning.load(kRelaxed) < coldest->thinning.load(kRelaxed)) coldest = &place;
  }
  if (const uint16_t thinning = coldest->thinning.load(kRelaxed); thinning > 1) {
    if (next_random() % 64 == 0) coldest->thinning.store(thinning / 2, kRelaxed);
    return nullptr;
  }
  coldest->key.store(key, kRelaxed);
  coldest->thinning.store(1, kRelaxed);
  coldest->quick_count.store(0, kRelaxed);
  coldest->loans.store(0, kRelaxed);
  coldest->keeps_pages.store(false, kRelaxed);
  return coldest;
}

uint32_t key_of(uint64_t identity) { return static_cast<uint32_t>(identity + (identity >> 32)); }

// A loop visits its places in the same order each time, so it need not wait for the hash.
Place& expected_place() { return places[this_thread.next_place]; }

Place& visit(uint16_t index) {
  this_thread.last_place = index;
  this_thread.next_place = places[index].successor.load(kRelaxed);
  __builtin_prefetch(&expected_place());
  return places[index];
}

[[gnu::always_inline]] inline Place& place_of(uint64_t identity) {
  uint16_t index = this_thread.next_place;
  if (places[index].key.load(kRelaxed) != key_of(identity)) [[unlikely]] {
    const Place* place = find_or_claim_place(mix(0, identity) % places.size(), key_of(identity));
    if (place == nullptr) return other_places;
    index = static_cast<uint16_t>(place - places.data());
    places[this_thread.last_place].successor.store(index, kRelaxed);
  }
  return visit(index);
}

uint64_t native_place(Caller caller, size_t size) {
  return ((to_address(caller.address) << 6) + std::bit_width(size)) * 0x9e3779b97f4a7c15U;
}

[[gnu::noinline]] void* sample(Tracker& tracker, void* block, size_t size, Caller caller) {
  const PythonFrames& python = tracker.python();
  Place& place = place_of(native_place(caller, size) + python.instructions(python.position(), 1));
  const uint64_t random = next_random();
  const uint16_t of_place = size < kLargestThinned ? place.thinning.load(kRelaxed) : 1;
  uint16_t early = 1;
  if (size >= kMediumBlock && size < kLargeBlock) {
    early = this_thread.early.factor();
    this_thread.early.plan(of_place >= EarlyThinning::kGroup, random >> 32);
  }
  const uint16_t thinning = std::max(of_place, early);
  const uint64_t draw = random & ((thinning * kMeanSampleGap) - 1);
  if (draw < early * (size < kMediumBlock ? kMeanSampleGap : std::min(size, kMeanSampleGap))) {
    track(tracker, block, size, caller, place, thinning, kMostThinning);
  }
  return block;
}

// Python's frames tell one stack from another at little cost, so a large block can borrow the site
// of the one before it. A native stack would have to be unwound.
[[gnu::always_inline]] inline uint64_t large_place(const PythonFrames& python,
                                                   const PythonFrames::Position& position,
                                                   Caller caller, size_t size) {
  return native_place(caller, size) + (to_address(caller.slot) * 0x2545f491) +
         python.instructions(position, kFramesOfLargePlace);
}

bool lend(Place& place, BriefBlock* slot, size_t size, bool has_moved) {
  const uint16_t loans = place.loans.load(kRelaxed);
  if (slot == nullptr || loans == 0) return false;
  place.loans.store(loans - 1, kRelaxed);
  ++this_thread.loan_count;
  const bool may_leave_rss = has_moved || !place.keeps_pages.load(kRelaxed);
  slot->fill(size, place.site.load(std::memory_order_acquire), may_leave_rss);
  return true;
}

void* sample_large(Tracker& tracker, void* block, size_t size, Caller caller) {
  const PythonFrames::Position position = tracker.python().position();
  if (position.frame == nullptr) return sample(tracker, block, size, caller);
  Place& place = place_of(large_place(tracker.python(), position, caller, size));
  if (place.loans.load(kRelaxed) != 0) {
    BriefBlock* unmoved = tracker.brief().recycled(to_address(block));
    BriefBlock* slot = unmoved != nullptr ? unmoved : tracker.move_brief(to_address(block));
    if (lend(place, slot, size, unmoved == nullptr)) return block;
  }
  track(tracker, block, size, caller, place, 1, kMostBorrowing);
  const uint16_t thinning = place.thinning.load(kRelaxed);
  place.loans.store(thinning <= 1 ? 0 : next_random() % (2 * uint64_t{thinning}), kRelaxed);
  return block;
}

// What `sample_large` does when a hot loop goes on as before, in few enough instructions to inline.
[[gnu::always_inline]] inline bool repeats_loan(void* block, size_t size, Caller caller) {
  Place& place = expected_place();
  if (place.loans.load(kRelaxed) == 0 || this_thread.is_inside) return false;
  Tracker& tracker = Tracker::made();
  if (tracker.heap_mode() != HeapMode::sampled) return false;
  const uint64_t identity =
      large_place(tracker.python(), tracker.python().position(), caller, size);
  if (place.key.load(kRelaxed) != key_of(identity) ||
      !lend(place, tracker.brief().recycled(to_address(block)), size, false)) [[unlikely]] {
    return false;
  }
  visit(this_thread.next_place);
  return true;
}

[[gnu::noinline]] void track_unsampled(Tracker& tracker, void* block, size_t size, Caller caller) {
  this_thread.bytes_to_sample = tracker.heap_mode() == HeapMode::all ? 0 : INT64_MAX;
  if (tracker.heap_mode() != HeapMode::all) return;
  const Inside inside;
  const int program_errno = errno;
  tracker.add(block, size, 1, caller, tracker.python().position());
  if (size >= kMeanSampleGap || next_random() % 256 == 0) tracker.take_census_if_due(caller);
  errno = program_errno;
}

[[gnu::noinline]] void* consider_in_full(void* block, size_t size, Caller caller) noexcept {
  if (this_thread.is_inside || block == nullptr) return block;
  Tracker* tracker = Tracker::instance();
  if (tracker == nullptr) return block;
  if (tracker->heap_mode() != HeapMode::sampled) [[unlikely]] {
    track_unsampled(*tracker, block, size, caller);
  } else if (size >= kLargeBlock) {
    return sample_large(*tracker, block, size, caller);
  } else if (size >= kMediumBlock || covers_sample_point(size)) {
    return sample(*tracker, block, size, caller);
  }
  return block;
}

}  // namespace

constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]]{};
constinit AddressFilter tracked_addresses;

void* consider(void* block, size_t size, Caller caller) noexcept {
  if (size >= kLargeBlock && block != nullptr && repeats_loan(block, size, caller)) return block;
  return consider_in_full(block, size, caller);
}

void forget(void* block) noexcept {
  if (!this_thread.is_inside) Tracker::made().remove(block);
}

}  // namespace allocscope::heap
