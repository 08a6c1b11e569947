#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "adapters/ort/api.hpp"
#include "adapters/ort/node_finder.hpp"
#include "core/owner.hpp"

namespace allocscope::ort {

constexpr int kOldestMinorVersion = 20;

struct ApiBase {
  const OrtApi* (*get_api)(uint32_t version);
  const char* (*version)();
};

// One loaded copy of ONNX Runtime. A process may have several: the Python module has its own, and
// so has a library such as sherpa-onnx. Never destroyed, because outputs are freed up to the end.
//
// Sessions find an allocator in their environment while they are created. So from `lock` to
// `unlock` one session is being made, and the functions that take an environment are called only
// then.
class Runtime {
 public:
  // Null if it is older than `kOldestMinorVersion`.
  static Runtime* of(const ApiBase& base);

  // The functions as they were before any was replaced.
  [[nodiscard]] Api api() const { return Api(reinterpret_cast<const OrtApi*>(functions_.data())); }
  [[nodiscard]] const OrtApi* table() const { return table_; }
  [[nodiscard]] const std::string& version() const { return version_; }
  // From 1.23 on an arena has statistics, and a run's options can be read.
  [[nodiscard]] bool is_recent() const { return minor_version_ >= 23; }

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  // The owner of the allocator that the program has registered, if it has. That allocator cannot
  // be registered again, so its wrapper stays for good. This leaves nothing registered.
  Owner* take_shared_owner(void* environment);
  // A new arena with these OrtArenaCfg entries. Nothing may be registered.
  std::unique_ptr<Backend> new_arena(void* environment,
                                     const std::map<std::string, size_t>& config);
  [[nodiscard]] std::unique_ptr<Backend> new_plain_backend() const;
  // Sessions that ask for the environment's allocator get this owner. Null unregisters.
  void register_owner(void* environment, Owner* owner, bool names_nodes);
  // Whether nodes can be named in this build. Nothing may be registered.
  bool prepare_node_names(void* environment);
  [[nodiscard]] const NodeFinder* node_finder() const {
    return node_finder_ ? &*node_finder_ : nullptr;
  }

  // The program has asked for arena shrinkage, so every later arena must be able to shrink.
  static void expect_shrinkage() { expects_shrinkage_ = true; }

 private:
  Runtime(const OrtApi* table, std::string version, int minor_version);

  const OrtApi* table_;
  std::string version_;
  int minor_version_;
  std::array<void*, 384> functions_{};
  std::recursive_mutex mutex_;
  Owner* shared_owner_ = nullptr;
  bool is_calibrated_ = false;
  std::optional<NodeFinder> node_finder_;
  static inline std::atomic<bool> expects_shrinkage_ = false;
};

// What an owner of ONNX Runtime's tells the reader about itself, as members of a JSON object.
constexpr const char* kOwnerFacts = "\"allocates_by_node\":true";

// The API of a copy of ONNX Runtime that Allocscope has met in this process, or null.
const OrtApi* connected_api();

}  // namespace allocscope::ort
