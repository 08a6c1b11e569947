#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/clock.hpp"
#include "core/event.hpp"
#include "core/mapped_file.hpp"
#include "core/recording_layout.hpp"

namespace allocscope {

// How `allocscope run` differs from a recording that the process asked for itself.
struct Capture {
  int supervisor = 0;  // its pid, or 0 if there is none
  bool is_forked = false;
  std::string_view first_note{};
};

// Writes one recording. The mapping is shared with the file, so whatever was stored survives the
// death of the process. Not thread-safe: the journal's lock guards it.
class Recorder {
 public:
  Recorder(const std::string& path, const Capture& capture);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  [[gnu::always_inline]] void write(const Event& event, uint32_t owner, uint16_t thread) {
    const int64_t now = clock_.now();
    const auto elapsed = static_cast<uint64_t>(now - last_time_);
    const auto ref = static_cast<uint64_t>(event.ref);
    const auto size = static_cast<uint64_t>(event.size);
    last_time_ = now;
    if (((elapsed | ref | size) >> 32) != 0 || (owner >> 16) != 0 || thread != last_thread_)
        [[unlikely]] {
      put({high(elapsed), high(ref), high(size), kWideSlot, static_cast<uint8_t>(owner >> 16),
           thread});
      last_thread_ = thread;
    }
    put({low(elapsed), low(ref), low(size), static_cast<uint8_t>(event.kind), event.detail,
         static_cast<uint16_t>(owner)});
    publish();
  }

  // A new string, with a number of its own.
  int64_t text(std::string_view value);
  // A string that recurs. The empty string is 0.
  int64_t intern(std::string_view value);

  // Fills the last page, so that it has a checksum too, and marks a clean end.
  void close();
  [[nodiscard]] Header& header() const { return *header_; }
  [[nodiscard]] int64_t now() { return clock_.now(); }
  [[nodiscard]] int64_t mapped_bytes() const { return static_cast<int64_t>(file_.mapped_bytes()); }

 private:
  static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
  static uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

  void put(const Slot& slot) {
    if (next_ == end_ && !next_page()) [[unlikely]] {
      return;
    }
    __builtin_prefetch(next_ + 32, 1);  // or the next lock waits for this store to miss
    *next_++ = slot;
    ++slot_count_;
  }
  void publish() {
    if (next_ != nullptr) {
      std::atomic_ref(header_->slot_count).store(slot_count_, std::memory_order_release);
    }
  }
  void write_into(std::span<std::byte> chunk);
  bool next_chunk();
  bool next_page();
  void write_checksum();

  Slot* next_ = nullptr;  // null once the recording has had to stop
  Slot* end_ = nullptr;   // the place of the page's checksum
  Slot* chunk_end_ = nullptr;
  Header* header_ = nullptr;
  uint64_t slot_count_ = 0;
  int64_t last_time_ = 0;
  uint16_t last_thread_ = 0;
  Clock clock_;
  sys::MappedFile file_;
  int supervisor_;
  bool has_stopped_ = false;
  size_t chunk_bytes_;  // of the next chunk
  int64_t text_count_ = 0;
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::unordered_map<std::string, int64_t, TextHash, std::equal_to<>> interned_;
};

}  // namespace allocscope
