#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/page_checksum.hpp"
#include "reader/columns.hpp"

namespace allocscope::reader {

// Turns a recording's slots into columns, in pieces of any size.
class Decoder {
 public:
  struct Piece {
    size_t event_count = 0;
    std::vector<std::string> texts;
    // It stopped at a wrong checksum, or at a slot that no recorder writes. The events that this
    // piece had from that page are then not counted.
    bool is_damaged = false;
  };

  Decoder() = default;
  // Continues where another decoder was when it gave its `state()`.
  explicit Decoder(std::string_view state);
  [[nodiscard]] std::string state() const;

  // `out` has room for one event a slot.
  Piece decode(std::span<const Slot> slots, const Columns& out);

  [[nodiscard]] bool is_inside_text() const { return text_missing_ > 0; }

 private:
  struct Saved {
    int64_t time;
    uint64_t thread;
    Slot wide;
    size_t text_missing;
    uint64_t slot_count;
    PageChecksum checksum;
  };

  // False at a slot that no recorder writes.
  bool decode_in_page(std::span<const Slot> slots, const Columns& out, Piece& piece);

  int64_t time_ = 0;
  uint16_t thread_ = 0;
  Slot wide_{};
  size_t text_missing_ = 0;
  std::string text_;
  uint64_t slot_count_ = 0;
  PageChecksum checksum_;
};

}  // namespace allocscope::reader
