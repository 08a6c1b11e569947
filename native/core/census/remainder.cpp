#include "core/census/remainder.hpp"

#include <algorithm>
#include <vector>

namespace allocscope {
namespace {

using sys::Mapping;

// glibc gives each further thread's heap a mapping that is aligned to its greatest size.
constexpr Address kThreadHeapBytes = Address{64} << 20;
constexpr uint64_t kLargestGuardBytes = 64 << 10;
// Less than this is the page that a library's neighbouring segments share.
constexpr int64_t kSmallestRepeatedFile = 256 << 10;

bool is_file(const Mapping& mapping) {
  return mapping.inode != 0 && !mapping.name.starts_with("/dev/zero");
}

bool is_own_file(const Mapping& mapping, uint64_t recording_inode) {
  return mapping.inode == recording_inode ||
         mapping.name.substr(mapping.name.rfind('/') + 1).starts_with("liballocscope");
}

// What each mapping holds beyond the spans. A span that crosses mappings fills them in turn.
std::vector<int64_t> beyond_spans(std::span<const Mapping> mappings, std::span<const Span> spans,
                                  double share_of_doubtful) {
  std::vector<int64_t> rest;
  for (const Mapping& mapping : mappings) rest.push_back(mapping.rss);
  size_t first = 0;
  for (const Span& span : spans) {
    while (first < mappings.size() && mappings[first].end <= span.start) ++first;
    auto bytes = static_cast<int64_t>(resident_bytes(span, share_of_doubtful));
    const Address end = span.start + span.size;
    for (size_t at = first; at < mappings.size() && mappings[at].start < end; ++at) {
      // A sample may stand for more than its own mapping has, and other mappings make up for it.
      const int64_t taken = end <= mappings[at].end ? bytes : std::clamp(rest[at], {}, bytes);
      rest[at] -= taken;
      bytes -= taken;
    }
  }
  return rest;
}

void count_repeated_pages(std::span<const Mapping> mappings, Remainder& remainder) {
  std::map<std::string_view, std::vector<const Mapping*>> by_file;
  for (const Mapping& it : mappings) {
    if (it.rss != 0 && remainder.files.contains(it.name)) by_file[it.name].push_back(&it);
  }
  for (auto& [name, parts] : by_file) {
    std::ranges::sort(parts, {}, &Mapping::offset);
    uint64_t reached = 0;
    int64_t overlap = 0;
    int64_t resident = 0;
    for (const Mapping* part : parts) {
      const uint64_t end = part->offset + (part->end - part->start);
      overlap += static_cast<int64_t>(std::clamp(reached, part->offset, end) - part->offset);
      reached = std::max(reached, end);
      resident += part->rss;
    }
    if (overlap < kSmallestRepeatedFile) continue;
    FileBytes& file = remainder.files[name];
    const int64_t distinct = sys::distinct_bytes(parts);
    if (distinct != 0 && distinct < resident) file.distinct = file.resident - resident + distinct;
  }
}

}  // namespace

Remainder Remainder::of(std::span<const Mapping> mappings, std::span<const Span> spans,
                        double share_of_doubtful, bool is_usual_malloc, Address own_file) {
  const auto recording = std::ranges::upper_bound(mappings, own_file, {}, &Mapping::end);
  const uint64_t recording_inode = recording == mappings.end() ? 0 : recording->inode;
  const std::vector<int64_t> rest = beyond_spans(mappings, spans, share_of_doubtful);
  Remainder found;
  const auto add_to_file = [&](const Mapping& file, int64_t bytes) {
    (is_own_file(file, recording_inode) ? found.own_files : found.files[file.name].resident) +=
        std::max<int64_t>(bytes, 0);
  };
  Address heap_end = 0;
  for (size_t at = 0; at < mappings.size(); ++at) {
    const Mapping& it = mappings[at];
    const Mapping* before =
        at > 0 && mappings[at - 1].end == it.start ? &mappings[at - 1] : nullptr;
    // `madvise` on a block, as NumPy calls it, splits a heap into several mappings.
    if (it.is_unreserved && it.start % kThreadHeapBytes == 0)
      heap_end = it.start + kThreadHeapBytes;
    const bool is_heap = it.is_unreserved && (!is_usual_malloc || it.start < heap_end);
    if (is_file(it) || it.name.starts_with("[v")) {
      add_to_file(it, rest[at]);
    } else if (is_heap || it.name == "[heap]") {
      continue;  // a census takes malloc's share to be what the rest leave of RSS
    } else if (it.name == "[stack]") {
      found.main_stack += rest[at];
    } else if (before != nullptr && is_file(*before) && before->is_writable &&
               before->offset != 0) {
      add_to_file(*before, rest[at]);  // a library's variables that start as zero
    } else if (before != nullptr && !before->is_accessible && !is_file(*before) &&
               before->end - before->start <= kLargestGuardBytes) {
      found.other_stacks += std::max<int64_t>(rest[at], 0);
    } else {
      found.unnamed += rest[at];
    }
  }
  count_repeated_pages(mappings, found);
  return found;
}

}  // namespace allocscope
