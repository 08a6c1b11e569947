#include "core/census/memory_map.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/proc_files.hpp"

namespace allocscope::sys {
namespace {

constexpr uint64_t kPresent = uint64_t{1} << 63;
constexpr uint64_t kOfFile = uint64_t{1} << 61;
constexpr uint64_t kExclusive = uint64_t{1} << 56;

uint64_t page_size() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

// Takes the next number off the front of `text`, and the separator after it.
uint64_t take_number(std::string_view& text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  uint64_t value = 0;
  const char* end = std::from_chars(text.begin(), text.end(), value, base).ptr;
  text.remove_prefix(std::min(static_cast<size_t>(end - text.begin()) + 1, text.size()));
  return value;
}

// Calls `visit(page's address, entry)` for each page of a range. `read(first page's address,
// entries)` fills the entries of a piece, or returns false.
template <class Entry, size_t Count, class Read, class Visit>
bool for_each_page(Address start, Address end, Read read, Visit visit) {
  static std::array<Entry, Count> entries;  // the calling thread's stack may be small
  const uint64_t page = page_size();
  for (Address at = start & -page; at < end;) {
    const std::span piece(entries.data(), std::min<size_t>(Count, (end - at + page - 1) / page));
    if (!read(at, piece)) return false;
    for (const Entry entry : piece) {
      if (entry != 0) visit(at, entry);
      at += page;
    }
  }
  return true;
}

template <class Visit>
bool for_each_mapped_page(const InputFile& pagemap, Address start, Address end, Visit visit) {
  const auto read = [&](Address at, std::span<uint64_t> piece) {
    const uint64_t offset = at / page_size() * sizeof(uint64_t);
    return pagemap.read_at(offset, piece.data(), piece.size_bytes()) == piece.size_bytes();
  };
  return for_each_page<uint64_t, 2048>(start, end, read, [&](Address at, uint64_t entry) {
    if ((entry & kPresent) != 0) visit(at, entry);
  });
}

uint64_t overlap(const Span& span, Address page_start, uint64_t page) {
  return std::min(page_start + page, span.start + span.size) - std::max(page_start, span.start);
}

}  // namespace

MemoryMap::MemoryMap() {
  // Nothing may be allocated while the file is read, so there must be room beforehand.
  static size_t room = 512;
  for (bool is_whole = false; !is_whole; room *= is_whole ? 1 : 2) {
    mappings_.clear();
    names_.clear();
    mappings_.reserve(room);
    names_.reserve(room * 64);
    with_private_descriptors([&] { is_whole = read(); });
  }
}

bool MemoryMap::read() {
  static std::array<char, 16 << 10> buffer;
  const InputFile file("/proc/self/smaps");
  size_t kept = 0;
  for (uint64_t offset = 0;;) {
    const size_t count = file.read_at(offset, buffer.data() + kept, buffer.size() - kept);
    if (count == 0) return true;
    offset += count;
    std::string_view text(buffer.data(), kept + count);
    for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      if (!take_line(text.substr(0, end))) return false;
      text.remove_prefix(end + 1);
    }
    std::memmove(buffer.data(), text.data(), kept = text.size());
  }
}

