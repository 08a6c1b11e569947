#pragma once

#include <array>
#include <cstdio>
#include <string>
#include <string_view>

namespace allocscope {

// A JSON string. Bytes that are not UTF-8 pass through, and the reader replaces them.
inline std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || static_cast<unsigned char>(letter) < ' ') {
      std::array<char, 8> escape{};
      std::snprintf(escape.data(), escape.size(), "\\u%04x", static_cast<unsigned>(letter));
      json += escape.data();
    } else {
      json += letter;
    }
  }
  return json + '"';
}

}  // namespace allocscope
