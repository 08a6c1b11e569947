// What the functions of allocscope_private.h share.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <string>

#include "adapters/c_api.hpp"
#include "allocscope_private.h"

namespace allocscope {

inline allocscope_owner* wrap(Owner* owner) { return reinterpret_cast<allocscope_owner*>(owner); }

inline Stream stream_from(int64_t stream) {
  return stream == -1 ? Stream{} : Stream{static_cast<uintptr_t>(stream)};
}

// Hands the backend that `make` returns to the caller, or null if `make` throws.
template <class Make>
allocscope_backend* hand_over_backend(Make make) noexcept {
  return or_else<allocscope_backend*>(nullptr, [&] {
    Backend* backend = make().release();
    return reinterpret_cast<allocscope_backend*>(backend);
  });
}

inline std::unique_ptr<Backend> take_over(allocscope_backend* backend) {
  return std::unique_ptr<Backend>(reinterpret_cast<Backend*>(backend));
}

// The fields of allocscope_state as decimal numbers between spaces.
inline std::string counters_text(const Counters& counters) {
  std::string text;
  for (const int64_t value : std::bit_cast<std::array<int64_t, kCounterCount>>(counters)) {
    text += std::to_string(value) + ' ';
  }
  return text;
}

// The text that `make` returns, valid until this thread's next call. It is empty if `make` throws.
template <class Make>
const char* returned_text(Make make) noexcept {
  static thread_local std::string text;
  return or_else<const char*>("", [&] { return (text = make()).c_str(); });
}

}  // namespace allocscope
