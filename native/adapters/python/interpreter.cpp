#include "adapters/python/interpreter.hpp"

#include <stdexcept>

#include "core/system.hpp"

namespace allocscope::python {
namespace {

template <class Type>
Type* symbol(const char* name) noexcept {
  // With no library named, the search covers the program and all that it loaded globally. Any
  // CPython that could load ctypes exports these there.
  return reinterpret_cast<Type*>(sys::find_symbol(nullptr, name));
}

struct Api {
  int (*is_initialized)() = symbol<int()>("Py_IsInitialized");
  int (*holds_gil)() = symbol<int()>("PyGILState_Check");
  int (*take_gil)() = symbol<int()>("PyGILState_Ensure");
  void (*release_gil)(int) = symbol<void(int)>("PyGILState_Release");
  void (*add_reference)(Object*) = symbol<void(Object*)>("Py_IncRef");
  void (*drop_reference)(Object*) = symbol<void(Object*)>("Py_DecRef");
  void (*fetch_error)(Object**, Object**,
                      Object**) = symbol<void(Object**, Object**, Object**)>("PyErr_Fetch");
  void (*restore_error)(Object*, Object*,
                        Object*) = symbol<void(Object*, Object*, Object*)>("PyErr_Restore");
  Object* (*current_error)() = symbol<Object*()>("PyErr_Occurred");
  int (*error_is)(Object*) = symbol<int(Object*)>("PyErr_ExceptionMatches");
  int (*call_soon)(int (*)(void*), void*) = symbol<int(int (*)(void*), void*)>("Py_AddPendingCall");
  Object* (*new_tuple)(intptr_t) = symbol<Object*(intptr_t)>("PyTuple_New");
  int (*set_item)(Object*, intptr_t,
                  Object*) = symbol<int(Object*, intptr_t, Object*)>("PyTuple_SetItem");
  Object* (*new_integer)(uint64_t) = symbol<Object*(uint64_t)>("PyLong_FromUnsignedLongLong");
  int64_t (*integer_value)(Object*) = symbol<int64_t(Object*)>("PyLong_AsLongLong");
  Object* (*call)(Object*, Object*) = symbol<Object*(Object*, Object*)>("PyObject_CallObject");
  void* (*capsule_pointer)(Object*, const char*) =
      symbol<void*(Object*, const char*)>("PyCapsule_GetPointer");
  Object* none = symbol<Object>("_Py_NoneStruct");
  Object* exception_class = *symbol<Object*>("PyExc_Exception");
};

const Api& api() {
  static const Api found;
  return found;
}

struct Error {
  Object* type = nullptr;
  Object* value = nullptr;
  Object* traceback = nullptr;

  void fetch() { api().fetch_error(&type, &value, &traceback); }
  void restore() const { api().restore_error(type, value, traceback); }
};

// Holds the GIL, and sets aside the exception that is propagating, if there is one: memory is often
// freed while Python unwinds a frame. An exception that is raised inside is dropped.
class Entered {
 public:
  Entered() : gil_(api().take_gil()) { propagating_.fetch(); }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    propagating_.restore();
    api().release_gil(gil_);
  }

 private:
  int gil_;
  Error propagating_;
};

// Python runs signal handlers in whatever code is running, which may be our function. Their
// KeyboardInterrupt or SystemExit is meant for the program, so it is raised again there.
void pass_on_interruption() {
  if (api().error_is(api().exception_class) != 0) return;
  static Error interruption;  // guarded by the GIL
  if (interruption.type != nullptr) return;
  interruption.fetch();
  api().call_soon(
      [](void*) {
        interruption.restore();
        interruption = {};
        return -1;
      },
      nullptr);
}

}  // namespace

bool is_running() { return api().is_initialized() != 0; }
bool holds_gil() { return is_running() && api().holds_gil() != 0; }
bool is_none(const Object* object) { return object == api().none; }

void* capsule_pointer(Object* capsule, const char* name) {
  const Entered entered;
  void* pointer = api().capsule_pointer(capsule, name);
  if (pointer == nullptr) throw std::invalid_argument("an object is not the expected capsule");
  return pointer;
}

Function::Function(Object* function) : function_(function) { api().add_reference(function); }

Function::~Function() {
  if (!is_running()) return;
  const Entered entered;
  api().drop_reference(function_);
}

std::optional<int64_t> Function::operator()(std::initializer_list<uint64_t> arguments) const {
  if (!is_running()) return std::nullopt;
  const Entered entered;
  Object* tuple = api().new_tuple(static_cast<intptr_t>(arguments.size()));
  if (tuple == nullptr) return std::nullopt;
  intptr_t index = 0;
  for (const uint64_t argument : arguments) {
    api().set_item(tuple, index++, api().new_integer(argument));
  }
  Object* result = api().current_error() == nullptr ? api().call(function_, tuple) : nullptr;
  const int64_t value = result == nullptr ? 0 : api().integer_value(result);
  api().drop_reference(result);
  api().drop_reference(tuple);
  if (api().current_error() == nullptr) return value;
  pass_on_interruption();
  return std::nullopt;
}

}  // namespace allocscope::python
