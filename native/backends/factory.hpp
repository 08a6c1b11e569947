#pragma once

#include <memory>
#include <string>

#include "core/backend.hpp"

namespace allocscope {

// Throws std::invalid_argument for an unknown name.
std::unique_ptr<Backend> make_backend(const std::string& name, const std::string& pool,
                                      uint64_t budget);

}  // namespace allocscope
