// Models of a node or two, for the sessions that Allocscope makes for itself.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "adapters/ort/api.hpp"

namespace allocscope::ort {

struct TinyNode {
  std::string_view name, op_type, input, output;
};

// A session of these nodes, from "x" to "y", both float[1]. It takes the environment's allocator
// and logs nothing. `options` may hold more, such as a custom operator.
Api::Object tiny_session(const Api& api, void* environment, std::initializer_list<TinyNode> nodes,
                         const Api::Object& options);
// Both tensors are the caller's, so they take nothing from the allocator.
void run_tiny_session(const Api& api, void* session, void* run_options);

}  // namespace allocscope::ort
