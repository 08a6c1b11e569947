#include "adapters/numpy/handler.hpp"

#include <array>
#include <atomic>

namespace allocscope::numpy {
namespace {

struct Functions {
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* memory, size_t size);
  void (*free)(void* context, void* memory, size_t size);
};

struct MemoryHandler {  // NEP 49
  std::array<char, 127> name;
  uint8_t version;
  Functions functions;
};

Functions theirs{};
Owner* booker = nullptr;
void (*mark_site)(bool) = nullptr;
std::atomic<bool> is_observing = false;
thread_local Block arriving;
thread_local Block leaving;

class BookedBackend final : public Backend {
 public:
  BookedBackend() : Backend({.name = "host", .is_stateless = true}) {}
  Block allocate(const Request& /*request*/) override { return arriving; }
  void free(const Block& block, Stream /*stream*/) override { leaving = block; }
  void copy(Address /*to*/, Address /*from*/, uint64_t /*size*/) override {}
};

void* book(void* memory, size_t size) {
  if (memory == nullptr || !is_observing) return memory;
  if (mark_site != nullptr) mark_site(true);
  arriving = {to_address(memory), size};
  booker->allocate({size});
  if (mark_site != nullptr) mark_site(false);
  return memory;
}

// Returns the block's size, or 0 for an array that is older than the recording.
size_t unbook(void* memory) {
  if (!booker->owns(to_address(memory))) return 0;
  booker->free(to_address(memory));
  return leaving.size;
}

}  // namespace

std::unique_ptr<Backend> new_backend() { return std::make_unique<BookedBackend>(); }

void observe(void* handler, Owner& owner, void (*mark)(bool is_before)) {
  mark_site = mark;
  is_observing = true;
  if (booker != nullptr) return;
  booker = &owner;
  Functions& functions = static_cast<MemoryHandler*>(handler)->functions;
  theirs = functions;
  functions.malloc = [](void* it, size_t size) { return book(theirs.malloc(it, size), size); };
  functions.calloc = [](void* it, size_t count, size_t size) {
    return book(theirs.calloc(it, count, size), count * size);
  };
  functions.realloc = [](void* it, void* memory, size_t size) -> void* {
    // Unbooked first, because another thread may be given the old address at once.
    const size_t old_size = unbook(memory);
    if (void* moved = theirs.realloc(it, memory, size)) return book(moved, size);
    book(memory, old_size);
    return nullptr;
  };
  functions.free = [](void* it, void* memory, size_t size) {
    unbook(memory);
    theirs.free(it, memory, size);
  };
}

void stop_observing() { is_observing = false; }

}  // namespace allocscope::numpy
