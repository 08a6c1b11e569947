#include "adapters/ort/session.hpp"

#include <array>

#include "adapters/c_api.hpp"
#include "adapters/ort/arena.hpp"
#include "core/json.hpp"

namespace allocscope::ort {

bool ask_for_registered_allocator(const Api& api, void* options) {
  std::array<char, 8> value{};
  size_t size = value.size();
  auto* absent = api.call<OrtStatus*>(Fn::GetSessionConfigEntry, options, kUseEnvAllocators,
                                      value.data(), &size);
  if (absent != nullptr) api.call(Fn::ReleaseStatus, absent);
  const bool has_asked = absent == nullptr && std::string_view(value.data()) == "1";
  if (!has_asked) api.must(Fn::AddSessionConfigEntry, options, kUseEnvAllocators, "1");
  return has_asked;
}

SessionLease::SessionLease(Owner& owner, std::string_view name, bool is_shared)
    : owner_(owner), lease_(owner.begin_lease(ALLOCSCOPE_SESSION, name)), is_shared_(is_shared) {}

SessionLease::~SessionLease() {
  owner_.end_lease(lease_);
  if (is_shared_) return;
  // Kept outputs may hold the arena for longer than the environment, which a helper needs, lives.
  if (auto* arena = dynamic_cast<ArenaBackend*>(&owner_.backend())) arena->drop_helper();
  owner_.dispose();
}

SessionCreation::SessionCreation(Runtime& runtime, void* environment, bool names_nodes)
    : runtime_(runtime),
      turn_(runtime),
      environment_(environment),
      names_nodes_(names_nodes),
      shared_(runtime.take_shared_owner(environment)) {
  Journal& journal = Journal::instance();
  journal.note("{\"versions\":{\"ONNX Runtime\":" + json_string(runtime.version()) + "}}");
  if (names_nodes && !runtime.prepare_node_names(environment)) {
    journal.note(
        R"({"remark":"In this build of ONNX Runtime, allocations cannot be given their nodes."})");
  }
}

SessionCreation::~SessionCreation() {
  attempt([&] { runtime_.register_owner(environment_, shared_, names_nodes_); });
}

std::unique_ptr<Backend> SessionCreation::usual_backend(
    bool has_arena, const std::map<std::string, size_t>& config) const {
  return has_arena ? runtime_.new_arena(environment_, config) : runtime_.new_plain_backend();
}

std::unique_ptr<SessionLease> SessionCreation::use_usual_owner(const std::string& name,
                                                               bool joins_shared, bool has_arena) {
  if (joins_shared && shared_ != nullptr) return use_owner(*shared_, name);
  return use_owner(Owner::create({.name = name, .runtime = "onnxruntime", .facts = kOwnerFacts},
                                 usual_backend(has_arena)),
                   name);
}

std::unique_ptr<SessionLease> SessionCreation::use_owner(Owner& owner, std::string_view name) {
  auto lease = std::make_unique<SessionLease>(owner, name, &owner == shared_);
  runtime_.register_owner(environment_, &owner, names_nodes_);
  return lease;
}

Shrinkage::Shrinkage(std::string_view arenas) {
  while (!arenas.empty()) {
    const std::string_view arena = arenas.substr(0, arenas.find(';'));
    arenas.remove_prefix(std::min(arenas.size(), arena.size() + 1));
    if (arena == "cpu" || arena == "cpu:0") {
      of_cpu = true;
    } else {
      of_others.append(of_others.empty() ? "" : ";").append(arena);
    }
  }
}

void note_other_provider(std::string_view provider) {
  Journal::instance().unobserved("The memory of ONNX Runtime's " + std::string(provider) +
                                 " was not observed: only the CPU's allocator is.");
}

}  // namespace allocscope::ort
