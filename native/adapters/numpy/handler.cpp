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
Owner* array_owner = nullptr;
void (*mark_site)(bool) = nullptr;
std::atomic<bool> is_observing = false;
thread_local Block allocated_block;
thread_local Block freed_block;

class ObservingBackend final : public Backend {
 public:
  ObservingBackend() : Backend({.name = "host", .is_stateless = true, .is_readable = true}) {}
  Block allocate(const Request& /*request*/) override { return allocated_block; }
  void free(const Block& block, Stream /*stream*/) override { freed_block = block; }
  void copy(Address /*to*/, Address /*from*/, uint64_t /*size*/) override {}
};

// Keeps the heap sampler from counting an array that the owner is about to count.
template <class Function, class... Arguments>
void* for_owner(Function function, Arguments... arguments) {
  static const auto* const site = new MemorySite{Account::runtime_live};
  const Journal::ForOwner label(Journal::instance(), is_observing ? site : nullptr);
  return function(arguments...);
}

void* record_allocation(void* memory, size_t size) {
  if (memory == nullptr || !is_observing) return memory;
  if (mark_site != nullptr) mark_site(true);
  allocated_block = {to_address(memory), size};
  array_owner->allocate({size});
  if (mark_site != nullptr) mark_site(false);
  return memory;
}

// Returns the block's size, or 0 for an array that is older than the recording.
size_t record_free(void* memory) {
  if (!array_owner->owns(to_address(memory))) return 0;
  array_owner->free(to_address(memory));
  return freed_block.size;
}

}  // namespace

std::unique_ptr<Backend> new_backend() { return std::make_unique<ObservingBackend>(); }

void observe(void* handler, Owner& owner, void (*mark)(bool is_before)) {
  mark_site = mark;
  is_observing = true;
  if (array_owner != nullptr) return;
  array_owner = &owner;
  Functions& functions = static_cast<MemoryHandler*>(handler)->functions;
  theirs = functions;
  functions.malloc = [](void* it, size_t size) {
    return record_allocation(for_owner(theirs.malloc, it, size), size);
  };
  functions.calloc = [](void* it, size_t count, size_t size) {
    return record_allocation(for_owner(theirs.calloc, it, count, size), count * size);
  };
  functions.realloc = [](void* it, void* memory, size_t size) -> void* {
    // The free is recorded first, because another thread may be given the old address at once.
    const size_t old_size = record_free(memory);
    if (void* moved = for_owner(theirs.realloc, it, memory, size))
      return record_allocation(moved, size);
    record_allocation(memory, old_size);
    return nullptr;
  };
  functions.free = [](void* it, void* memory, size_t size) {
    record_free(memory);
    theirs.free(it, memory, size);
  };
}

void stop_observing() { is_observing = false; }

}  // namespace allocscope::numpy
