#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace allocscope::heap {

inline uint64_t mix(uint64_t hash, uint64_t value) {
  const auto product = static_cast<unsigned __int128>(hash ^ value) * 0x9e3779b97f4a7c15U;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// From keys other than 0 to objects that are never destroyed. Any thread may `find` at any time,
// with no lock. Calls of `insert` must not overlap.
template <class Value>
class GrowingMap {
 public:
  GrowingMap() : table_(new Table(1024)) {}

  Value* find(uint64_t key) const {
    const Table& table = *table_.load(std::memory_order_acquire);
    for (size_t at = mix(0, key);; ++at) {
      const Slot& slot = table.slots[at & table.mask];
      const uint64_t found = slot.key.load(std::memory_order_acquire);
      if (found == key) return slot.value;
      if (found == 0) return nullptr;
    }
  }

  // The key must be new.
  Value* insert(uint64_t key, Value* value) {
    Table* table = table_.load();
    if (2 * count_ > table->mask) {
      auto* larger = new Table(2 * table->slots.size());
      larger->smaller.reset(table);  // another thread may still be reading it
      for (const Slot& slot : table->slots) {
        if (slot.key != 0) larger->put(slot.key, slot.value);
      }
      table_ = table = larger;
    }
    table->put(key, value);
    ++count_;
    return value;
  }

  [[nodiscard]] size_t size() const { return count_; }

 private:
  struct Slot {
    std::atomic<uint64_t> key = 0;
    Value* value = nullptr;
  };

  struct Table {
    explicit Table(size_t size) : slots(size), mask(size - 1) {}

    void put(uint64_t key, Value* value) {
      size_t at = mix(0, key);
      while (slots[at & mask].key != 0) ++at;
      slots[at & mask].value = value;
      slots[at & mask].key.store(key, std::memory_order_release);
    }

    std::vector<Slot> slots;
    size_t mask;
    std::unique_ptr<Table> smaller;
  };

  std::atomic<Table*> table_;
  size_t count_ = 0;
};

}  // namespace allocscope::heap
