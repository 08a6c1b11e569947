// The ONNX Runtime functions of allocscope_private.h.
#include <sstream>

#include "adapters/ort/environment.hpp"
#include "adapters/private_api.hpp"

using namespace allocscope;

bool allocscope_private_ort_is_connected() { return ort::is_connected(); }

allocscope_backend* allocscope_private_ort_new_arena(const char* config) {
  return hand_over_backend([&] {
    std::map<std::string, size_t> entries;
    std::istringstream words(config);
    for (std::string key; words >> key;) words >> entries[key];
    return ort::new_arena(entries);
  });
}

allocscope_backend* allocscope_private_ort_new_plain_backend() {
  return hand_over_backend(ort::new_plain_backend);
}

allocscope_owner* allocscope_private_ort_shared_owner() {
  return or_else<allocscope_owner*>(nullptr, [] {
    ort::Registered found = ort::find_registered();
    if (!found.foreign) return wrap(found.ours);
    // The program's own arena cannot be registered again, so its wrapper stays for good.
    return wrap(&Owner::create({"shared arena", "onnxruntime"}, std::move(found.foreign)));
  });
}

int64_t allocscope_private_ort_register(allocscope_owner* owner) {
  return attempt(
      [&] { owner == nullptr ? ort::unregister() : ort::register_owner(unwrap(owner)); });
}
