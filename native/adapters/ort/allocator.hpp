#pragma once

#include "adapters/ort/api.hpp"
#include "core/owner.hpp"

namespace allocscope::ort {

enum class OnRefusal : uint8_t {
  return_null,
  // ONNX Runtime's kernels do not check for null, but they do turn an exception into an error.
  raise,
};

// An OrtAllocator over `owner`. Like the owner it is never destroyed, and asking again with the
// same arguments gives the same one.
OrtAllocator* allocator_for(Owner& owner, const OrtApi* api, OnRefusal on_refusal);

// The owner that last answered GetStats on this thread. It tells our allocators from others'
// when ONNX Runtime hands one back inside wrappers of its own.
Owner*& last_asked();

}  // namespace allocscope::ort
