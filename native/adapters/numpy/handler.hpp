#pragma once

#include <memory>

#include "core/owner.hpp"

namespace allocscope::numpy {

// Books the blocks of NumPy's own functions, which stay in charge of the memory.
std::unique_ptr<Backend> new_backend();

// Puts the owner into NumPy's default PyDataMem_Handler. A handler set through NumPy's interface
// would hold for one thread only, so the default one is changed in place. `mark`, which may be
// null, is called before and after each allocation is booked.
void observe(void* handler, Owner& owner, void (*mark)(bool is_before));
// New arrays are no longer booked. Frees still are, for as long as the process lives.
void stop_observing();

}  // namespace allocscope::numpy
