#pragma once

#include <string>
#include <string_view>

namespace allocscope::ort {

// A model that sessions are made from. The same file or bytes give the same one, for good.
struct Model {
  static const Model& of_file(const char* path);
  static const Model& of_bytes(std::string_view bytes);

  std::string name;    // no other model has it, although many files are called model.onnx
  std::string source;  // its file's absolute path, or how many bytes it came from
};

// Heap blocks that this thread takes from now on are labelled with the model. Null ends that.
void allocate_for(const Model* model);

}  // namespace allocscope::ort
