// The environment of the `onnxruntime` Python module, where sessions look for an allocator.
// The caller serialises these calls with the creation of sessions.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/owner.hpp"

namespace allocscope::ort {

// True once the module has loaded this library as a library of custom operators.
bool is_connected();

// A new arena with these OrtArenaCfg entries. It leaves nothing registered.
std::unique_ptr<Backend> new_arena(const std::map<std::string, size_t>& config);
std::unique_ptr<Backend> new_plain_backend();

struct Registered {
  Owner* ours = nullptr;
  std::unique_ptr<Backend> foreign;  // an arena that the program registered
};
Registered find_registered();

// Sessions created from now on, if they ask for the environment's allocator, use this owner.
void register_owner(Owner& owner);
void unregister();

}  // namespace allocscope::ort
