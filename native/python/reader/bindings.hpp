#pragma once

#include <nanobind/nanobind.h>

namespace allocscope::python {

namespace nb = nanobind;

void bind_bands(nb::module_& module);
void bind_pickle(nb::module_& module);
void bind_reader(nb::module_& module);

}  // namespace allocscope::python
