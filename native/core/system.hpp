// Calls into the operating system. A port starts here and in mapped_file.cpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace allocscope::sys {

int64_t monotonic_ns();
int64_t realtime_ns();
// Whether the kernel itself keeps time by the processor's cycle counter.
bool trusts_cycle_counter();
int64_t thread_id();
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
// Ends this process as soon as the other end of a pipe closes, whatever its threads are doing.
void exit_on_hangup(int descriptor);
// Null if there is none. A library stays loaded until the process ends.
void* open_library(const char* name);
void* find_symbol(void* library, const char* name);
// Where a library keeps the address by which it calls a function, made writable. Null if nowhere.
void** writable_call_slot(void* library, const char* name);

struct ProcessMemory {
  int64_t rss = 0;
  int64_t mapped_files = 0;
  int64_t heap_in_use = 0;
  int64_t heap_free = 0;
};
ProcessMemory process_memory();

}  // namespace allocscope::sys
