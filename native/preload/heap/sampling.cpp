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
constexpr uint16_t kMostBorrowing = 128;

// A place in the code that allocates. While its thread is sampled thousands of times a second, and
// the place frees its blocks as fast as it makes them, only one in `thinning` gets a stack.
//
// Threads may race for a place. Whatever they leave in it, each block is weighted by the chance
// that it really had.
struct Place {
  std::atomic<uint32_t> key;
  std::atomic<uint16_t> thinning;
  std::atomic<uint16_t> quick_count;  // of samples in a row that came soon after another
  std::atomic<int64_t> block_count;   // of its site, when that row began
  std::atomic<const Site*> site;
};

constinit std::array<Place, 1024> places{};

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

uint64_t next_random() {
  if (this_thread.random == 0) [[unlikely]] {
    this_thread.random = mix(to_address(&this_thread), static_cast<uint64_t>(sys::monotonic_ns()));
  }
  this_thread.random += 0xa0761d6478bd642fU;
  return mix(this_thread.random, (this_thread.random >> 29) ^ 0xe7037ed1a0b428dbU);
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

void set_gap(int64_t bytes) {
  this_thread.bytes_to_sample = std::min<int64_t>(bytes, kLargeBlock);
  this_thread.bytes_beyond = bytes - this_thread.bytes_to_sample;
}

// Whether a small block covers the next sample point.
bool covers_sample_point(size_t size) {
  int64_t gap = this_thread.bytes_to_sample + this_thread.bytes_beyond;
  if (gap == 0) gap = draw_gap();  // the thread's first
  gap -= static_cast<int64_t>(size);
  set_gap(gap > 0 ? gap : draw_gap());
  return gap <= 0;
}

void adapt(Place& place, const Site& site, size_t size, int64_t gap_ns, uint16_t most_thinning) {
  const int64_t block_count = site.block_count.load(kRelaxed);
  uint16_t thinning = place.thinning.load(kRelaxed);
  uint16_t quick_count = place.quick_count.load(kRelaxed);
  const auto each = static_cast<int64_t>(std::max(size, kMeanSampleGap)) * thinning;
  const bool holds_much =
      size >= kLargeBlock ? block_count > 2 : block_count * each > kMostBytesOfThinnedSite;
  if (quick_count == 0) place.block_count.store(block_count, kRelaxed);
  if (holds_much || gap_ns > kCoolGapNs) {
    thinning = holds_much ? 1 : std::max(1, thinning / 2);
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

[[gnu::noinline]] void track(Tracker& tracker, void* block, size_t size, const Caller& caller,
                             Place& place, uint16_t stands_for, uint16_t most_thinning) {
  const float chance =
      size >= kLargeBlock ? 1 : -std::expm1(-static_cast<float>(size) / kMeanSampleGap);
  const int program_errno = errno;
  const int64_t now = sys::monotonic_ns();
  const int64_t gap_ns = now - std::exchange(this_thread.sampled_at_ns, now);
  if (const Site* site = tracker.add(block, size, static_cast<float>(stands_for) / chance, caller,
                                     tracker.python().position())) {
    adapt(place, *site, size, gap_ns, most_thinning);
  }
  tracker.take_census_if_due(caller, now);
  errno = program_errno;
}

void sample(Tracker& tracker, void* block, size_t size, const Caller& caller) {
  const PythonFrames::Position position = tracker.python().position();
  // Python's frames tell one stack from another at little cost, so a large block can borrow the
  // site of the one before it. A native stack would have to be unwound.
  const bool borrows = size >= kLargeBlock && position.frame != nullptr;
  const uint64_t native =
      to_address(caller.address) + std::bit_width(size) + (borrows ? to_address(caller.slot) : 0);
  const uint64_t hash = mix(native, tracker.python().instructions(position, borrows ? 8 : 1));
  const auto key = static_cast<uint32_t>(hash >> 32) | 1;
  Place& place = places[hash % places.size()];
  if (place.key.load(kRelaxed) != key) {
    // A hot place is not given up at once, or two that share a slot would keep each other cold.
    if (const uint16_t thinning = place.thinning.load(kRelaxed); thinning > 1) {
      Place other{};
      if (next_random() % 64 == 0) place.thinning.store(thinning / 2, kRelaxed);
      return track(tracker, block, size, caller, other, 1, 1);
    }
    place.key.store(key, kRelaxed);
    place.thinning.store(1, kRelaxed);
    place.quick_count.store(0, kRelaxed);
  }
  const bool may_thin = borrows || size < kLargestThinned;
  const uint16_t thinning = may_thin ? std::max<uint16_t>(place.thinning.load(kRelaxed), 1) : 1;
  const bool is_passed_over = thinning > 1 && (next_random() & (thinning - 1)) != 0;
  if (!borrows) {
    if (!is_passed_over) track(tracker, block, size, caller, place, thinning, kMostThinning);
  } else if (!is_passed_over ||
             !tracker.add_brief(block, size, place.site.load(std::memory_order_acquire))) {
    track(tracker, block, size, caller, place, 1, kMostBorrowing);
  }
}

}  // namespace

constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]]{};
constinit AddressFilter tracked_addresses;

void* consider(void* block, size_t size, Caller caller) {
  if (this_thread.is_inside || block == nullptr) return block;
  const Inside inside;
  Tracker* tracker = Tracker::instance();
  if (tracker == nullptr) return block;
  if (tracker->heap_mode() == HeapMode::sampled) {
    if (size >= kLargeBlock || covers_sample_point(size)) sample(*tracker, block, size, caller);
  } else if (tracker->heap_mode() == HeapMode::all) {
    const int program_errno = errno;
    set_gap(0);
    tracker->add(block, size, 1, caller, tracker->python().position());
    if (size >= kMeanSampleGap || next_random() % 256 == 0) {
      tracker->take_census_if_due(caller, sys::monotonic_ns());
    }
    errno = program_errno;
  } else {
    this_thread.bytes_to_sample = INT64_MAX;
  }
  return block;
}

void forget(void* block) {
  if (this_thread.is_inside) return;
  const Inside inside;
  Tracker::instance()->remove(block);
}

}  // namespace allocscope::heap
