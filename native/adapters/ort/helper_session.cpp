#include "adapters/ort/helper_session.hpp"

#include "adapters/ort/tiny_model.hpp"

namespace allocscope::ort {

HelperSession::HelperSession(Api api, void* environment) : api_(api) {
  const auto options = api.make(Fn::CreateSessionOptions, Fn::ReleaseSessionOptions);
  api.must(Fn::DisableMemPattern, options.get());
  session_ = tiny_session(api, environment, {{"", "Identity", "x", "y"}}, options);
}

Api::Object HelperSession::allocator() const {
  return api_.make(Fn::CreateAllocator, Fn::ReleaseAllocator, session_.get(),
                   api_.cpu_info(kArenaAllocator).get());
}

void HelperSession::shrink() const {
  const auto options = api_.make(Fn::CreateRunOptions, Fn::ReleaseRunOptions);
  api_.must(Fn::AddRunConfigEntry, options.get(), kShrinkage, "cpu:0");
  run_tiny_session(api_, session_.get(), options.get());
}

}  // namespace allocscope::ort
