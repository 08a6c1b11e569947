#include <nanobind/stl/unique_ptr.h>

#include "adapters/numpy/handler.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {
namespace {

constexpr size_t kDefaultHandlerSlot = 306;  // in NumPy's table of C functions, since 1.22
PyObject* take_stack = nullptr;

void set_site(bool is_before) {
  thread_local bool is_inside = false;  // Python code may make arrays itself
  if (is_inside || !nb::is_alive() || PyGILState_Check() == 0) return;
  is_inside = true;
  const nb::error_scope pending;
  Py_XDECREF(PyObject_CallFunction(take_stack, "i", static_cast<int>(is_before)));
  PyErr_Clear();
  is_inside = false;
}

}  // namespace

void bind_numpy(nb::module_& module) {
  module.def("numpy_backend", numpy::new_backend);
  module.def(
      "numpy_observe",
      [](nb::handle api, Owner& owner, nb::object before) {
        auto* const* table = static_cast<void* const*>(PyCapsule_GetPointer(api.ptr(), nullptr));
        if (table == nullptr) throw nb::python_error();
        PyObject* capsule = *static_cast<PyObject* const*>(table[kDefaultHandlerSlot]);
        void* handler = PyCapsule_GetPointer(capsule, "mem_handler");
        if (handler == nullptr) throw nb::python_error();
        take_stack = before.is_none() ? nullptr : before.release().ptr();
        numpy::observe(handler, owner, take_stack == nullptr ? nullptr : set_site);
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def("numpy_stop_observing", numpy::stop_observing);
}

}  // namespace allocscope::python
