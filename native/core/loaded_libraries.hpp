// Looks into the libraries that the process has loaded. The functions are in system.cpp.
#pragma once

#include <cstddef>
#include <span>

namespace allocscope::sys {

// Whether a library is loaded whose path contains this text.
bool has_library(const char* part_of_path);
// The constants with addresses in them, such as virtual tables, of the library that has one at this
// address. It is empty if no library does.
std::span<void*> relocated_constants_around(const void* address);
bool make_writable(const void* address, size_t bytes);

}  // namespace allocscope::sys
