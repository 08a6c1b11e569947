#include "adapters/mnn/library.hpp"

#include <stdexcept>

#include "core/system.hpp"

namespace allocscope::mnn {
namespace {

Library opened{};

}  // namespace

void open_library(const std::string& path) {
  void* handle = sys::open_library(path.c_str());
  if (handle == nullptr) throw std::runtime_error("its extension cannot be opened");
  const auto find = [handle]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(sys::find_symbol(handle, name));
    if (function == nullptr) throw std::runtime_error(std::string("it does not export ") + name);
  };
  Library found{};
  find(found.tensor_bytes, "_ZNK3MNN6Tensor5usizeEv");
  find(found.clone_tensor, "_ZN3MNN6Tensor5cloneEPKS0_b");
  find(found.destroy_tensor, "_ZN3MNN6Tensor7destroyEPS0_");
  find(found.tensor_of, "_ZNK3MNN7Express8Variable9getTensorEv");
  find(found.op_name, "_ZNK3MNN12OperatorInfo4nameEv");
  find(found.op_type, "_ZNK3MNN12OperatorInfo4typeEv");
  find(found.run_with_callbacks,
       "_ZNK3MNN11Interpreter26runSessionWithCallBackInfoEPKNS_7SessionERKSt8functionIFbRKSt6vector"
       "IPNS_6TensorESaIS7_EEPKNS_12OperatorInfoEEESI_b");
  find(found.current_executor, "_ZN3MNN7Express13ExecutorScope7CurrentEv");
  find(found.set_callbacks,
       "_ZN3MNN7Express8Executor11setCallBackEOSt8functionIFbRKSt6vectorIPNS_6TensorESaIS5_EEPKNS_"
       "12OperatorInfoEEESF_");
  find(found.trace_or_optimize,
       "_ZN3MNN7Express6Module15traceOrOptimizeENS_11Interpreter11SessionModeE");
  find(found.manager_info,
       "_ZN3MNN7Express8Executor14RuntimeManager7getInfoENS_11Interpreter15SessionInfoCodeEPv");
  opened = found;
}

const Library& library() {
  if (opened.tensor_bytes == nullptr) throw std::logic_error("MNN's library is not open");
  return opened;
}

}  // namespace allocscope::mnn
