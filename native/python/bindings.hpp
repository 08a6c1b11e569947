#pragma once

#include <nanobind/nanobind.h>

namespace allocscope::python {

namespace nb = nanobind;
// For every call that can reach a handler, a backend or a wait.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bind_engine(nb::module_& module);
void bind_ort(nb::module_& module);
void bind_replay(nb::module_& module);
void bind_numpy(nb::module_& module);
void bind_mnn(nb::module_& module);
void bind_tensorrt(nb::module_& module);
void bind_cuda(nb::module_& module);
void bind_synthetic(nb::module_& module);

}  // namespace allocscope::python
