#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/recording_layout.hpp"
#include "reader/columns.hpp"

namespace allocscope::reader {

// Turns a recording's slots into columns, in pieces of any size.
class Decoder {
 public:
  struct Piece {
    size_t event_count = 0;
    std::vector<std::string> texts;
    bool is_damaged = false;  // it stopped at a slot that no recorder writes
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
  };

  int64_t time_ = 0;
  uint16_t thread_ = 0;
  Slot wide_{};
  size_t text_missing_ = 0;
  std::string text_;
};

}  // namespace allocscope::reader
