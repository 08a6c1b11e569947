#pragma once

#include <string_view>

namespace allocscope::preload {

// Whether this library can be preloaded into a program. One that is static would only see strange
// variables, but the loader of a musl or 32-bit one would print an error or refuse to start it.
// A sanitizer aborts unless its own malloc comes first.
// With `searches_path`, a name with no slash is looked up in PATH. Safe after vfork.
bool takes_preload(const char* file, bool searches_path);
// For a value of LD_PRELOAD.
bool preloads_sanitizer(std::string_view libraries);

}  // namespace allocscope::preload
