#include "adapters/cupy/allocator.hpp"

#include <new>

#include "core/owner.hpp"

namespace allocscope::cupy {
namespace {

constexpr uint64_t kAlignment = 256;  // what cudaMalloc promises

class Refused final : public std::bad_alloc {
 public:
  Refused(size_t size, const std::string& reason)
      : text_("A request for " + std::to_string(size) + " bytes was refused: " + reason + ".") {}
  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  // a string that copies without throwing
};

}  // namespace

void* allocate(void* owner, size_t size, int device) {
  Owner& self = *static_cast<Owner*>(owner);
  if (const int own = self.backend().traits().device; own >= 0 && own != device) {
    throw Refused(size, "it is for device " + std::to_string(device) +
                            ", and the owner is on device " + std::to_string(own));
  }
  const Outcome outcome = self.allocate({size, kAlignment});
  if (outcome.status != ALLOCSCOPE_OK) throw Refused(size, last_error());
  return to_pointer(outcome.address);
}

void free(void* owner, void* memory, int /*device*/) {
  static_cast<Owner*>(owner)->free(to_address(memory));
}

}  // namespace allocscope::cupy
