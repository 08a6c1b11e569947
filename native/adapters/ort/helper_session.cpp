#include "adapters/ort/helper_session.hpp"

#include <cstdlib>

namespace allocscope::ort {
namespace {

// ONNX for y = Identity(x), both float[1].
constexpr char kModel[] =
    "\x08\x08"                                                            // IR version 8
    "\x42\x02\x10\x0d"                                                    // operator set 13
    "\x3a\x37"                                                            // the graph:
    "\x0a\x10\x0a\x01x\x12\x01y\x22\x08Identity"                          //   node
    "\x12\x01g"                                                           //   name
    "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01"   //   input
    "\x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01";  //   output
constexpr int kFloat = 1;

}  // namespace

HelperSession::HelperSession(Api api, void* environment) : api_(api) {
  const auto options = api.make(Fn::CreateSessionOptions, Fn::ReleaseSessionOptions);
  api.must(Fn::SetIntraOpNumThreads, options.get(), 1);
  api.must(Fn::DisableMemPattern, options.get());
  api.must(Fn::AddSessionConfigEntry, options.get(), "session.use_env_allocators", "1");
  session_ = api.make(Fn::CreateSessionFromArray, Fn::ReleaseSession, environment, kModel,
                      sizeof kModel - 1, options.get());
  allocator_ = api.make(Fn::CreateAllocator, Fn::ReleaseAllocator, session_.get(),
                        api.cpu_info(kArenaAllocator).get());
}

int64_t HelperSession::reserved_bytes() const {
  OrtKeyValuePairs* stats = nullptr;
  api_.check(members(allocator()).GetStats(allocator(), &stats));
  const char* text = api_.call<const char*>(Fn::GetKeyValue, stats, "TotalAllocated");
  const int64_t bytes = text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
  api_.call(Fn::ReleaseKeyValuePairs, stats);
  return bytes;
}

void HelperSession::shrink() const {
  const auto options = api_.make(Fn::CreateRunOptions, Fn::ReleaseRunOptions);
  api_.must(Fn::AddRunConfigEntry, options.get(), "memory.enable_memory_arena_shrinkage", "cpu:0");
  // Both tensors are ours, so the run takes nothing from the arena.
  const auto info = api_.cpu_info(kDeviceAllocator);
  const int64_t shape = 1;
  const auto tensor = [&](float* data) {
    return api_.make(Fn::CreateTensorWithDataAsOrtValue, Fn::ReleaseValue, info.get(), data,
                     sizeof(float), &shape, size_t{1}, kFloat);
  };
  float x = 0;
  float y = 0;
  const auto input = tensor(&x);
  const auto output = tensor(&y);
  void* values[] = {input.get(), output.get()};
  const char* names[] = {"x", "y"};
  api_.must(Fn::Run, session_.get(), options.get(), &names[0], &values[0], size_t{1}, &names[1],
            size_t{1}, &values[1]);
}

}  // namespace allocscope::ort
