#include "backends/cuda.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>

#include "adapters/cupy/allocator.hpp"
#include "backends/factory.hpp"
#include "core/owner.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {
namespace {

bool is_python_running() { return nb::is_alive() && Py_IsInitialized() != 0; }

// Device memory from a CuPy pool, through a `Source` of inspector/engine/cupy_pool.py.
class CupyBackend final : public DeviceBackend {
 public:
  // What the source reports its pool's blocks to.
  struct Books {
    CupyBackend* backend;
    void reserve(Address base, uint64_t size) const { backend->reservations().reserve(base, size); }
    void unreserve(Address base, uint64_t size) const {
      backend->reservations().unreserve(base, size);
    }
  };

  // A program's own pool keeps stream order by itself. A private one is not told of streams.
  CupyBackend(nb::object source, int device, bool is_private)
      : DeviceBackend(
            {.name = "cupy", .device = device, .is_direct = false, .infers_segments = true}),
        source_(std::move(source)),
        is_private_(is_private) {
    source_.attr("books") = Books{this};
  }

  void trim() override { tell("trim"); }
  void synchronize() override {
    if (is_private_) DeviceBackend::synchronize();
  }
  void release() override {
    tell("release");
    if (!is_python_running()) return;
    const nb::gil_scoped_acquire gil;
    source_.reset();
  }

 private:
  Block take(uint64_t size, Stream /*stream*/) override {
    if (!is_python_running()) throw Refusal(ALLOCSCOPE_OUT_OF_MEMORY, "Python has shut down");
    const nb::gil_scoped_acquire gil;
    const nb::error_scope pending;
    try {
      const auto address = nb::cast<Address>(source_.attr("take")(size));
      return {address, size, address};
    } catch (const nb::python_error& error) {
      const std::string reason = nb::str(error.value()).c_str();
      throw Refusal(ALLOCSCOPE_OUT_OF_MEMORY,
                    "CuPy's pool failed: " + reason.substr(0, reason.find_last_not_of('.') + 1));
    }
  }

  void give(uint64_t token, Stream stream) override {
    if (is_private_) wait_for(stream);
    tell("give", token);
  }

  template <class... Arguments>
  void tell(const char* method, Arguments... arguments) {
    if (!is_python_running()) return;
    const nb::gil_scoped_acquire gil;
    const nb::error_scope pending;  // a free may come while an exception is on its way up
    try {
      source_.attr(method)(arguments...);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(source_);
    }
  }

  nb::object source_;
  bool is_private_;
};

void bind_cupy(nb::module_& module) {
  nb::class_<CupyBackend::Books>(module, "PoolBooks")
      .def("reserve", &CupyBackend::Books::reserve)
      .def("unreserve", &CupyBackend::Books::unreserve);
  module.def("make_cupy_backend", [](nb::object source, int device, bool is_private,
                                     const std::string& pool, uint64_t budget) {
    return with_pool(std::make_unique<CupyBackend>(std::move(source), device, is_private), pool,
                     budget);
  });
  module.def("cupy_functions", [](Owner& owner) {
    return std::tuple{to_address(&owner), reinterpret_cast<Address>(&cupy::allocate),
                      reinterpret_cast<Address>(&cupy::free)};
  });
}

// The rest of a backend, for callers that check their bytes.
void bind_transfers(nb::module_& module) {
  module.def("upload", [](Owner& owner, Address to, const nb::bytes& bytes) {
    const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const nb::gil_scoped_release released;
    return owner.backend().upload(to, view);
  });
  module.def("download", [](Owner& owner, Address from, size_t size) -> std::optional<nb::bytes> {
    std::vector<std::byte> bytes(size);
    if (const nb::gil_scoped_release released; !owner.backend().download(bytes, from)) return {};
    return nb::bytes(bytes.data(), size);
  });
  module.def(
      "create_stream", [](Owner& owner) { return owner.backend().create_stream(); }, WithoutGil());
  module.def(
      "destroy_stream",
      [](Owner& owner, uintptr_t stream) { owner.backend().destroy_stream(stream); }, WithoutGil());
  module.def(
      "device_used", [](Owner& owner) { return owner.backend().device_used(); }, WithoutGil());
}

}  // namespace

void bind_cuda(nb::module_& module) {
  module.def("cuda_device_count", [] { return cuda::device_count(); }, WithoutGil());
  module.def("device_in", &device_in);
  bind_cupy(module);
  bind_transfers(module);
}

}  // namespace allocscope::python
