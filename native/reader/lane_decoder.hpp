#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/event.hpp"

namespace allocscope::reader {

// An event as its lane has it. An allocation's `ref` is its `allocation_id`, and a free has no
// size.
struct Record {
  Event event;
  int64_t time;
  uint32_t owner;
  uint16_t thread;
};

// Reads the records of one lane. It is saved and restored as plain bytes.
class LaneDecoder {
 public:
  struct Texts {
    std::vector<std::string> whole;
    std::string begun;
  };

  // `bytes` begin `start` bytes into all that the lane has written. What was read before is passed
  // over. False at a gap, or at a record that no recorder writes.
  bool decode(std::span<const std::byte> bytes, uint64_t start, size_t lane,
              std::vector<Record>& records, Texts& texts);

 private:
  uint64_t read_bytes_ = 0;
  uint64_t time_ = 0;
  uint64_t allocation_count_ = 0;
  // Of the latest allocation or free.
  uint32_t owner_ = 0;
  uint16_t thread_ = 0;
  uint16_t detail_ = 0;
};

}  // namespace allocscope::reader
