#include "python/bindings.hpp"

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace allocscope::python;
  // Owners outlive the interpreter on purpose.
  nb::set_leak_warnings(false);
  bind_engine(module);
  bind_ort(module);
  bind_replay(module);
  bind_numpy(module);
  bind_mnn(module);
  bind_tensorrt(module);
  bind_cuda(module);
  bind_synthetic(module);
}
