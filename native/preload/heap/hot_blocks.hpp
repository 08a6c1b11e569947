// The blocks of hot Python lines, in a table with a slot for each 2 KiB of addresses.
//
// No two live blocks of that size or more begin in the same 2 KiB. So whoever has a block from
// malloc has its slot too, and tracking it takes one store and no lock.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <utility>

#include "core/backend.hpp"

namespace allocscope::heap {

class HotBlocks {
 public:
  static constexpr uint64_t kSmallest = 2 << 10;
  static constexpr uint64_t kLargest = UINT32_MAX;
  static constexpr uint32_t kSiteNumberCount = 1 << 20;

  struct Entry {
    Address address;
    uint64_t size;
    uint32_t site_number;
  };

  static bool takes(uint64_t size) { return size >= kSmallest && size <= kLargest; }

  // False if the table has no part for this address yet. It must take the size.
  bool add(const Entry& entry) {
    const Part& part = part_of(entry.address);
    if (!part.covers(entry.address)) [[unlikely]] {
      return false;
    }
    const uint64_t low_half = (entry.site_number << kOffsetBits) | (entry.address % kSmallest);
    part.slots().of(entry.address).store((entry.size << kSizeShift) | low_half, kRelaxed);
    return true;
  }

  // A block in the table, or none if the size is 0.
  class Found {
   public:
    Found(std::atomic<uint64_t>& slot, uint64_t word) : slot_(slot), word_(word) {}

    [[nodiscard]] uint64_t size() const { return word_ >> kSizeShift; }
    void remove() const { slot_.store(0, kRelaxed); }
    // For a block that was removed, and is still at the same address.
    void put_back(uint64_t size) const {
      slot_.store((size << kSizeShift) | static_cast<uint32_t>(word_), kRelaxed);
    }

   private:
    std::atomic<uint64_t>& slot_;
    uint64_t word_;
  };
  [[nodiscard]] Found find(Address address) const {
    const Part& part = part_of(address);
    std::atomic<uint64_t>& slot = part.slots().of(address);
    const uint64_t word = slot.load(kRelaxed);
    return {slot, (word ^ address) % kSmallest == 0 && part.covers(address) ? word : 0};
  }

  [[nodiscard]] bool covers(Address address) const { return part_of(address).covers(address); }
  // Whether `cover` would succeed.
  [[nodiscard]] bool can_cover(Address address) const {
    return part_of(address).region.load(kRelaxed) == 0 && used_count_.load() < used_.size();
  }

  // Gives the address's region a part of the table, if one is left. Calls must not overlap.
  void cover(Address address) {
    if (!can_cover(address)) return;
    Part& part = parts_[index_of(address)];
    const auto* slots = new Slots;
    part.distance.store(to_address(slots) - to_address(&no_slots_), std::memory_order_release);
    part.region.store(region_of(address), std::memory_order_release);
    used_[used_count_] = {address - (address % kRegionBytes), slots};
    ++used_count_;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (auto [start, slots] : std::span(used_).first(used_count_)) {
      for (const std::atomic<uint64_t>& each : slots->words) {
        if (const uint64_t slot = each.load(kRelaxed); slot != 0) {
          const uint64_t size = slot >> kSizeShift;
          visit(
              Entry{start + (slot % kSmallest), size, static_cast<uint32_t>(slot) >> kOffsetBits});
        }
        start += kSmallest;
      }
    }
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  // From its lowest bit on, a slot has the block's offset in its 2 KiB, its site and its size.
  static constexpr int kOffsetBits = 11;
  static constexpr int kSizeShift = 32;
  static constexpr uint64_t kRegionBytes = 8 << 20;
  static constexpr size_t kPartCount = 2048;
  static constexpr size_t kMostUsedParts = 256;  // which take 8 MiB, and cover 2 GiB

  struct Slots {
    std::atomic<uint64_t>& of(Address address) { return words[address / kSmallest % words.size()]; }

    std::array<std::atomic<uint64_t>, kRegionBytes / kSmallest> words{};
  };

  // An unused part has slots too, which stay empty. So `free` has no branch that is hard to
  // predict.
  struct Part {
    [[nodiscard]] bool covers(Address address) const {
      return region.load(std::memory_order_acquire) == region_of(address);
    }
    [[nodiscard]] Slots& slots() const {
      const Address start = to_address(&no_slots_) + distance.load(std::memory_order_acquire);
      return *static_cast<Slots*>(to_pointer(start));
    }

    std::atomic<uint64_t> region = 0;   // counted from 1
    std::atomic<Address> distance = 0;  // from `no_slots_`, so that the table starts as all zeros
  };

  static uint64_t region_of(Address address) { return (address / kRegionBytes) + 1; }
  static size_t index_of(Address address) { return address / kRegionBytes % kPartCount; }
  [[nodiscard]] const Part& part_of(Address address) const { return parts_[index_of(address)]; }

  [[gnu::visibility("hidden")]] static Slots no_slots_;
  std::array<Part, kPartCount> parts_{};
  std::array<std::pair<Address, const Slots*>, kMostUsedParts> used_{};  // by their first address
  std::atomic<size_t> used_count_ = 0;
};

inline constinit HotBlocks::Slots HotBlocks::no_slots_;
[[gnu::visibility("hidden")]] inline constinit HotBlocks hot_blocks;

}  // namespace allocscope::heap
