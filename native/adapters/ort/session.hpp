// How a session gets its owner, for Python's sessions and for those of native hosts alike.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "adapters/ort/gpu_arenas.hpp"
#include "adapters/ort/runtime.hpp"

namespace allocscope::ort {

// A session's claim on its owners. Destroy it after the session.
class SessionLease {
 public:
  SessionLease(Owner& owner, std::string_view name, bool is_shared, Rules gpu_rules,
               bool names_nodes);
  SessionLease(const SessionLease&) = delete;
  SessionLease& operator=(const SessionLease&) = delete;
  ~SessionLease();

  [[nodiscard]] Owner& owner() const { return owner_; }
  [[nodiscard]] GpuLeases& on_gpu() { return on_gpu_; }

 private:
  Owner& owner_;
  uint64_t lease_;
  bool is_shared_;
  GpuLeases on_gpu_;
};

// Lasts while one session is created. Other threads' sessions wait for their turn.
class SessionCreation {
 public:
  SessionCreation(Runtime& runtime, void* environment, bool names_nodes);
  SessionCreation(const SessionCreation&) = delete;
  SessionCreation& operator=(const SessionCreation&) = delete;
  ~SessionCreation();

  // Makes the session's options ask for the environment's allocator, and returns whether they
  // already did. They must be a copy: the program's own are never changed.
  bool ask_for_owner(void* options);
  // For a session whose CUDA provider may not be loaded yet. `rules` are for its owner on the GPU.
  void expect_gpu(Rules rules);
  // What the session would have had alone: an arena, or the plain allocator.
  [[nodiscard]] std::unique_ptr<Backend> usual_backend(
      bool has_arena, const std::map<std::string, size_t>& config = {}) const;
  // Registers the session's owner: the shared one if it joins one, and otherwise a new one.
  std::unique_ptr<SessionLease> use_usual_owner(const std::string& name, bool joins_shared,
                                                bool has_arena);
  // The same for an owner that the caller has made.
  std::unique_ptr<SessionLease> use_owner(Owner& owner, std::string_view name);

 private:
  Runtime& runtime_;
  std::lock_guard<Runtime> turn_;
  void* environment_;
  bool names_nodes_;
  Owner* shared_;
  Rules gpu_rules_;
  bool has_shared_gpu_allocator_ = false;
  bool keeps_own_allocators_ = false;
};

// Splits the value of the run option that asks for shrinkage, such as "cpu:0;gpu:0". A run fails if
// it names a wrapped arena, so the CPU's is left out and its owner is trimmed after the run.
struct Shrinkage {
  explicit Shrinkage(std::string_view arenas);

  bool of_cpu = false;
  std::string of_others;
};

// Says that the memory of an execution provider, such as "OpenVINOExecutionProvider", is not
// observed.
void note_other_provider(std::string_view provider);

}  // namespace allocscope::ort
