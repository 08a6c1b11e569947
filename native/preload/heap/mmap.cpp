// Tracks the program's anonymous mappings. The kernel names those of files.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

#include "preload/heap/tracker.hpp"
#include "preload/next.hpp"

using namespace allocscope;
using namespace allocscope::heap;

namespace {

// An allocator may map memory while it is being looked up, so until then the kernel is called.
void* (*next_mmap)(void*, size_t, int, int, int, off_t) = nullptr;
int (*next_munmap)(void*, size_t) = nullptr;
void* (*next_mremap)(void*, size_t, size_t, int, ...) = nullptr;

[[gnu::constructor]] void find_mapping_functions() {
  next_mmap = preload::find_next<std::remove_pointer_t<decltype(next_mmap)>>("mmap");
  next_munmap = preload::find_next<std::remove_pointer_t<decltype(next_munmap)>>("munmap");
  next_mremap = preload::find_next<std::remove_pointer_t<decltype(next_mremap)>>("mremap");
}

size_t in_whole_pages(size_t size) {
  return round_up(size, static_cast<uint64_t>(sysconf(_SC_PAGESIZE)));
}

// Runs `work` on the tracker, unless the call is not the program's.
template <class Work>
void track(const void* caller, Work work) {
  if (this_thread.is_inside || next.code.end == 0 || next.code.has(caller)) return;
  const Inside inside;
  const int program_errno = errno;
  Tracker* tracker = Tracker::instance();
  if (tracker != nullptr && tracker->tracks_mappings_of(caller)) work(*tracker);
  errno = program_errno;
}

void* map(const Caller& caller, void* hint, size_t size, int access, int flags, int file,
          off_t offset) {
  void* start = next_mmap != nullptr
                    ? next_mmap(hint, size, access, flags, file, offset)
                    : to_pointer(syscall(SYS_mmap, hint, size, access, flags, file, offset));
  if (start == MAP_FAILED) return start;
  track(caller.address, [&](Tracker& tracker) {
    tracker.remove_mappings(to_address(start), in_whole_pages(size));
    if ((flags & MAP_ANONYMOUS) == 0) return;
    tracker.add_mapping(to_address(start), in_whole_pages(size), (flags & MAP_SHARED) != 0, caller);
    tracker.take_census_if_due(caller);
  });
  return start;
}

}  // namespace

ALLOCSCOPE_INTERPOSE void* mmap(void* hint, size_t size, int access, int flags, int file,
                                off_t offset) noexcept {
  return map(ALLOCSCOPE_CALLER, hint, size, access, flags, file, offset);
}

ALLOCSCOPE_INTERPOSE void* mmap64(void* hint, size_t size, int access, int flags, int file,
                                  off64_t offset) noexcept {
  return map(ALLOCSCOPE_CALLER, hint, size, access, flags, file, offset);
}

ALLOCSCOPE_INTERPOSE int munmap(void* start, size_t size) noexcept {
  track(__builtin_return_address(0), [&](Tracker& tracker) {
    tracker.before_release(size);
    tracker.remove_mappings(to_address(start), in_whole_pages(size));
  });
  return next_munmap != nullptr ? next_munmap(start, size)
                                : static_cast<int>(syscall(SYS_munmap, start, size));
}

ALLOCSCOPE_INTERPOSE void* mremap(void* start, size_t size, size_t new_size, int flags,
                                  ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  Span span;
  track(__builtin_return_address(0), [&](Tracker& tracker) {
    span = tracker.remove_mappings(to_address(start), in_whole_pages(size));
  });
  void* moved = next_mremap != nullptr
                    ? next_mremap(start, size, new_size, flags, target)
                    : to_pointer(syscall(SYS_mremap, start, size, new_size, flags, target));
  if (span.site == nullptr) return moved;
  span.start = to_address(moved == MAP_FAILED ? start : moved);
  span.size = in_whole_pages(moved == MAP_FAILED ? size : new_size);
  track(__builtin_return_address(0), [&](Tracker& tracker) {
    tracker.remove_mappings(span.start, span.size);
    tracker.restore_mapping(span);
  });
  return moved;
}
