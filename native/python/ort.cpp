#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include "adapters/ort/allocator.hpp"
#include "adapters/ort/environment.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {

void bind_ort(nb::module_& module) {
  module.def("ort_capsule", [](Owner& owner) -> nb::object {
    return nb::capsule(ort::allocator_for(owner, nullptr, ort::OnRefusal::return_null),
                       "OrtAllocator");
  });
  module.def("ort_is_connected", ort::is_connected);
  module.def("ort_new_arena", ort::new_arena);
  module.def("ort_new_plain_backend", ort::new_plain_backend);
  module.def(
      "ort_find_registered",
      []() -> std::pair<nb::object, nb::object> {
        ort::Registered found = ort::find_registered();
        return {nb::cast(found.ours, nb::rv_policy::reference), nb::cast(std::move(found.foreign))};
      },
      nb::sig("def ort_find_registered() -> tuple[Owner | None, Backend | None]"));
  module.def("ort_register", ort::register_owner);
  module.def("ort_unregister", ort::unregister);
}

}  // namespace allocscope::python
