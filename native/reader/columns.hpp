#pragma once

#include <cstddef>
#include <cstdint>

#include "core/event.hpp"

namespace allocscope::reader {

// A trace's events, in memory that NumPy owns.
struct Columns {
  size_t count;
  int64_t* time;
  uint8_t* kind;
  uint32_t* owner;
  uint16_t* thread;
  int64_t* ref;
  int64_t* size;
  uint8_t* detail;

  [[nodiscard]] Event event(size_t index) const {
    return {static_cast<Kind>(kind[index]), detail[index], ref[index], size[index]};
  }
};

}  // namespace allocscope::reader
