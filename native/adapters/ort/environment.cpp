#include "adapters/ort/environment.hpp"

#include <vector>

#include "adapters/c_api.hpp"
#include "adapters/ort/allocator.hpp"
#include "adapters/ort/arena.hpp"

namespace allocscope::ort {
namespace {

constexpr uint32_t kOldestApi = 23;
constexpr int kLogWarnings = 2;

struct ApiBase {
  const OrtApi* (*get_api)(uint32_t version);
};

const OrtApi* table = nullptr;
void* environment = nullptr;  // never released: outputs are freed up to the end of the process

Api api() {
  if (environment == nullptr) throw std::logic_error("ONNX Runtime is not connected");
  return Api(table);
}

std::unique_ptr<HelperSession> new_helper() {
  return std::make_unique<HelperSession>(api(), environment);
}

}  // namespace

bool is_connected() { return environment != nullptr; }

std::unique_ptr<Backend> new_arena(const std::map<std::string, size_t>& config) {
  std::vector<const char*> keys;
  std::vector<size_t> values;
  for (const auto& [key, value] : config) {
    keys.push_back(key.c_str());
    values.push_back(value);
  }
  const auto arena_config = api().make(Fn::CreateArenaCfgV2, Fn::ReleaseArenaCfg, keys.data(),
                                       values.data(), keys.size());
  unregister();
  api().must(Fn::CreateAndRegisterAllocator, environment, api().cpu_info(kArenaAllocator).get(),
             arena_config.get());
  auto helper = new_helper();
  unregister();
  return std::make_unique<ArenaBackend>(std::move(helper));
}

std::unique_ptr<Backend> new_plain_backend() { return std::make_unique<PlainBackend>(api()); }

Registered find_registered() {
  auto helper = new_helper();
  last_asked() = nullptr;
  std::ignore = helper->reserved_bytes();
  if (last_asked() != nullptr) return {last_asked(), nullptr};
  // With nothing registered each session has an arena of its own. An allocator's info is a member
  // of it, so two sessions share an allocator exactly if they give the same address.
  const auto second = new_helper();
  const auto info = [](const HelperSession& it) {
    return members(it.allocator()).Info(it.allocator());
  };
  if (info(*helper) != info(*second)) return {};
  return {nullptr, std::make_unique<ArenaBackend>(std::move(helper))};
}

void register_owner(Owner& owner) {
  unregister();
  api().must(Fn::RegisterAllocator, environment, allocator_for(owner, table, OnRefusal::raise));
}

void unregister() {
  // It fails only when nothing is registered.
  const auto info = api().cpu_info(kDeviceAllocator);
  auto* status = api().call<OrtStatus*>(Fn::UnregisterAllocator, environment, info.get());
  if (status != nullptr) api().call(Fn::ReleaseStatus, status);
}

}  // namespace allocscope::ort

// The Python module exports no C API, but it hands its own to a library of custom operators.
extern "C" OrtStatus* RegisterCustomOps(void* /*session_options*/, const void* api_base) {
  using namespace allocscope::ort;
  if (environment != nullptr) return nullptr;
  table = static_cast<const ApiBase*>(api_base)->get_api(kOldestApi);
  if (table == nullptr) return nullptr;
  return Api(table).call<OrtStatus*>(Fn::CreateEnv, kLogWarnings, "allocscope", &environment);
}
