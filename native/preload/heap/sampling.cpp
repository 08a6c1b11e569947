#include "preload/heap/sampling.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <utility>

#include "preload/heap/places.hpp"

namespace allocscope::heap {
namespace {

using preload::HeapMode;

// In native code, a larger block is never thinned. Under Python, no large one is.
constexpr uint64_t kLargestThinned = 1 << 20;
constexpr int64_t kMostUntoldBytes = 256 << 10;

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

[[gnu::always_inline]] inline uint64_t native_identity(Caller caller, size_t size) {
  return (to_address(caller.address) << 6) + std::countl_zero(size | 1);
}

// Under Python, the innermost frames and the depth of the native stack also tell places apart.
[[gnu::always_inline]] inline uint64_t python_identity(const PythonFrames& python,
                                                       const char* frame, size_t frame_count,
                                                       Caller caller, size_t size) {
  return python.hash(frame, frame_count) + native_identity(caller, size) +
         (to_address(caller.slot) << 40);
}

// It is inverted, so that it differs from the identity above even when the stack is short.
uint64_t whole_identity(const PythonFrames& python, const char* frame, Caller caller, size_t size) {
  return ~python_identity(python, frame, Stack::kMostFrames, caller, size);
}

Place* place_of(uint64_t identity) {
  Place* place = Place::find(identity);
  return place != nullptr ? place : Place::claim(identity, next_random());
}

Place* place_at(const PythonFrames& python, const char* frame, Caller caller, size_t size) {
  if (frame == nullptr) return place_of(native_identity(caller, size));
  Place* place =
      place_of(python_identity(python, frame, this_thread.loans.frame_count(), caller, size));
  if (place == nullptr || !place->is_ambiguous()) return place;
  return place_of(whole_identity(python, frame, caller, size));
}

[[gnu::noinline]] uint32_t site_lent_to_whole_stack(const PythonFrames& python, const char* frame,
                                                    Caller caller, size_t size) {
  const Place* place = Place::find(whole_identity(python, frame, caller, size));
  return place == nullptr ? 0 : place->lent_number();
}

void learn(Place& place, Site* site, size_t size, const PythonFrames& python,
           const PythonFrames::Position& position) {
  Loans& loans = this_thread.loans;
  const Pace pace = loans.restart_pace();
  if (site != nullptr) place.adapt_thinning(*site, size, pace);
  if (position.frame != nullptr) place.adapt_lending(site, size, pace);
  // After other code has run, a place may be new code at the address of code that Python has freed.
  loans.end();
  if (position.frame != nullptr && place.lent_number() != 0) {
    python.renew(this_thread.python, position);
    loans.grant(size, pace, next_random());
  }
}

// The block stands for `scale` blocks.
[[gnu::noinline]] void track(Tracker& tracker, void* block, size_t size, float scale, Caller caller,
                             const PythonFrames::Position& position, Place* place, Site* lent) {
  const Inside inside;
  const int program_errno = errno;
  if (lent != nullptr) {
    tracker.add_at(*lent, block, size, scale);
  } else {
    tracker.count_hot_bytes(this_thread.loans.tell_bytes());
    Site* site = tracker.add(block, size, scale, caller, position);
    if (place != nullptr) learn(*place, site, size, tracker.python(), position);
    tracker.take_census_if_due(caller);
  }
  errno = program_errno;
}

[[gnu::always_inline]] inline bool add_hot(void* block, size_t size, uint32_t site_number) {
  if (!hot_blocks.add({to_address(block), size, site_number})) return false;
  this_thread.loans.count_block(size);
  return true;
}

// How many blocks this one stands for, or 0 if it is not to be tracked.
float draw_scale(size_t size, bool is_sample_point, uint64_t thinning) {
  const uint64_t share = is_sample_point ? kMeanSampleGap : std::min(size, kMeanSampleGap);
  if ((next_random() & ((thinning * kMeanSampleGap) - 1)) >= share) return 0;
  const float gaps = static_cast<float>(size) / kMeanSampleGap;
  return static_cast<float>(thinning) /
         (is_sample_point ? -std::expm1(-gaps) : std::min(gaps, 1.0F));
}

void sample(Tracker& tracker, void* block, size_t size, Caller caller) {
  const bool is_sample_point = !has_own_draw(size);
  if (is_sample_point && !covers_sample_point(size)) return;
  const PythonFrames::Position position = tracker.python().position();
  Place* place = place_at(tracker.python(), position.frame, caller, size);
  Site* const lent = place != nullptr && this_thread.loans.any() ? place->lent_site() : nullptr;
  // Other places use loans up too, so that they end with the loop that they were for.
  if (this_thread.loans.any()) this_thread.loans.use();
  if (lent != nullptr && HotBlocks::takes(size) && tracker.make_room_for_hot(to_address(block))) {
    if (this_thread.loans.has_room_for(size) && add_hot(block, size, lent->number)) return;
    this_thread.loans.note_growth(size);
    return track(tracker, block, size, 1, caller, position, place, nullptr);
  }
  const bool is_exact = size >= (position.frame == nullptr ? kLargestThinned : kLargeBlock);
  const uint64_t thinning = place == nullptr ? 1 : place->thinning(is_sample_point);
  const float scale = is_exact ? 1 : draw_scale(size, is_sample_point, thinning);
  if (scale != 0) track(tracker, block, size, scale, caller, position, place, lent);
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
  } else {
    sample(*tracker, block, size, caller);
  }
  return block;
}

}  // namespace

constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]]{};
constinit AddressFilter tracked_addresses;

// These two are what `sample` comes to when a hot loop goes on as before.
uint32_t site_to_borrow(size_t size, Caller caller) noexcept {
  const Loans& loans = this_thread.loans;
  if (!loans.any() || !HotBlocks::takes(size) || !loans.has_room_for(size)) return 0;
  const PythonFrames& python = Tracker::made().python();
  const char* frame = python.frame_by(this_thread.python);
  if (frame == nullptr) return 0;
  const uint64_t identity = python_identity(python, frame, loans.frame_count(), caller, size);
  const Place* place = Place::follow(this_thread.last_place, identity);
  if (place == nullptr) return 0;
  const uint32_t number = place->lent_number();
  if (number != 0 || !place->is_ambiguous()) [[likely]] {
    return number;
  }
  return site_lent_to_whole_stack(python, frame, caller, size);
}

void* consider(void* block, size_t size, Caller caller, uint32_t site_number) noexcept {
  if (site_number == 0 || block == nullptr || !add_hot(block, size, site_number)) [[unlikely]] {
    return consider_in_full(block, size, caller);
  }
  this_thread.loans.use();
  return block;
}

void forget(void* block) noexcept {
  if (this_thread.is_inside) return;
  const Inside inside;
  Tracker& tracker = Tracker::made();
  if (const HotBlocks::Found hot = hot_blocks.find(to_address(block)); hot.size() != 0) {
    tracker.before_release(hot.size());  // first, so that a census of the peak sees the block
    hot.remove();
    Loans& loans = this_thread.loans;
    loans.count_change(-static_cast<int64_t>(hot.size()));
    if (loans.untold_bytes() < -kMostUntoldBytes) tracker.count_hot_bytes(loans.tell_bytes());
  }
  if (tracked_addresses.may_have(block)) tracker.remove(to_address(block));
}

}  // namespace allocscope::heap
