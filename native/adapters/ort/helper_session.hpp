#pragma once

#include "adapters/ort/api.hpp"

namespace allocscope::ort {

// A session of one Identity node on the environment's allocator. ONNX Runtime gives out an arena,
// and shrinks it, only through a session.
class HelperSession {
 public:
  HelperSession(Api api, void* environment);

  [[nodiscard]] OrtAllocator* allocator() const {
    return static_cast<OrtAllocator*>(allocator_.get());
  }
  [[nodiscard]] int64_t reserved_bytes() const;
  void shrink() const;

 private:
  Api api_;
  Api::Object session_;
  Api::Object allocator_;
};

}  // namespace allocscope::ort
