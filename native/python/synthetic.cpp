#include "python/bindings.hpp"
#include "simulation/churn.hpp"

namespace allocscope::python {

void bind_synthetic(nb::module_& module) {
  using namespace synthetic;
  nb::class_<Churn>(module, "Churn")
      .def("__init__",
           [](Churn* self, OwnerHandle owner, uint8_t sizes, uint64_t smallest, uint64_t largest,
              uint8_t lifetimes, size_t slots, uint64_t seed) {
             const Shape shape{static_cast<Sizes>(sizes), smallest, largest,
                               static_cast<Lifetimes>(lifetimes), slots};
             new (self) Churn(*owner, shape, seed);
           })
      .def("run", &Churn::run, WithoutGil())
      .def("free_all", &Churn::free_all, WithoutGil());
}

}  // namespace allocscope::python
