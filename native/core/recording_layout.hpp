// The bytes of a recording: a header, then 16-byte slots. Private to one version of Allocscope.
// Every 256th slot is a checksum: see page_checksum.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace allocscope {

constexpr char kRecordingMagic[8] = {'A', 'L', 'L', 'O', 'C', 'R', 'E', 'C'};
constexpr uint32_t kRecordingLayout = 3;
constexpr size_t kHeaderBytes = 4096;

// A recording is `abandoned` when the supervisor that would have read it is gone.
enum class Ending : uint32_t { open = 0, closed = 1, disk_full = 2, abandoned = 3 };

constexpr int32_t kNoExitStatus = INT32_MIN;
// In a header's flags: the opening events restate what the process inherited from its parent.
constexpr uint32_t kForked = 1;

struct Header {
  char magic[8];
  uint32_t layout;
  Ending ending;
  int64_t realtime_ns;   // CLOCK_REALTIME at time zero
  int64_t monotonic_ns;  // CLOCK_MONOTONIC at time zero
  uint64_t slot_count;   // stored after the slots that it counts, so they are always whole
  int32_t pid;
  int32_t parent_pid;
  int32_t exit_status;  // negative for a signal that the program handled and then sent itself
  uint32_t flags;
};

// Page faults on the file are the largest cost of recording, and they follow its size. So a slot
// holds the low halves of an event's fields, and time as a step from the event before.
struct Slot {
  uint32_t elapsed;
  uint32_t ref;
  uint32_t size;
  uint8_t kind;
  uint8_t detail;
  uint16_t owner;
};
static_assert(sizeof(Slot) == 16);

// Comes before an event that needs the high halves, or is on another thread than the last one.
// Its `detail` is the owner's third byte, and its `owner` is the thread.
constexpr uint8_t kWideSlot = 0xfe;
// Defines the next string: `size` bytes, in the slots that follow.
constexpr uint8_t kTextSlot = 0xff;

}  // namespace allocscope
