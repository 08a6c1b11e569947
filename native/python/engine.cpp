#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include <bit>

#include "backends/factory.hpp"
#include "core/owner.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {
namespace {

using namespace nb::literals;

// `function(kind, size, alignment, flags, has memory, has stream)` returns (status, reason).
Handler adapt(nb::object function) {
  if (function.is_none()) return {};
  const std::shared_ptr<PyObject> kept(function.release().ptr(), [](PyObject* object) {
    if (!nb::is_alive() || Py_IsInitialized() == 0) return;
    const nb::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  return [kept](const allocscope_request& request) -> Verdict {
    if (!nb::is_alive() || Py_IsInitialized() == 0) return {};
    const nb::gil_scoped_acquire gil;
    const nb::error_scope pending;  // a free may come while an exception is on its way up
    try {
      auto [status, reason] = nb::cast<std::pair<int, std::string>>(nb::handle(kept.get())(
          request.kind, request.requested_size, request.alignment, request.allocator_flags,
          request.has_current_memory != 0, request.has_stream != 0));
      return {static_cast<allocscope_status>(status), std::move(reason)};
    } catch (const std::exception&) {
      return {ALLOCSCOPE_HANDLER_FAILED, "the handler failed"};
    }
  };
}

// A backend on its way to an owner.
void bind_backend(nb::module_& module) {
  const nb::class_<Backend> opaque(module, "Backend");
  module.def("make_backend", [](const std::string& name, const std::string& pool, uint64_t budget) {
    return make_backend(name, pool, budget);
  });
}

std::pair<Address, int> as_pair(const Outcome& outcome) {
  return {outcome.address, outcome.status};
}

void bind_owner(nb::module_& module) {
  nb::class_<Owner>(module, "Owner", nb::never_destruct())
      .def_static(
          "create",
          [](std::unique_ptr<Backend> backend, std::string name, std::string runtime, int line,
             uint64_t budget, uint64_t largest_request, uint64_t fail_at, nb::object handler) {
            return &Owner::create({std::move(name),
                                   std::move(runtime),
                                   line,
                                   {budget, largest_request, fail_at},
                                   adapt(std::move(handler)),
                                   line != 0},
                                  std::move(backend));
          },
          "backend"_a, "name"_a, "runtime"_a, "line"_a, "budget"_a, "largest_request"_a,
          "fail_at"_a, "handler"_a.none(), nb::rv_policy::reference)
      .def(
          "allocate",
          [](Owner& owner, uint64_t size, uint64_t alignment, Stream stream) {
            return as_pair(owner.allocate({size, alignment, stream}));
          },
          "size"_a, "alignment"_a = 0, "stream"_a = nb::none(), WithoutGil())
      .def(
          "reallocate",
          [](Owner& owner, Address address, uint64_t size) {
            return as_pair(owner.reallocate(address, {size}));
          },
          WithoutGil())
      .def(
          "free",
          [](Owner& owner, Address address, Stream stream) -> int {
            return owner.free(address, stream);
          },
          "address"_a, "stream"_a = nb::none(), WithoutGil())
      .def("trim", &Owner::trim, WithoutGil())
      .def(
          "begin_lease",
          [](Owner& owner, int borrower, std::string_view name, uint64_t parent) {
            return owner.begin_lease(static_cast<allocscope_borrower>(borrower), name, parent);
          },
          "borrower"_a, "name"_a, "parent"_a = 0)
      .def("end_lease", &Owner::end_lease, WithoutGil())
      .def("dispose", &Owner::dispose, WithoutGil())
      .def("counters",
           [](const Owner& owner) {
             return std::bit_cast<std::array<int64_t, kCounterCount>>(owner.state());
           })
      .def_prop_ro("id", &Owner::id)
      .def_prop_ro("description", &Owner::description)
      .def_prop_ro("diagnostic", &Owner::diagnostic)
      .def_prop_ro("is_readable",
                   [](const Owner& owner) { return owner.backend().traits().is_readable; });
  module.def("last_error", [] { return last_error(); });
}

void bind_journal(nb::module_& module) {
  nb::class_<Journal>(module, "Journal", nb::never_destruct())
      .def_static("instance", &Journal::instance, nb::rv_policy::reference)
      .def("start", [](Journal& journal, const nb::bytes& path) { journal.start(path.c_str()); })
      .def("stop", &Journal::stop, WithoutGil())
      .def("is_recording", &Journal::is_recording)
      .def(
          "begin_phase",
          [](Journal& journal, std::string_view name, bool is_run, std::string_view shapes,
             std::string_view line, const Owner* owner) {
            return journal.begin_phase({name, is_run, shapes, line, owner});
          },
          "name"_a, "is_run"_a, "shapes"_a, "line"_a, "owner"_a.none())
      .def("end_phase", &Journal::end_phase)
      .def("note", &Journal::note)
      .def("sample", [](Journal& journal, uint8_t metric, int64_t ref,
                        int64_t value) { journal.sample(static_cast<Metric>(metric), ref, value); })
      .def("sample_now", &Journal::sample_now, WithoutGil())
      .def("now", &Journal::now)
      .def("thread_number", &Journal::thread_number)
      .def("set_site", &Journal::set_site);
}

}  // namespace

void bind_engine(nb::module_& module) {
  bind_backend(module);
  bind_owner(module);
  bind_journal(module);
  module.def("exit_on_hangup", &sys::exit_on_hangup);
}

}  // namespace allocscope::python
