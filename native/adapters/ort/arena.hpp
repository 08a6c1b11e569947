#pragma once

#include <exception>
#include <map>
#include <memory>
#include <mutex>

#include "adapters/ort/helper_session.hpp"
#include "core/backend.hpp"

namespace allocscope::ort {

// What the arena threw at this thread's last request, until the adapter passes it on.
std::exception_ptr& arena_failure();

// ONNX Runtime's own arena, so that observing a session does not change its memory.
//
// The arena tells only its total. A block outside all known regions means that it has grown, and
// is the first of the new region. So regions can be inferred, and the total is asked for rarely.
class ArenaBackend final : public Backend {
 public:
  explicit ArenaBackend(std::unique_ptr<HelperSession> helper);

  Block allocate(const Request& request) override;
  void free(const Block& block, Stream stream) override;
  void copy(Address to, Address from, uint64_t size) override;
  void trim() override;
  void release() override;
  OrtStatus* stats(OrtKeyValuePairs** out) const;

 private:
  struct Region {
    uint64_t size = 0;
    int64_t blocks = 0;
    bool is_lasting = false;  // made by Reserve, and given back with its one block
  };
  using Regions = std::map<Address, Region>;

  Regions::iterator region_of(Address address);
  void drop(Regions::iterator region);
  // Makes the reported bytes equal `total`, with bytes of unknown place.
  void reconcile(int64_t total);

  std::mutex mutex_;
  std::unique_ptr<HelperSession> helper_;
  Regions regions_;
  int64_t placed_ = 0;
  int64_t unplaced_ = 0;
  bool is_counted_ = false;
};

// ONNX Runtime's plain CPU allocator, which a session uses when its arena is off.
class PlainBackend final : public Backend {
 public:
  explicit PlainBackend(const Api& api);

  Block allocate(const Request& request) override;
  void free(const Block& block, Stream stream) override;
  void copy(Address to, Address from, uint64_t size) override;

 private:
  OrtAllocator* allocator_ = nullptr;
};

}  // namespace allocscope::ort
