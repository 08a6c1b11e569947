#include "reader/decoder.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace allocscope::reader {
namespace {
uint64_t join(uint32_t high, uint32_t low) { return (uint64_t{high} << 32) | low; }
constexpr uint64_t kLatestNs = uint64_t{1} << 60;
}  // namespace

Decoder::Decoder(std::string_view state) {
  Saved saved{};
  if (state.size() < sizeof saved) throw std::invalid_argument("the decoder's state is cut short");
  std::memcpy(&saved, state.data(), sizeof saved);
  time_ = std::clamp<int64_t>(saved.time, 0, kLatestNs);
  thread_ = static_cast<uint16_t>(saved.thread);
  wide_ = saved.wide;
  text_missing_ = saved.text_missing;
  slot_count_ = saved.slot_count;
  checksum_ = saved.checksum;
  text_ = state.substr(sizeof saved);
}

std::string Decoder::state() const {
  const Saved saved{time_, thread_, wide_, text_missing_, slot_count_, checksum_};
  return std::string(reinterpret_cast<const char*>(&saved), sizeof saved) + text_;
}

Decoder::Piece Decoder::decode(std::span<const Slot> slots, const Columns& out) {
  Piece piece;
  while (!slots.empty() && !piece.is_damaged) {
    const size_t earlier_count = piece.event_count;
    const size_t room = kPageSlots - 1 - (slot_count_ % kPageSlots);
    const auto content = slots.first(std::min(room, slots.size()));
    slots = slots.subspan(content.size());
    slot_count_ += content.size();
    PageChecksum checksum = std::exchange(checksum_, {});
    for (const Slot& slot : content) checksum.add(slot);
    if (slots.empty()) {
      checksum_ = checksum;
    } else {
      piece.is_damaged =
          checksum.result(++slot_count_) != std::bit_cast<PageChecksum::Words>(slots.front());
      slots = slots.subspan(1);
    }
    piece.is_damaged = piece.is_damaged || !decode_in_page(content, out, piece);
    if (piece.is_damaged) piece.event_count = earlier_count;
  }
  return piece;
}

bool Decoder::decode_in_page(std::span<const Slot> slots, const Columns& out, Piece& piece) {
  for (const Slot& slot : slots) {
    if (text_missing_ > 0) {
      const size_t bytes = std::min(text_missing_, sizeof slot);
      text_.append(reinterpret_cast<const char*>(&slot), bytes);
      text_missing_ -= bytes;
      if (text_missing_ == 0) piece.texts.push_back(std::exchange(text_, {}));
    } else if (slot.kind == kTextSlot) {
      text_missing_ = slot.size;
      if (text_missing_ == 0) piece.texts.emplace_back();
    } else if (slot.kind == kWideSlot) {
      wide_ = slot;
      thread_ = slot.owner;
    } else {
      const uint64_t elapsed = join(wide_.elapsed, slot.elapsed);
      if (slot.kind == 0 || slot.kind > static_cast<uint8_t>(Kind::distinct) ||
          elapsed > kLatestNs - static_cast<uint64_t>(time_)) {
        return false;
      }
      const size_t index = piece.event_count++;
      out.time[index] = time_ += static_cast<int64_t>(elapsed);
      out.kind[index] = slot.kind;
      out.owner[index] = (uint32_t{wide_.detail} << 16) | slot.owner;
      out.thread[index] = thread_;
      out.ref[index] = static_cast<int64_t>(join(wide_.ref, slot.ref));
      out.size[index] = static_cast<int64_t>(join(wide_.size, slot.size));
      out.detail[index] = slot.detail;
      wide_ = {};
    }
  }
  return true;
}

}  // namespace allocscope::reader
