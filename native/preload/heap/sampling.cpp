#include "preload/heap/sampling.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <utility>

#include "preload/heap/tracker.hpp"

namespace allocscope::heap {
namespace {

using preload::HeapMode;

// A sample takes about 0.3 µs, so at this pace a place costs the program half a percent.
constexpr int64_t kHotGapNs = 60'000;
constexpr int64_t kCoolGapNs = 10 * kHotGapNs;
constexpr uint16_t kQuickSamplesToThin = 16;
// These bound what one sample can stand for, and so the error of an estimate.
constexpr uint16_t kMostThinning = 16;
constexpr uint64_t kLargestThinned = 1 << 20;
constexpr int64_t kMostBytesOfThinnedSite = 4 << 20;

uint64_t next_random() {
  if (this_thread.random == 0) [[unlikely]] {
    this_thread.random = mix(to_address(&this_thread), static_cast<uint64_t>(sys::monotonic_ns()));
  }
  this_thread.random += 0xa0761d6478bd642fU;
  return mix(this_thread.random, (this_thread.random >> 29) ^ 0xe7037ed1a0b428dbU);
}

int64_t draw_gap() {
  const float uniform = static_cast<float>((next_random() >> 40) + 1) * 0x1p-24F;
  return static_cast<int64_t>(-std::log(uniform) * kMeanSampleGap) + 1;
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

void adapt(HotPlace& place, const Site& site, size_t size, int64_t now_ns) {
  const int64_t gap = now_ns - std::exchange(place.sampled_at_ns, now_ns);
  const int64_t block_count = site.block_count.load(std::memory_order_relaxed);
  const auto each = static_cast<int64_t>(std::max(size, kMeanSampleGap)) * place.thinning;
  const bool holds_much =
      size >= kLargeBlock ? block_count > 2 : block_count * each > kMostBytesOfThinnedSite;
  if (holds_much || gap > kCoolGapNs) {
    place.thinning = holds_much ? 1 : std::max(1, place.thinning / 2);
    place.quick_count = 0;
  } else if (gap < kHotGapNs && ++place.quick_count == kQuickSamplesToThin) {
    place.thinning = std::min<uint16_t>(2 * place.thinning, kMostThinning);
    place.quick_count = 0;
  }
}

void sample(Tracker& tracker, void* block, size_t size, const Caller& caller) {
  const PythonFrames::Position position = tracker.python().position();
  const auto key = static_cast<uint32_t>(mix(to_address(caller.address) + std::bit_width(size),
                                             tracker.python().instruction(position)));
  HotPlace& place = this_thread.places[key % this_thread.places.size()];
  if (place.key != key || place.thinning == 0) place = {key, 1, 0, 0};
  const uint16_t thinning = size < kLargestThinned ? place.thinning : 1;
  if (thinning > 1 && (next_random() & (thinning - 1)) != 0) return;
  const float chance =
      size >= kLargeBlock ? 1 : -std::expm1(-static_cast<float>(size) / kMeanSampleGap);
  const int program_errno = errno;
  const int64_t now = sys::monotonic_ns();
  if (const Site* site =
          tracker.add(block, size, static_cast<float>(thinning) / chance, caller, position)) {
    adapt(place, *site, size, now);
  }
  tracker.take_census_if_due(caller, now);
  errno = program_errno;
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
