// Stacks allocations on a grid of pixels. NumPy would need an array of every band by every column.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <vector>

#include "python/reader/bindings.hpp"

namespace allocscope::python {
namespace {

template <class Value>
using List = nb::ndarray<nb::numpy, const Value, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Grid = nb::ndarray<nb::numpy, uint16_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Each band covers the columns from its first up to its last, and lies on the bands before it.
// `floor` is the height of the lowest one's underside above the grid's last row, in pixels.
void stack_bands(const List<int64_t>& firsts, const List<int64_t>& lasts,
                 const List<double>& thicknesses, double floor, const Grid& grid) {
  if (firsts.size() != thicknesses.size() || lasts.size() != thicknesses.size()) {
    throw std::invalid_argument("the bands' columns differ in length");
  }
  const nb::gil_scoped_release unlocked;
  const auto pixels = grid.view();
  const auto height = static_cast<int>(grid.shape(0));
  const auto width = static_cast<int64_t>(grid.shape(1));
  std::vector<double> tops(width, floor);
  std::vector<int> filled(width);
  for (size_t band = 0; band < thicknesses.size(); ++band) {
    const double thickness = thicknesses(band);
    const int64_t last = std::min(lasts(band), width);
    for (int64_t column = std::max<int64_t>(firsts(band), 0); column < last; ++column) {
      const double top = tops[column] += thickness;
      for (int& row = filled[column]; row + 0.5 < top && row < height; ++row) {
        pixels(height - 1 - row, column) = static_cast<uint16_t>(band);
      }
    }
  }
}

}  // namespace

void bind_bands(nb::module_& module) {
  module.def("stack_bands", stack_bands, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
}

}  // namespace allocscope::python
