// What the kernel says of this process's memory. Callers need the journal's control mutex.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/census/sites.hpp"

namespace allocscope::sys {

// One entry of /proc/self/smaps. Sizes are in bytes.
struct Mapping {
  Address start = 0;
  Address end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  int64_t rss = 0;
  int64_t pss = 0;
  int64_t shared = 0;  // of `rss`, with other processes
  bool is_accessible = false;
  bool is_writable = false;
  bool is_unreserved = false;  // made with MAP_NORESERVE, as allocators make their heaps
  std::string_view name;
};

class MemoryMap {
 public:
  // In order of address. It is empty if /proc cannot be read.
  MemoryMap();
  MemoryMap(const MemoryMap&) = delete;
  MemoryMap& operator=(const MemoryMap&) = delete;

  [[nodiscard]] std::span<const Mapping> mappings() const { return mappings_; }

 private:
  bool read();
  bool take_line(std::string_view line);

  std::vector<Mapping> mappings_;
  std::vector<char> names_;
};

// Sets each span's `resident`. An anonymous page that was only read counts too, which is wrong.
void measure_quickly(std::span<Span> spans);
// Sets `doubtful` for pages that another process may share, which a page of zeros also seems to be.
// It takes about 30 times as long.
void measure_exactly(std::span<Span> spans);
// Takes a range's pages out of RSS, if they are all a file's and unchanged. Nothing is lost: they
// come back when they are read. The range must stay mapped meanwhile.
void drop_file_pages(Address start, Address end);
// The resident bytes of these mappings of one file, with each of its pages counted once.
int64_t distinct_bytes(std::span<const Mapping* const> mappings);

}  // namespace allocscope::sys
