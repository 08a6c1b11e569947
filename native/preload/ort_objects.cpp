#include "preload/ort_objects.hpp"

#include <algorithm>

namespace allocscope::preload {

using ort::Fn;

void InputShapes::set(const ort::Api& api, const char* name, const void* value) {
  if (name == nullptr || value == nullptr) return;
  std::erase_if(shapes_, [&](const auto& entry) { return entry.first == name; });
  int has_value = 0;
  int is_tensor = 0;
  api.must(Fn::HasValue, value, &has_value);
  if (has_value != 0) api.must(Fn::IsTensor, value, &is_tensor);
  if (is_tensor == 0) return;
  const auto info = api.make(Fn::GetTensorTypeAndShape, Fn::ReleaseTensorTypeAndShapeInfo, value);
  size_t rank = 0;
  api.must(Fn::GetDimensionsCount, info.get(), &rank);
  std::vector<int64_t> sizes(rank);
  api.must(Fn::GetDimensions, info.get(), sizes.data(), rank);
  std::string shape;
  for (const int64_t size : sizes) shape += (shape.empty() ? "" : "x") + std::to_string(size);
  shapes_.emplace_back(name, shape.empty() ? "scalar" : shape);
}

std::string InputShapes::describe() const {
  std::vector<std::pair<std::string, std::string>> groups;  // names, and their shape
  for (const auto& input : shapes_) {
    const auto group =
        std::ranges::find(groups, input.second, [](const auto& it) { return it.second; });
    if (group == groups.end()) {
      groups.push_back(input);
    } else {
      group->first += ", " + input.first;
    }
  }
  std::string text;
  for (const auto& [names, shape] : groups) {
    text.append(text.empty() ? "" : "; ").append(names).append(": ").append(shape);
  }
  return text;
}

}  // namespace allocscope::preload
