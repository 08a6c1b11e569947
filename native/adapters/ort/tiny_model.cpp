#include "adapters/ort/tiny_model.hpp"

#include <array>

namespace allocscope::ort {
namespace {

constexpr int kFloat = 1;
constexpr int kLogFatalOnly = 4;
constexpr int kNoOptimisation = 0;

// Protocol Buffers' encoding, for field numbers below 16. The numbers are those of onnx.proto.
std::string number_field(int field, char value) { return {static_cast<char>(field << 3), value}; }

std::string bytes_field(int field, std::string_view bytes) {
  std::string encoded(1, static_cast<char>((field << 3) | 2));
  size_t length = bytes.size();
  for (; length >= 0x80; length >>= 7) encoded += static_cast<char>(length | 0x80);
  return (encoded += static_cast<char>(length)).append(bytes);
}

std::string one_float(std::string_view name) {
  const std::string shape = bytes_field(1, number_field(1, 1));
  const std::string tensor_type = number_field(1, kFloat) + bytes_field(2, shape);
  return bytes_field(1, name) + bytes_field(2, bytes_field(1, tensor_type));
}

std::string model_of(std::initializer_list<TinyNode> nodes) {
  std::string graph;
  for (const TinyNode& node : nodes) {
    graph += bytes_field(1, bytes_field(1, node.input) + bytes_field(2, node.output) +
                                bytes_field(3, node.name) + bytes_field(4, node.op_type));
  }
  graph += bytes_field(2, "g") + bytes_field(11, one_float("x")) + bytes_field(12, one_float("y"));
  const std::string ir_version = number_field(1, 8);
  const std::string operator_set = bytes_field(8, number_field(2, 13));
  return ir_version + operator_set + bytes_field(7, graph);
}

}  // namespace

Api::Object tiny_session(const Api& api, void* environment, std::initializer_list<TinyNode> nodes,
                         const Api::Object& options) {
  api.must(Fn::SetIntraOpNumThreads, options.get(), 1);
  api.must(Fn::SetSessionLogSeverityLevel, options.get(), kLogFatalOnly);
  api.must(Fn::SetSessionGraphOptimizationLevel, options.get(), kNoOptimisation);
  api.must(Fn::AddSessionConfigEntry, options.get(), kUseEnvAllocators, "1");
  const std::string model = model_of(nodes);
  return api.make(Fn::CreateSessionFromArray, Fn::ReleaseSession, environment, model.data(),
                  model.size(), options.get());
}

void run_tiny_session(const Api& api, void* session, void* run_options) {
  const auto info = api.cpu_info(kDeviceAllocator);
  const int64_t shape = 1;
  const auto tensor = [&](float* data) {
    return api.make(Fn::CreateTensorWithDataAsOrtValue, Fn::ReleaseValue, info.get(), data,
                    sizeof(float), &shape, size_t{1}, kFloat);
  };
  float x = 0;
  float y = 0;
  const auto input = tensor(&x);
  const auto output = tensor(&y);
  std::array values{input.get(), output.get()};
  const std::array names{"x", "y"};
  api.must(Fn::Run, session, run_options, names.data(), values.data(), size_t{1}, &names[1],
           size_t{1}, &values[1]);
}

}  // namespace allocscope::ort
