// The module that reads files. It is portable, and does not link the engine.
#include "python/reader/bindings.hpp"

NB_MODULE(_reader, module) {  // NOLINT(performance-unnecessary-value-param)
  allocscope::python::bind_reader(module);
  allocscope::python::bind_bands(module);
  allocscope::python::bind_pickle(module);
}
