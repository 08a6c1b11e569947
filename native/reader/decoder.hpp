#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ledger.hpp"
#include "core/recording_layout.hpp"
#include "reader/columns.hpp"
#include "reader/lane_decoder.hpp"

namespace allocscope::reader {

// Turns a recording into columns. It merges the lanes by time, and numbers the allocations in that
// order.
class Decoder {
 public:
  struct Piece {
    size_t byte_count = 0;  // of the whole batches that were read
    size_t event_count = 0;
    std::vector<std::string> texts;
    // It stopped at a wrong checksum, or at a record that no recorder writes.
    bool is_damaged = false;
  };

  Decoder() = default;
  // Continues where another decoder was when it gave its `state()`.
  explicit Decoder(std::string_view state);
  [[nodiscard]] std::string state() const;

  // For both, `out` has room for one event in `kShortestRecord` bytes.
  Piece decode_batches(std::span<const std::byte> bytes, const Columns& out);
  // Takes the first `kHeaderBytes` of the file, once all the batches that they count are decoded.
  Piece decode_lanes(std::span<const std::byte> bytes, const Columns& out);

  // Replaces each `allocation_id` with its number, or with -1 if it was freed before the last
  // piece.
  void number_allocations(std::span<int64_t> ids);

 private:
  struct Position {
    uint64_t batch_bytes = 0;
    int64_t time = 0;
    int64_t allocation_count = 0;
    std::array<LaneDecoder, kLaneCount> lanes{};
  };

  bool take(std::span<const std::byte> bytes, uint64_t start, size_t lane);
  bool merge(const Columns& out, Piece& piece);
  bool number(Event& event);
  void add_live(const Ledger::Entry& entry);

  Position position_;
  LaneDecoder::Texts texts_;
  Ledger live_;  // by `allocation_id` + 1, with the allocation's number
  std::vector<std::pair<int64_t, int64_t>> freed_;  // the ids and numbers in the last piece
  std::array<std::vector<Record>, kLaneCount> records_;
};

}  // namespace allocscope::reader
