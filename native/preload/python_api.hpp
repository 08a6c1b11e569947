// CPython's C interface, found by name because this library links no Python.
#pragma once

#include "preload/next.hpp"

namespace allocscope::preload {

struct Object;

// `find_python` sets these two, which are needed inside malloc, where no name can be looked up.
inline int (*is_initialised)() = nullptr;
inline int (*add_pending_call)(int (*)(void*), void*) = nullptr;

template <class Result, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  return find_global<Result(Arguments...)>(name)(arguments...);
}

}  // namespace allocscope::preload
