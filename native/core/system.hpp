// Every call into the operating system. A port starts here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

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

// A new private file, written through shared mappings.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);  // throws std::system_error
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // Reserves the disk space first: a full disk is null here, and not SIGBUS at a later store.
  [[nodiscard]] void* map(uint64_t offset, size_t bytes) const;
  // Has the kernel make these pages now, so that their first stores are cheap.
  void prepare(uint64_t offset, size_t bytes) const;
  static void unmap(void* address, size_t bytes);

 private:
  int descriptor_;
};

struct ProcessMemory {
  int64_t rss = 0;
  int64_t mapped_files = 0;
  int64_t heap_in_use = 0;
  int64_t heap_free = 0;
};
ProcessMemory process_memory();

}  // namespace allocscope::sys
