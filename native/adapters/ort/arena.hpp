#pragma once

#include <exception>
#include <map>
#include <memory>
#include <mutex>

#include "adapters/ort/helper_session.hpp"
#include "core/backend.hpp"
#include "core/fork_safe_mutex.hpp"

namespace allocscope::ort {

// What the arena threw at this thread's last request, until the adapter passes it on.
std::exception_ptr& arena_failure();

// ONNX Runtime's own arena, so that observing a session does not change its memory.
//
// The arena tells only its total. A block outside all known regions means that it has grown, and
// is the first of the new region. So regions can be inferred, and the total is asked for rarely.
class ArenaBackend final : public Backend {
 public:
  struct Facts {
    bool has_statistics;      // from ONNX Runtime 1.23 on
    bool is_unused;           // nothing has been allocated from it yet
    bool keeps_first_region;  // when it shrinks, as one that grows by doubling does
    int device = -1;          // -1 is the host
  };

  // Without a helper it cannot shrink.
  ArenaBackend(Api api, Api::Object arena, std::unique_ptr<HelperSession> helper, Facts facts);
  // How many arenas have a helper.
  static int helper_count();
  void drop_helper();
  // For an arena that ONNX Runtime itself may have shrunk.
  void update_reserved_bytes();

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

  [[nodiscard]] OrtAllocator* arena() const { return static_cast<OrtAllocator*>(arena_.get()); }
  [[nodiscard]] int64_t reported_total() const;
  void drop_emptied_regions();
  Regions::iterator region_of(Address address);
  void drop(Regions::iterator region);
  // Makes the reported bytes equal `total`, with bytes of unknown place.
  void reconcile(int64_t total);

  ForkSafeMutex mutex_;
  Api api_;
  Api::Object arena_;
  Facts facts_;
  Address first_region_ = 0;
  std::unique_ptr<HelperSession> helper_;
  Regions regions_;
  int64_t placed_ = 0;
  int64_t unplaced_ = 0;
  bool is_counted_ = false;
};

// An allocator that is no arena: ONNX Runtime's plain one, or one that the program has registered.
class PlainBackend final : public Backend {
 public:
  explicit PlainBackend(Api::Object allocator);

  Block allocate(const Request& request) override;
  void free(const Block& block, Stream stream) override;
  void copy(Address to, Address from, uint64_t size) override;

 private:
  Api::Object object_;
  OrtAllocator* allocator_;
};

}  // namespace allocscope::ort
