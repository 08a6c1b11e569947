#include "reader/decoder.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace allocscope::reader {
namespace {

template <class Value>
Value take_saved(std::string_view& state) {
  Value value{};
  if (state.size() < sizeof value) throw std::invalid_argument("the decoder's state is cut short");
  state.copy(reinterpret_cast<char*>(&value), sizeof value);
  state.remove_prefix(sizeof value);
  return value;
}

struct Batch {
  std::vector<std::pair<Part, std::span<const std::byte>>> parts;
  size_t byte_count = 0;  // 0 if it is not all there
  bool is_damaged = false;
};

Batch first_batch(std::span<const std::byte> bytes, uint64_t position) {
  Batch batch;
  for (size_t at = 0; bytes.size() - at >= sizeof(Part);) {
    Part part{};
    std::memcpy(&part, &bytes[at], sizeof part);
    if (part.lane >= kLaneCount || part.bytes > kPageBytes || batch.parts.size() == kLaneCount) {
      return {.parts{}, .is_damaged = true};
    }
    if (bytes.size() - at - sizeof part < part.bytes) break;
    const auto records = bytes.subspan(at + sizeof part, part.bytes);
    if (checksum(part, records, position + at) != part.checksum) {
      return {.parts{}, .is_damaged = true};
    }
    batch.parts.emplace_back(part, records);
    at += sizeof part + part.bytes;
    if (part.is_last != 0) {
      batch.byte_count = at;
      break;
    }
  }
  return batch;
}

}  // namespace

Decoder::Decoder(std::string_view state) : position_(take_saved<Position>(state)) {
  for (auto count = take_saved<size_t>(state); count > 0; --count) {
    add_live(take_saved<Ledger::Entry>(state));
  }
  texts_.begun = state;
}

std::string Decoder::state() const {
  std::string state;
  const auto save = [&](const auto& value) {
    state.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  save(position_);
  save(live_.size());
  live_.for_each(save);
  return state + texts_.begun;
}

Decoder::Piece Decoder::decode_batches(std::span<const std::byte> bytes, const Columns& out) {
  Piece piece;
  freed_.clear();
  while (!piece.is_damaged) {
    const Batch batch = first_batch(bytes.subspan(piece.byte_count), position_.batch_bytes);
    piece.is_damaged = batch.is_damaged;
    if (batch.byte_count == 0) break;
    const auto is_sound = [&](const auto& it) {
      return take(it.second, it.first.start, it.first.lane);
    };
    piece.is_damaged = !std::ranges::all_of(batch.parts, is_sound) || !merge(out, piece);
    piece.byte_count += batch.byte_count;
    position_.batch_bytes += batch.byte_count;
  }
  piece.texts = std::exchange(texts_.whole, {});
  return piece;
}

Decoder::Piece Decoder::decode_lanes(std::span<const std::byte> bytes, const Columns& out) {
  if (bytes.size() != kHeaderBytes) throw std::invalid_argument("the lanes are cut short");
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  Piece piece;
  freed_.clear();
  for (size_t lane = 0; lane < kLaneCount && !piece.is_damaged; ++lane) {
    const auto [written, start] = header.lanes[lane];
    piece.is_damaged = written - start > kPageBytes ||
                       !take(bytes.subspan((lane + 1) * kPageBytes, written - start), start, lane);
  }
  piece.is_damaged = piece.is_damaged || !merge(out, piece);
  piece.texts = std::exchange(texts_.whole, {});
  return piece;
}

bool Decoder::take(std::span<const std::byte> bytes, uint64_t start, size_t lane) {
  return position_.lanes[lane].decode(bytes, start, lane, records_[lane], texts_);
}

bool Decoder::merge(const Columns& out, Piece& piece) {
  std::vector<std::span<Record>> waiting;
  for (std::vector<Record>& records : records_) {
    if (!records.empty()) waiting.emplace_back(records);
  }
  while (!waiting.empty()) {
    // Of equal times the first lane's comes first, so a site stays next to its allocation.
    const auto earliest =
        std::ranges::min_element(waiting, {}, [](std::span<Record> it) { return it[0].time; });
    Record& record = earliest->front();
    if (piece.event_count == out.count || !number(record.event)) return false;
    const size_t index = piece.event_count++;
    // A thread that was interrupted after it read the clock has its event in a later batch.
    out.time[index] = position_.time = std::max(position_.time, record.time);
    out.kind[index] = static_cast<uint8_t>(record.event.kind);
    out.owner[index] = record.owner;
    out.thread[index] = record.thread;
    out.ref[index] = record.event.ref;
    out.size[index] = record.event.size;
    out.detail[index] = record.event.detail;
    *earliest = earliest->subspan(1);
    if (earliest->empty()) waiting.erase(earliest);
  }
  for (std::vector<Record>& records : records_) records.clear();
  return true;
}

bool Decoder::number(Event& event) {
  const Address key = static_cast<Address>(event.ref) + 1;
  if (event.kind == Kind::allocate || event.kind == Kind::carried) {
    event.ref = position_.allocation_count++;
    add_live({{key, static_cast<uint64_t>(event.size)}, event.ref});
  } else if (event.kind == Kind::free || event.kind == Kind::leftover) {
    const auto entry = live_.extract(key);
    if (!entry) return false;
    freed_.emplace_back(event.ref, entry->id);
    event.ref = entry->id;
    event.size = static_cast<int64_t>(entry->block.size);
  }
  return true;
}

void Decoder::add_live(const Ledger::Entry& entry) {
  if (live_.is_full()) live_.grow();
  live_.insert(entry);
}

void Decoder::number_allocations(std::span<int64_t> ids) {
  if (!std::ranges::is_sorted(freed_)) std::ranges::sort(freed_);
  for (int64_t& id : ids) {
    if (id < 0) continue;
    if (const Ledger::Entry* entry = live_.find(static_cast<Address>(id) + 1)) {
      id = entry->id;
    } else {
      const auto freed = std::ranges::lower_bound(freed_, std::pair(id, int64_t{0}));
      id = freed != freed_.end() && freed->first == id ? freed->second : -1;
    }
  }
}

}  // namespace allocscope::reader
