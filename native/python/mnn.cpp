// The callers check that these objects are MNN's, of a version whose layout is known.
#include <nanobind/ndarray.h>

#include "adapters/mnn/library.hpp"
#include "python/bindings.hpp"

namespace allocscope::python {
namespace {

// MNN's Python objects are a header and then pointers.
template <class Native>
Native* field(nb::handle object, size_t index) {
  return reinterpret_cast<Native**>(object.ptr() + 1)[index];
}
mnn::Tensor* tensor_of(nb::handle object) { return field<mnn::Tensor>(object, 0); }
template <class Native>
Native* shared_by(nb::handle object) {
  return field<std::shared_ptr<Native>>(object, 0)->get();
}

// A share in a tensor's memory.
struct KeptTensor {
  std::shared_ptr<mnn::Tensor> tensor;
  size_t size;
};

void bind_tensors(nb::module_& module) {
  module.def("mnn_set_host", [](nb::handle tensor, nb::handle memory) {
    tensor_of(tensor)->host = nb::cast<nb::ndarray<nb::c_contig>>(memory, false).data();
  });
  nb::class_<KeptTensor>(module, "MnnKeptTensor").def("read", [](const KeptTensor& kept) {
    return nb::bytes(kept.tensor->host, kept.tensor->host == nullptr ? 0 : kept.size);
  });
  module.def("mnn_keep", [](nb::handle tensor) {
    const mnn::Library& library = mnn::library();
    return KeptTensor{{library.clone_tensor(tensor_of(tensor), false), library.destroy_tensor},
                      library.tensor_bytes(tensor_of(tensor))};
  });
}

}  // namespace

void bind_mnn(nb::module_& module) {
  module.def("mnn_trace_or_optimize", [](nb::handle net, int mode) {
    return mnn::library().trace_or_optimize(shared_by<mnn::Module>(net), mode);
  });
  module.def("mnn_manager_mebibytes", [](nb::handle manager) {
    float answer = 0;
    mnn::library().manager_info(shared_by<mnn::RuntimeManager>(manager), 0, &answer);
    return answer;
  });
  bind_tensors(module);
}

}  // namespace allocscope::python
