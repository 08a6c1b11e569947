#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "python/bindings.hpp"
#include "simulation/player.hpp"

namespace allocscope::python {

void bind_replay(nb::module_& module) {
  using replay::Player;
  using Steps = nb::ndarray<nb::numpy, const int64_t, nb::shape<-1, 4>, nb::c_contig>;
  nb::class_<Player>(module, "Player")
      .def("__init__",
           [](Player* self, OwnerHandle owner, const std::vector<nb::bytes>& sites,
              size_t allocation_count) {
             std::vector<std::string> names;
             names.reserve(sites.size());
             for (const nb::bytes& site : sites) names.emplace_back(site.c_str());
             new (self) Player(*owner, std::move(names), allocation_count);
           })
      .def("play", [](Player& player, const Steps& steps) {
        const nb::gil_scoped_release unlocked;
        return player.play({reinterpret_cast<const replay::Step*>(steps.data()), steps.shape(0)});
      });
}

}  // namespace allocscope::python
