#include "backends/factory.hpp"

#include "backends/host.hpp"

namespace allocscope {

std::unique_ptr<Backend> make_backend(const std::string& name, const std::string& pool,
                                      uint64_t /*budget*/) {
  if (name == "host" && pool.empty()) return std::make_unique<HostBackend>();
  throw std::invalid_argument("unknown backend '" + name + "'; the choices are: host");
}

}  // namespace allocscope
