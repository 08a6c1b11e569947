// MNN's C++ interface, reached through the symbols that its Python extension exports.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace allocscope::mnn {

struct Executor;
struct Interpreter;
struct Module;
struct OperatorInfo;
struct RuntimeManager;
struct Session;
struct Variable;

// The head of a tensor. MNN makes them all.
struct Tensor {
  uint64_t device;
  const void* device_interface;
  void* host;
};

// The wheel has libstdc++'s old string, which is one pointer to its letters.
struct OldString {
  const char* letters;
};

using Callback = std::function<bool(const std::vector<Tensor*>&, const OperatorInfo*)>;

// A member function takes its object first.
struct Library {
  size_t (*tensor_bytes)(const Tensor*);
  Tensor* (*clone_tensor)(const Tensor*, bool is_deep);
  void (*destroy_tensor)(Tensor*);
  const Tensor* (*tensor_of)(const Variable*);  // it computes nothing
  const OldString& (*op_name)(const OperatorInfo*);
  const OldString& (*op_type)(const OperatorInfo*);
  int (*run_with_callbacks)(const Interpreter*, const Session*, const Callback& before,
                            const Callback& after, bool waits);
  std::shared_ptr<Executor> (*current_executor)();
  void (*set_callbacks)(Executor*, Callback&& before, Callback&& after);
  int (*trace_or_optimize)(Module*, int mode);
  bool (*manager_info)(RuntimeManager*, int code, void* answer);
};

// Finds them all in the loaded extension at `path`, or throws and names one that is missing.
void open_library(const std::string& path);
const Library& library();

}  // namespace allocscope::mnn
