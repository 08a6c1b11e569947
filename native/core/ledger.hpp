#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "core/backend.hpp"

namespace allocscope {

// An owner's live allocations by address: an open-addressed table with no tombstones.
class Ledger {
 public:
  struct Entry {
    Block block;
    int64_t id = 0;
  };

  // A collision is a mispredicted branch, so a table stays sparse while it has fewer slots than
  // this.
  explicit Ledger(size_t sparse_slots = 1 << 12) : sparse_slots_(sparse_slots) {}

  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] int64_t bytes() const {
    return static_cast<int64_t>(slots_.size() * sizeof(Entry));
  }
  [[nodiscard]] bool is_full() const {
    return count_ * (slots_.size() < sparse_slots_ ? 16 : 3) >= slots_.size();
  }

  void grow() { rebuild(std::max<size_t>(slots_.size() * 2, 64)); }

  // Gives back the room that a burst of blocks took, once nearly all of them are freed, and says
  // how many bytes that was.
  int64_t shrink() {
    const int64_t before = bytes();
    if (slots_.size() > sparse_slots_ && count_ * 16 < sparse_slots_) rebuild(sparse_slots_);
    return before - bytes();
  }

  void prefetch(Address address) const { __builtin_prefetch(&slots_[home(address)], 1); }

  // The table must not be full.
  void insert(const Entry& entry) {
    size_t index = home(entry.block.address);
    while (slots_[index].block.address != 0) index = next(index);
    slots_[index] = entry;
    ++count_;
  }

  Entry* find(Address address) {
    if (count_ == 0) return nullptr;
    for (size_t index = home(address); slots_[index].block.address != 0; index = next(index)) {
      if (slots_[index].block.address == address) return &slots_[index];
    }
    return nullptr;
  }

  void erase(Entry* entry) {
    freed_[free_count_++ % kRemembered] = entry->block.address;
    const size_t mask = slots_.size() - 1;
    auto hole = static_cast<size_t>(entry - slots_.data());
    for (size_t index = next(hole); slots_[index].block.address != 0; index = next(index)) {
      // An entry may fill the hole if that does not put it before its home.
      if (((index - home(slots_[index].block.address)) & mask) >= ((index - hole) & mask)) {
        slots_[hole] = slots_[index];
        hole = index;
      }
    }
    slots_[hole].block.address = 0;
    --count_;
  }

  // Tells a double free from a foreign pointer, for the latest frees.
  [[nodiscard]] bool was_freed(Address address) const {
    return std::find(freed_.begin(), freed_.end(), address) != freed_.end();
  }

  template <class Visit>
  void for_each(Visit visit) const {
    if (count_ == 0) return;
    for (const Entry& entry : slots_) {
      if (entry.block.address != 0) visit(entry);
    }
  }

  // Oldest first. The pointers last until the next change.
  std::vector<Entry*> entries() {
    std::vector<Entry*> found;
    for (Entry& entry : slots_) {
      if (entry.block.address != 0) found.push_back(&entry);
    }
    std::sort(found.begin(), found.end(), [](Entry* a, Entry* b) { return a->id < b->id; });
    return found;
  }

 private:
  static constexpr size_t kRemembered = 256;

  void rebuild(size_t slot_count) {
    std::vector<Entry> old(slot_count);
    freed_.resize(kRemembered);
    old.swap(slots_);
    shift_ = 64 - std::countr_zero(slots_.size());
    count_ = 0;
    for (const Entry& entry : old) {
      if (entry.block.address != 0) insert(entry);
    }
  }

  [[nodiscard]] size_t home(Address address) const {
    return (address * 0x9e3779b97f4a7c15U) >> shift_;
  }
  [[nodiscard]] size_t next(size_t index) const { return (index + 1) & (slots_.size() - 1); }

  std::vector<Entry> slots_;
  size_t count_ = 0;
  size_t sparse_slots_;
  int shift_ = 0;
  size_t free_count_ = 0;
  std::vector<Address> freed_;
};

}  // namespace allocscope
