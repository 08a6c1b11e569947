// A stack in a third of the room that its pointers would take. Stacks are most of what recording
// adds to a program's RSS.
#pragma once

#include <span>
#include <vector>

#include "core/backend.hpp"

namespace allocscope {

struct Frame;

// Frames lie close together, so each is stored as its distance from the one before: the sign in the
// lowest bit, and then seven bits to a byte.
class PackedFrames {
 public:
  PackedFrames() = default;
  explicit PackedFrames(std::span<const Frame* const> frames) {
    std::vector<uint8_t> bytes;
    Address last = 0;
    for (const Frame* frame : frames) {
      const Address place = to_address(frame) / kAlignment;
      Address rest = place < last ? (2 * (last - place)) - 1 : 2 * (place - last);
      for (last = place; rest >= 0x80; rest >>= 7)
        bytes.push_back(static_cast<uint8_t>(rest | 0x80));
      bytes.push_back(static_cast<uint8_t>(rest));
    }
    bytes_.assign(bytes.begin(), bytes.end());  // with no room to spare
  }

  template <class Visit>
  void for_each(Visit visit) const {
    Address place = 0;
    Address step = 0;
    int shift = 0;
    for (const uint8_t byte : bytes_) {
      step |= Address{byte & 0x7fU} << shift;
      shift += 7;
      if (byte >= 0x80) continue;
      place += step % 2 == 0 ? step / 2 : -((step + 1) / 2);
      visit(*static_cast<const Frame*>(to_pointer(place * kAlignment)));
      step = shift = 0;
    }
  }

 private:
  static constexpr Address kAlignment = alignof(void*);

  std::vector<uint8_t> bytes_;
};

}  // namespace allocscope