bool MemoryMap::take_line(std::string_view line) {
  if (line.empty()) return true;
  if (line[0] >= 'A' && line[0] <= 'Z') {  // a field, where a mapping starts with an address
    if (mappings_.empty()) return true;
    Mapping& mapping = mappings_.back();
    const std::string_view key = line.substr(0, line.find(':'));
    const auto bytes = [&] {
      line.remove_prefix(key.size() + 1);
      return static_cast<int64_t>(take_number(line, 10)) << 10;
    };
    if (key == "Rss") mapping.rss = bytes();
    if (key == "Pss") mapping.pss = bytes();
    if (key == "Shared_Clean" || key == "Shared_Dirty") mapping.shared += bytes();
    if (key == "VmFlags") mapping.is_unreserved = line.find(" nr") != std::string_view::npos;
    return true;
  }
  Mapping mapping;
  mapping.start = take_number(line, 16);
  mapping.end = take_number(line, 16);
  mapping.is_accessible = !line.starts_with("---");
  mapping.is_writable = line.starts_with("rw");
  line.remove_prefix(std::min<size_t>(line.size(), 5));
  mapping.offset = take_number(line, 16);
  take_number(line, 16);  // the device's two numbers
  take_number(line, 16);
  mapping.inode = take_number(line, 10);
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  if (mappings_.size() == mappings_.capacity() || names_.size() + line.size() > names_.capacity()) {
    return false;
  }
  if (!mappings_.empty() && mappings_.back().name == line) {
    mapping.name = mappings_.back().name;
  } else {
    mapping.name = {names_.data() + names_.size(), line.size()};
    names_.insert(names_.end(), line.begin(), line.end());
  }
  // While other threads change the map, the kernel may give a range twice.
  if (!mappings_.empty() && mappings_.back().end > mapping.start) mappings_.pop_back();
  mappings_.push_back(mapping);
  return true;
}

void measure_quickly(std::span<Span> spans) {
  const uint64_t page = page_size();
  const auto read = [page](Address at, std::span<uint8_t> piece) {
    return syscall(SYS_mincore, at, piece.size() * page, piece.data()) == 0;
  };
  for (Span& span : spans) {
    span.resident = span.doubtful = 0;
    for_each_page<uint8_t, 16384>(span.start, span.start + span.size, read, [&](Address at, int) {
      span.resident += overlap(span, at, page);
    });
  }
}

void measure_exactly(std::span<Span> spans) {
  const uint64_t page = page_size();
  measure_quickly(spans);
  with_private_descriptors([&] {
    const InputFile pagemap("/proc/self/pagemap");  // closed to a process that has changed its user
    for (Span& span : spans) {
      if (span.resident == 0) continue;  // vast reservations cost nothing more
      uint64_t certain = 0;
      uint64_t doubtful = 0;
      const auto visit = [&](Address at, uint64_t entry) {
        ((entry & (kExclusive | kOfFile)) != 0 ? certain : doubtful) += overlap(span, at, page);
      };
      if (!for_each_mapped_page(pagemap, span.start, span.start + span.size, visit)) continue;
      span.resident = certain;
      span.doubtful = doubtful;
    }
  });
}

void drop_file_pages(Address start, Address end) {
  start = round_up(start, page_size());
  end &= -page_size();
  if (start >= end) return;
  bool is_any_present = false;
  bool are_all_the_files = false;
  with_private_descriptors([&] {
    uint64_t common = kOfFile;
    const auto visit = [&](Address /*page*/, uint64_t entry) {
      is_any_present = true;
      common &= entry;
    };
    const bool is_read = for_each_mapped_page(InputFile("/proc/self/pagemap"), start, end, visit);
    are_all_the_files = is_read && common != 0;
  });
  if (is_any_present && are_all_the_files) madvise(to_pointer(start), end - start, MADV_DONTNEED);
}

int64_t distinct_bytes(std::span<const Mapping* const> mappings) {
  const uint64_t page = page_size();
  uint64_t length = 0;
  for (const Mapping* it : mappings) length = std::max(length, it->offset + (it->end - it->start));
  std::vector<bool> is_resident(length / page);
  int64_t copies = 0;  // pages that a private mapping has written to
  with_private_descriptors([&] {
    const InputFile pagemap("/proc/self/pagemap");
    for (const Mapping* it : mappings) {
      for_each_mapped_page(pagemap, it->start, it->end, [&](Address at, uint64_t entry) {
        if ((entry & kOfFile) == 0) {
          ++copies;
        } else {
          is_resident[(it->offset + at - it->start) / page] = true;
        }
      });
    }
  });
  return (copies + std::count(is_resident.begin(), is_resident.end(), true)) *
         static_cast<int64_t>(page);
}

}  // namespace allocscope::sys
