#include <atomic>

#include "adapters/ort/allocator.hpp"
#include "adapters/ort/runtime.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {
namespace {

// ONNX Runtime may be loaded after a capsule was made, so it is looked for until it is found.
const OrtApi* loaded_api() {
  static std::atomic<const OrtApi*> found = nullptr;
  if (found != nullptr || !nb::is_alive()) return found;
  const nb::gil_scoped_acquire acquired;
  try {
    const auto find = nb::module_::import_("inspector.runtimes.ort.lookup").attr("find_runtime");
    const auto* base = static_cast<const ort::ApiBase*>(to_pointer(nb::cast<Address>(find())));
    const ort::Runtime* library = base == nullptr ? nullptr : ort::Runtime::of(*base);
    found = library == nullptr ? ort::connected_api() : library->table();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("the Info of an OrtAllocator");
  }
  return found;
}

const OrtMemoryInfo* memory_info(const OrtAllocator* allocator) {
  const OrtApi* api = loaded_api();
  if (api == nullptr) return nullptr;
  Owner& owner = *ort::owner_behind(const_cast<OrtAllocator*>(allocator));
  const OrtAllocator* with_api = ort::allocator_for(owner, api, ort::OnRefusal::return_null);
  return ort::members(with_api).Info(with_api);
}

}  // namespace

void bind_ort(nb::module_& module) {
  module.def("ort_capsule", [](OwnerHandle owner) -> nb::object {
    OrtAllocator* allocator = ort::allocator_for(*owner, nullptr, ort::OnRefusal::return_null);
    reinterpret_cast<allocscope_ort_members*>(allocator)->Info = memory_info;
    return nb::capsule(allocator, "OrtAllocator");
  });
}

}  // namespace allocscope::python
