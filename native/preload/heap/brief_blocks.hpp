// The large blocks of a hot loop, which malloc hands out at the same few addresses again and again.
// Tracking one here takes no lock, so each is still tracked exactly.
#pragma once

#include <array>
#include <atomic>

#include "preload/heap/sampling.hpp"

namespace allocscope::heap {

// Only the thread that claimed a slot fills it. Any thread may empty it, by freeing its block.
struct alignas(64) BriefBlock {
  void fill(uint64_t bytes, const MemorySite* of_site, bool may_leave) {
    may_leave_rss.store(may_leave, std::memory_order_relaxed);
    site.store(of_site, std::memory_order_relaxed);
    size.store(bytes, std::memory_order_release);
  }
  void empty() { size.store(0, std::memory_order_release); }

  std::atomic<const ThreadState*> claimant = nullptr;
  std::atomic<Address> address = 0;  // it stays, and so does its count in the address filter
  std::atomic<uint64_t> size = 0;    // 0 once it is freed
  std::atomic<const MemorySite*> site = nullptr;
  std::atomic<bool> may_leave_rss = false;  // when it is freed
};

class BriefBlocks {
 public:
  // The slot for this address, if it is empty and this thread may fill it.
  BriefBlock* vacancy_for(Address address) {
    BriefBlock& slot = slot_of(address);
    const ThreadState* claimant = slot.claimant.load(std::memory_order_relaxed);
    const bool is_ours =
        claimant == &this_thread ||
        (claimant == nullptr && slot.claimant.compare_exchange_strong(claimant, &this_thread));
    return is_ours && slot.size.load(std::memory_order_acquire) == 0 ? &slot : nullptr;
  }

  // The same, if its last block had this address too.
  BriefBlock* recycled(Address address) {
    BriefBlock& slot = slot_of(address);
    const bool is_ready = slot.claimant.load(std::memory_order_relaxed) == &this_thread &&
                          slot.address.load(std::memory_order_relaxed) == address &&
                          slot.size.load(std::memory_order_acquire) == 0;
    return is_ready ? &slot : nullptr;
  }

  BriefBlock* find(Address address) {
    BriefBlock& slot = slot_of(address);
    const bool is_live = slot.size.load(std::memory_order_acquire) != 0;
    return is_live && slot.address.load(std::memory_order_relaxed) == address ? &slot : nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const BriefBlock& slot : slots_) {
      if (const uint64_t size = slot.size; size != 0) {
        visit(HeapBlock{slot.address, size, size, slot.site});
      }
    }
  }

 private:
  BriefBlock& slot_of(Address address) {
    return slots_[AddressFilter::index(address) % slots_.size()];
  }

  std::array<BriefBlock, 64> slots_{};
};

}  // namespace allocscope::heap
