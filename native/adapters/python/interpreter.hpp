// Calls into the CPython of this process, whichever version it is.
//
// The library links no Python. It looks up a few functions of the stable ABI when Python first
// hands it an object. A ctypes callback would not do: it loses an exception that is propagating,
// and it crashes after the interpreter has shut down.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "allocscope_private.h"

namespace allocscope::python {

using Object = allocscope_python_object;

// False from the moment at which the interpreter begins to shut down.
bool is_running();
bool holds_gil();
bool is_none(const Object* object);
// Needs the GIL. Throws std::invalid_argument unless the object is a capsule of that name.
void* capsule_pointer(Object* capsule, const char* name);

// A reference to a Python function from integers to an integer.
class Function {
 public:
  // Needs the GIL.
  explicit Function(Object* function);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  // May be called from any thread at any time. There is no result if the interpreter has shut
  // down, or if the function raises an exception or returns no integer.
  std::optional<int64_t> operator()(std::initializer_list<uint64_t> arguments) const;

 private:
  Object* function_;
};

}  // namespace allocscope::python
