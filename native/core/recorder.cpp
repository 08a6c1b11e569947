#include "core/recorder.hpp"

#include <stdexcept>

namespace allocscope {
namespace {
constexpr size_t kChunkBytes = size_t{2} << 20;
constexpr size_t kChunkSlots = kChunkBytes / sizeof(Slot);
// Past this the table starts afresh: a string may then have two numbers, but memory is bounded.
constexpr size_t kMostInterned = 1 << 16;
}  // namespace

Recorder::Recorder(const std::string& path) : file_(path) {
  chunk_ = static_cast<Slot*>(file_.map(0, kChunkBytes));
  header_ = static_cast<Header*>(file_.map(0, kHeaderBytes));
  if (chunk_ == nullptr || header_ == nullptr) {
    sys::MappedFile::unmap(chunk_, kChunkBytes);
    sys::MappedFile::unmap(header_, kHeaderBytes);
    throw std::runtime_error("there is no room on the disk for the recording " + path);
  }
  next_ = chunk_ + (kHeaderBytes / sizeof(Slot));
  end_ = chunk_ + kChunkSlots;
  header_->layout = kRecordingLayout;
  header_->monotonic_ns = clock_.zero();
  header_->realtime_ns = sys::realtime_ns() - (sys::monotonic_ns() - clock_.zero());
  std::atomic_signal_fence(std::memory_order_release);
  std::memcpy(header_->magic, kRecordingMagic, sizeof kRecordingMagic);
}

Recorder::~Recorder() {
  sys::MappedFile::unmap(chunk_, kChunkBytes);
  sys::MappedFile::unmap(header_, kHeaderBytes);
}

bool Recorder::next_chunk() {
  if (chunk_ == nullptr) return false;
  sys::MappedFile::unmap(chunk_, kChunkBytes);
  chunk_offset_ += kChunkBytes;
  next_ = chunk_ = static_cast<Slot*>(file_.map(chunk_offset_, kChunkBytes));
  end_ = chunk_ == nullptr ? nullptr : chunk_ + kChunkSlots;
  if (chunk_ == nullptr) header_->ending = Ending::disk_full;
  return chunk_ != nullptr;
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

void Recorder::prepare_after(uint64_t chunk_offset) {
  if (chunk_offset == 0) return;  // most recordings never fill one chunk
  prepared_until_ = std::max(prepared_until_, chunk_offset + kChunkBytes);
  for (; prepared_until_ <= chunk_offset + (2 * kChunkBytes); prepared_until_ += kChunkBytes) {
    file_.prepare(prepared_until_, kChunkBytes);
  }
}

void Recorder::close() {
  if (header_->ending == Ending::open) header_->ending = Ending::closed;
}

int64_t Recorder::mapped_bytes() const {
  return (next_ - chunk_) * static_cast<int64_t>(sizeof(Slot));
}

}  // namespace allocscope
