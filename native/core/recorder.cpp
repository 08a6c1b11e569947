#include "core/recorder.hpp"

#include <cerrno>
#include <stdexcept>

namespace allocscope {
namespace {
// Chunks start small because most processes write little, and stay small because they are resident.
constexpr size_t kFirstChunkBytes = size_t{64} << 10;
constexpr size_t kLargestChunkBytes = size_t{512} << 10;
// Past this the table starts afresh: a string may then have two numbers, but memory is bounded.
constexpr size_t kMostInterned = 1 << 16;
}  // namespace

Recorder::Recorder(const std::string& path)
    : file_(path, kHeaderBytes), chunk_bytes_(kFirstChunkBytes) {
  header_ = reinterpret_cast<Header*>(file_.header().data());
  write_into(file_.header().subspan(kHeaderBytes));  // there is room here where pages are larger
  if (next_ == end_ && !next_chunk()) {
    throw std::runtime_error("there is no room on the disk for the recording " + path);
  }
  header_->layout = kRecordingLayout;
  header_->monotonic_ns = clock_.zero();
  header_->realtime_ns = sys::realtime_ns() - (sys::monotonic_ns() - clock_.zero());
  std::atomic_signal_fence(std::memory_order_release);
  std::memcpy(header_->magic, kRecordingMagic, sizeof kRecordingMagic);
}

void Recorder::write_into(std::span<std::byte> chunk) {
  next_ = reinterpret_cast<Slot*>(chunk.data());
  end_ = next_ + (chunk.size() / sizeof(Slot));
}

bool Recorder::next_chunk() {
  if (header_->ending != Ending::open) return false;
  const int program_errno = errno;
  const std::span<std::byte> chunk = file_.next_chunk(chunk_bytes_);
  errno = program_errno;
  chunk_bytes_ = std::min(2 * chunk_bytes_, kLargestChunkBytes);
  write_into(chunk);
  if (chunk.empty()) header_->ending = Ending::disk_full;
  return !chunk.empty();
}

int64_t Recorder::text(std::string_view value) {
  put({0, 0, low(value.size()), kTextSlot, 0, 0});
  for (size_t start = 0; start < value.size(); start += sizeof(Slot)) {
    Slot slot{};
    std::memcpy(&slot, value.data() + start, std::min(sizeof(Slot), value.size() - start));
    put(slot);
  }
  publish();
  return ++text_count_;
}

int64_t Recorder::intern(std::string_view value) {
  if (value.empty()) return 0;
  if (interned_.size() >= kMostInterned) interned_.clear();
  const auto [entry, is_new] = interned_.try_emplace(std::string(value));
  if (is_new) entry->second = text(value);
  return entry->second;
}

void Recorder::close() {
  if (header_->ending == Ending::open) header_->ending = Ending::closed;
}

}  // namespace allocscope
