// Reads the calling thread's Python frames, without the GIL: they cannot change while the thread is
// here. It knows the layouts of CPython 3.10 to 3.14, and gives no frames on any other.
#pragma once

#include <bit>
#include <cstring>
#include <set>
#include <string>

#include "core/spin_lock.hpp"
#include "preload/heap/allocator.hpp"
#include "preload/heap/stack.hpp"

namespace allocscope::heap {

// Offsets in bytes, from each release's own headers on a 64-bit machine. 0 marks what it lacks.
struct PythonLayout {
  int minor_version;
  size_t c_frame;        // in the thread's state: the innermost loop's record, on the native stack
  size_t current_frame;  // in that record from 3.11 to 3.12, and otherwise in the thread's state
  size_t code, previous, instruction, owner;  // in a frame
  size_t file, function, bytecode;            // in a code object
  size_t ascii_letters, other_letters;        // in a string
};

template <class Value = const char*>
Value field(const char* object, size_t offset) {
  Value value;
  std::memcpy(static_cast<void*>(&value), object + offset, sizeof(value));
  return value;
}

class PythonFrames {
 public:
  explicit PythonFrames(SpinLock& lock) : lock_(lock) {}

  // Looks for an interpreter in the process. It takes the loader's lock.
  void find_interpreter();
  // Makes Python take its small objects from malloc. The interpreter must not have started.
  static void use_malloc_for_objects();
  // No frames are read from now on.
  void stop() { is_readable_ = never; }
  [[nodiscard]] bool is_interpreter(const void* caller) const { return code_.has(caller); }

  struct Position {
    const char* thread = nullptr;
    const char* frame = nullptr;  // null where no Python code is running
  };
  [[nodiscard]] Position position() const {
    const char* thread = is_readable() ? this_thread_() : nullptr;
    return {thread, thread == nullptr ? nullptr : innermost_frame(thread)};
  }

  // Asking Python for the thread's state takes three calls, which a hot loop would notice. This is
  // where the C library keeps the answer. Python clears it there before it frees the state.
  struct Shortcut {
    const char* const* answer;
    const char* thread;
  };
  void renew(Shortcut& shortcut, const Position& position) const;
  // Null if the shortcut has gone stale. It must have been renewed once.
  [[nodiscard]] const char* frame_by(const Shortcut& shortcut) const {
    const bool is_valid = is_readable() && *shortcut.answer == shortcut.thread;
    return is_valid ? innermost_frame(shortcut.thread) : nullptr;
  }

  // Tells one place in Python code from another, cheaply, by so many of the innermost frames.
  [[nodiscard]] uint64_t hash(const char* frame, size_t frame_count) const {
    if (frame_count > kFewFrames) [[unlikely]] {
      return hash_many(frame, frame_count);
    }
    uint64_t sum = 0;
    for (; frame != nullptr && frame_count-- > 0; frame = field(frame, layout_.previous)) {
      sum = std::rotl(sum, 7) + field<uint64_t>(frame, layout_.instruction) +
            field<uint64_t>(frame, layout_.code);
    }
    return sum;
  }
  // An address in the native frame of the innermost interpreter loop, or the highest address.
  [[nodiscard]] Address native_limit(const Position& position) const;
  void add_to(Stack& stack, const Position& position);

 private:
  static constexpr size_t kFewFrames = 16;

  [[nodiscard]] uint64_t hash_many(const char* frame, size_t frame_count) const;
  static int never() { return 0; }
  [[nodiscard]] bool is_readable() const {
    return is_readable_.load(std::memory_order_acquire)() != 0;
  }
  [[nodiscard]] const char* innermost_frame(const char* thread) const {
    const bool is_in_c_frame = layout_.minor_version == 11 || layout_.minor_version == 12;
    return field(is_in_c_frame ? field(thread, layout_.c_frame) : thread, layout_.current_frame);
  }
  const Frame* frame_of(const char* code, int offset);

  SpinLock& lock_;
  PythonLayout layout_{};  // all 0 for an interpreter that is not known
  CodeRange code_;
  std::atomic<int (*)()> is_readable_ = never;  // once its layout is known, Python's own function
  const char* (*this_thread_)() = nullptr;
  int (*line_at_)(const void* code, int offset) = nullptr;
  const void* code_type_ = nullptr;
  GrowingMap<Frame> frames_;
  std::set<std::string> texts_;
};

}  // namespace allocscope::heap
