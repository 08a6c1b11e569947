#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "python/bindings.hpp"
#include "simulation/caller.hpp"

namespace allocscope::python {

void bind_tensorrt(nb::module_& module) {
  using namespace nb::literals;
  using tensorrt::Allocator;
  using tensorrt::Caller;
  nb::class_<Allocator>(module, "GpuAllocator", nb::never_destruct())
      .def_static("of", &Allocator::of, nb::rv_policy::reference)
      .def_static("is_inside_callback", &Allocator::is_inside_callback)
      .def(
          "allocate",
          [](Allocator& allocator, uint64_t size, uint64_t alignment, uint32_t flags,
             Stream stream) { return allocator.allocate({size, alignment, stream, flags}); },
          "size"_a, "alignment"_a, "flags"_a, "stream"_a.none(), WithoutGil())
      .def("reallocate", &Allocator::reallocate, WithoutGil())
      .def("deallocate", &Allocator::deallocate, "address"_a, "stream"_a.none(), WithoutGil())
      .def("attach",
           [](Allocator& allocator, int target, std::string_view name) {
             return allocator.attach(static_cast<allocscope_borrower>(target), name);
           })
      .def("detach", &Allocator::detach)
      .def("drain", &Allocator::drain, WithoutGil())
      .def(
          "create_stream", [](Allocator& it) { return it.owner().backend().create_stream(); },
          WithoutGil())
      .def(
          "destroy_stream",
          [](Allocator& it, uintptr_t stream) { it.owner().backend().destroy_stream(stream); },
          WithoutGil());
  nb::class_<Caller::Marked>(module, "MarkedBlock")
      .def_ro("address", &Caller::Marked::address)
      .def_ro("size", &Caller::Marked::size);
  nb::class_<Caller>(module, "Caller")
      .def(nb::init<Allocator&>())
      .def(
          "allocate",
          [](const Caller& caller, uint64_t size, uint64_t alignment, uint32_t flags,
             Stream stream) { return caller.allocate({size, alignment, stream, flags}); },
          "size"_a, "alignment"_a, "flags"_a, "stream"_a.none(), WithoutGil())
      .def("reallocate", &Caller::reallocate, WithoutGil())
      .def("deallocate", &Caller::deallocate, "block"_a, "stream"_a.none(), WithoutGil());
}

}  // namespace allocscope::python
