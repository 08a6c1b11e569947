#include <nanobind/stl/optional.h>

#include "python/bindings.hpp"
#include "simulation/caller.hpp"

namespace allocscope::python {

void bind_tensorrt(nb::module_& module) {
  using namespace nb::literals;
  using tensorrt::Allocator;
  using tensorrt::Caller;
  nb::class_<Caller::Marked>(module, "MarkedBlock")
      .def_ro("address", &Caller::Marked::address)
      .def_ro("size", &Caller::Marked::size);
  nb::class_<Caller>(module, "Caller")
      .def("__init__",
           [](Caller* self, OwnerHandle owner) { new (self) Caller(Allocator::of(*owner)); })
      .def(
          "allocate",
          [](const Caller& caller, uint64_t size, uint64_t alignment, uint32_t flags,
             Stream stream) { return caller.allocate({size, alignment, stream, flags}); },
          "size"_a, "alignment"_a, "flags"_a, "stream"_a.none(), WithoutGil())
      .def("reallocate", &Caller::reallocate, WithoutGil())
      .def("deallocate", &Caller::deallocate, "block"_a, "stream"_a.none(), WithoutGil());
}

}  // namespace allocscope::python
