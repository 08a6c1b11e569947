// Decides which heap blocks are tracked. This is all that most calls of malloc and free see.
//
// A small block is tracked if it covers one of a thread's sample points, which lie at random among
// the bytes that the thread allocates. A medium one has a draw of its own, since whether it covers
// a point would be a branch that no processor predicts. Either then stands for 1/p blocks, where p
// was its chance, so estimates have no bias. A large block is always tracked.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "preload/heap/early_thinning.hpp"
#include "preload/heap/native_frames.hpp"

namespace allocscope::heap {

constexpr uint64_t kMeanSampleGap = 32 << 10;
constexpr uint64_t kMediumBlock = 16 << 10;
constexpr uint64_t kLargeBlock = 128 << 10;

struct ThreadState {
  int64_t bytes_to_sample;  // 0 before the first draw
  uint64_t random;
  int64_t sampled_at_ns;
  int64_t loan_count;  // of large blocks that have borrowed a site since then
  EarlyThinning early;
  uint16_t last_place;
  uint16_t next_place;
  bool is_inside;  // the sampler, or a function of the allocator that may call another
};

extern constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]];

// How many tracked blocks have an address with this hash, so that `free` seldom takes a lock.
class AddressFilter {
 public:
  [[nodiscard]] bool may_have(const void* block) const {
    return counts_[index(to_address(block))].load(std::memory_order_relaxed) != 0;
  }
  // Changes for one index must not overlap. A count that reaches its greatest value stays there.
  void change(Address address, int by) {
    std::atomic<uint8_t>& count = counts_[index(address)];
    const uint8_t before = count.load(std::memory_order_relaxed);
    if (before != UINT8_MAX) count.store(before + by, std::memory_order_relaxed);
  }
  static size_t index(Address address) { return (address * 0x9e3779b97f4a7c15U) >> (64 - kBits); }

 private:
  static constexpr int kBits = 18;
  std::array<std::atomic<uint8_t>, size_t{1} << kBits> counts_{};
};

[[gnu::visibility("hidden")]] extern constinit AddressFilter tracked_addresses;

[[gnu::always_inline]] inline bool is_chosen(size_t size) {
  if (size >= kMediumBlock) [[unlikely]] {
    return size >= kLargeBlock || !this_thread.early.skips_block();
  }
  if (size >= static_cast<uint64_t>(this_thread.bytes_to_sample)) [[unlikely]] {
    return true;
  }
  this_thread.bytes_to_sample -= static_cast<int64_t>(size);
  return false;
}

// For a block for which `is_chosen` was true. It returns the block, which may be null.
void* consider(void* block, size_t size, Caller caller) noexcept;
// Before a block that the filter may have is freed.
void forget(void* block) noexcept;

// Keeps the sampler out while it lives.
class Inside {
 public:
  Inside() : was_inside_(this_thread.is_inside) { this_thread.is_inside = true; }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() { this_thread.is_inside = was_inside_; }

 private:
  bool was_inside_;
};

}  // namespace allocscope::heap
