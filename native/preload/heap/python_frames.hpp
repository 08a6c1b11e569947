// Reads the calling thread's Python frames, without the GIL: they cannot change while the thread is
// here. It knows the layouts of CPython 3.10 to 3.14, and gives no frames on any other.
#pragma once

#include <set>
#include <string>

#include "core/spin_lock.hpp"
#include "preload/heap/allocator.hpp"
#include "preload/heap/stack.hpp"

namespace allocscope::heap {

struct PythonLayout;

class PythonFrames {
 public:
  explicit PythonFrames(SpinLock& lock) : lock_(lock) {}

  // Looks for an interpreter in the process. It takes the loader's lock.
  void find_interpreter();
  // Makes Python take its small objects from malloc. The interpreter must not have started.
  static void use_malloc_for_objects();
  [[nodiscard]] bool is_interpreter(const void* caller) const { return code_.has(caller); }

  struct Position {
    const char* thread = nullptr;
    const char* frame = nullptr;  // null where no Python code is running
  };
  [[nodiscard]] Position position() const;
  // Tells one place in Python code from another, cheaply, by so many of the innermost frames.
  [[nodiscard]] uint64_t instructions(const Position& position, int frame_count) const;
  // An address in the native frame of the innermost interpreter loop, or the highest address.
  [[nodiscard]] Address native_limit(const Position& position) const;
  void add_to(Stack& stack, const Position& position);

 private:
  const Frame* frame_of(const char* code, int offset);

  SpinLock& lock_;
  const PythonLayout* layout_ = nullptr;
  CodeRange code_;
  int (*is_initialised_)() = nullptr;
  const char* (*this_thread_)() = nullptr;
  int (*line_at_)(const void* code, int offset) = nullptr;
  const void* code_type_ = nullptr;
  GrowingMap<Frame> frames_;
  std::set<std::string> texts_;
};

}  // namespace allocscope::heap
