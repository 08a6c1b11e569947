#include "core/recorder.hpp"

#include <cerrno>
#include <stdexcept>

#include "core/page_checksum.hpp"

namespace allocscope {
namespace {
// Chunks start small because most processes write little, and stay small because they are resident.
constexpr size_t kFirstChunkBytes = size_t{64} << 10;
constexpr size_t kLargestChunkBytes = size_t{256} << 10;
// Past this the table starts afresh: a string may then have two numbers, but memory is bounded.
constexpr size_t kMostInterned = 1 << 16;
}  // namespace

Recorder::Recorder(const std::string& path, const Capture& capture)
    : file_(path, kHeaderBytes), supervisor_(capture.supervisor), chunk_bytes_(kFirstChunkBytes) {
  header_ = reinterpret_cast<Header*>(file_.header().data());
  write_into(file_.header().subspan(kHeaderBytes));  // there is room here where pages are larger
  if (next_ == end_ && !next_chunk()) {
    throw std::runtime_error("there is no room on the disk for the recording " + path);
  }
  if (supervisor_ != 0) file_.prepare_for_change_of_user();
  header_->pid = sys::process_id();
  header_->parent_pid = sys::parent_process_id();
  header_->exit_status = kNoExitStatus;
  header_->flags = capture.is_forked ? kForked : 0;
  header_->layout = kRecordingLayout;
  header_->monotonic_ns = clock_.zero();
  header_->realtime_ns = sys::realtime_ns() - (sys::monotonic_ns() - clock_.zero());
  std::atomic_signal_fence(std::memory_order_release);
  std::memcpy(header_->magic, kRecordingMagic, sizeof kRecordingMagic);
}

void Recorder::write_into(std::span<std::byte> chunk) {
  next_ = chunk.empty() ? nullptr : reinterpret_cast<Slot*>(chunk.data());
  end_ = chunk.empty() ? nullptr : next_ + (kPageSlots - 1);
  chunk_end_ = next_ + (chunk.size() / sizeof(Slot));
}

void Recorder::write_checksum() {
  PageChecksum checksum;
  for (const Slot& slot : std::span(end_ - (kPageSlots - 1), end_)) checksum.add(slot);
  *next_++ = std::bit_cast<Slot>(checksum.result(++slot_count_));
}

bool Recorder::next_page() {
  if (has_stopped_) return false;
  write_checksum();
  if (next_ == chunk_end_) return next_chunk();
  end_ += kPageSlots;
  return true;
}

bool Recorder::next_chunk() {
  const int program_errno = errno;
  const bool is_abandoned = supervisor_ != 0 && !sys::is_process_alive(supervisor_);
  const auto chunk = is_abandoned ? std::span<std::byte>{} : file_.next_chunk(chunk_bytes_);
  errno = program_errno;
  chunk_bytes_ = std::min(2 * chunk_bytes_, kLargestChunkBytes);
  write_into(chunk);
  has_stopped_ = chunk.empty();
  if (has_stopped_) header_->ending = is_abandoned ? Ending::abandoned : Ending::disk_full;
  return !has_stopped_;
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
  const auto found = interned_.find(value);
  return found != interned_.end() ? found->second : interned_[std::string(value)] = text(value);
}

void Recorder::close() {
  if (!has_stopped_) {
    while (next_ != end_) put({0, 0, 0, kWideSlot, 0, 0});
    write_checksum();
    publish();
    write_into({});
    has_stopped_ = true;
  }
  if (header_->ending == Ending::open) header_->ending = Ending::closed;
}

}  // namespace allocscope
