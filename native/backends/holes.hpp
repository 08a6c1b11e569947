#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/backend.hpp"

namespace allocscope {

// A spot in a pool. It holds no address, so no choice between spots can depend on one.
struct Place {
  uint64_t segment = 0;  // counted from 1, in the order they were taken
  uint64_t offset = 0;
  auto operator<=>(const Place&) const = default;
};

// The work that may still touch a hole.
struct LastUse {
  uint64_t free = 0;  // the number of the latest free into it, or 0
  Stream stream{};    // the one stream that all of it is on, if there is one
};

// A pool's free ranges. Neighbours in a segment are always merged.
class Holes {
 public:
  struct Hole {
    Place place;
    uint64_t size = 0;
    LastUse use{};
  };

  // Frees up to number `finished` are known to be over.
  void add(Hole hole, uint64_t finished) {
    const auto absorb = [&](Iterator neighbour) {
      const Hole other = remove(neighbour);
      hole.place = std::min(hole.place, other.place);
      hole.size += other.size;
      if (other.use.free <= finished) return;
      if (other.use.stream != hole.use.stream) hole.use.stream.reset();
      hole.use.free = std::max(hole.use.free, other.use.free);
    };
    if (const auto after = by_place_.find(end_of(hole)); after != by_place_.end()) absorb(after);
    if (auto before = by_place_.lower_bound(hole.place); before != by_place_.begin()) {
      if (end_of((--before)->second) == hole.place) absorb(before);
    }
    insert(hole);
  }

  // Cuts from the front of the smallest hole that fits; among equals, the oldest segment's.
  std::optional<Hole> take(uint64_t size) {
    const auto best = by_size_.lower_bound({size, {}});
    if (best == by_size_.end()) return std::nullopt;
    const Hole hole = remove(by_place_.find(best->second));
    const Hole front{hole.place, size, hole.use};
    if (hole.size > size) insert({end_of(front), hole.size - size, hole.use});
    return front;
  }

  // Removes the hole that covers a whole segment, if there is one.
  bool take_whole(uint64_t segment, uint64_t size) {
    const auto hole = by_place_.find({segment, 0});
    if (hole == by_place_.end() || hole->second.size != size) return false;
    remove(hole);
    return true;
  }

  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] uint64_t largest() const { return by_size_.empty() ? 0 : by_size_.rbegin()->first; }

 private:
  using Iterator = std::map<Place, Hole>::iterator;

  static Place end_of(const Hole& hole) {
    return {hole.place.segment, hole.place.offset + hole.size};
  }

  void insert(const Hole& hole) {
    by_place_.emplace(hole.place, hole);
    by_size_.emplace(hole.size, hole.place);
    bytes_ += hole.size;
  }

  Hole remove(Iterator entry) {
    const Hole hole = entry->second;
    by_place_.erase(entry);
    by_size_.erase({hole.size, hole.place});
    bytes_ -= hole.size;
    return hole;
  }

  std::map<Place, Hole> by_place_;
  std::set<std::pair<uint64_t, Place>> by_size_;
  uint64_t bytes_ = 0;
};

}  // namespace allocscope
