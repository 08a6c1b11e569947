// MNN has no allocator interface, but takes all its tensors' memory through three functions.
#pragma once

#include <string>

#include "core/owner.hpp"

namespace allocscope::mnn {

// Takes the place of those in the loaded extension at `path`, for good: a block may be freed at
// any later time. Throws, with nothing changed, if it does not call them as expected.
void intercept(const std::string& path);

// New blocks come from `owner`, or from MNN itself if it is null. A block always goes back to
// where it came from.
void route_to(Owner* owner);

}  // namespace allocscope::mnn
