#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings.hpp"
#include "simulation/player.hpp"

namespace allocscope::python {

void bind_replay(nb::module_& module) {
  using replay::Player;
  using Steps = nb::ndarray<nb::numpy, const int64_t, nb::shape<-1, 4>, nb::c_contig>;
  nb::class_<Player>(module, "Player")
      .def(nb::init<Owner&, std::vector<std::string>, size_t>())
      .def("play", [](Player& player, const Steps& steps) {
        const nb::gil_scoped_release unlocked;
        return player.play({reinterpret_cast<const replay::Step*>(steps.data()), steps.shape(0)});
      });
}

}  // namespace allocscope::python
