// Finds the graph node that is asking for memory, from inside the allocator.
//
// ONNX Runtime tells an allocator nothing of the node, and its profiler costs hundreds of bytes a
// node and run, holds a file open, and loses everything in a crash. But while a kernel computes,
// its context lies on the stack at a fixed distance from the address to which the kernel returns,
// and leads to the node. None of those places is assumed: a session with an operator of our own
// shows where they are in the build at hand. If anything is not as expected, there are no names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "adapters/ort/api.hpp"

namespace allocscope::ort {

class NodeFinder {
 public:
  // Nothing may be registered as the environment's allocator.
  static std::optional<NodeFinder> calibrate(const Api& api, void* environment);

  // The op type, a line break and the name of the innermost node that this thread is computing.
  // Empty outside any node. `caller` is the address to which the allocator returns.
  [[nodiscard]] std::string_view describe(const void* caller, std::string& buffer) const;

 private:
  struct Calibration;
  using Word = uintptr_t;

  [[nodiscard]] const Word* find_context() const;
  [[nodiscard]] bool is_for_pattern(const void* caller) const;
  bool find_path_to_node(const Word* context);

  Word kernel_return_ = 0;       // where a kernel returns to
  size_t context_distance_ = 0;  // in words, from that address on the stack to the context
  Word context_class_ = 0;       // the context's virtual table
  Word pattern_caller_ = 0;      // where the request for a memory pattern's block returns to
  // Indices of words: the node in the kernel's info, and two strings in the node.
  size_t node_word_ = 0;
  size_t name_word_ = 0;
  size_t op_type_word_ = 0;
};

}  // namespace allocscope::ort
