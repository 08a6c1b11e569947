#include "adapters/ort/allocator.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {

void bind_ort(nb::module_& module) {
  module.def("ort_capsule", [](OwnerHandle owner) -> nb::object {
    return nb::capsule(ort::allocator_for(*owner, nullptr, ort::OnRefusal::return_null),
                       "OrtAllocator");
  });
}

}  // namespace allocscope::python
