#pragma once

#include "adapters/ort/api.hpp"

namespace allocscope::ort {

// A session of one Identity node on the environment's allocator. ONNX Runtime gives out an arena,
// and shrinks it, only through a session.
class HelperSession {
 public:
  HelperSession(Api api, void* environment);

  // It keeps the allocator alive, also after this session has ended.
  [[nodiscard]] Api::Object allocator() const;
  void shrink() const;
  [[nodiscard]] void* native() const { return session_.get(); }

 private:
  Api api_;
  Api::Object session_;
};

}  // namespace allocscope::ort
