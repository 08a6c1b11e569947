#include "preload/next.hpp"

#include <initializer_list>

namespace allocscope::preload {

Dlsym real_dlsym() {
  static Dlsym found = nullptr;
  // Each machine's first version of glibc is the one that every later glibc still has.
  for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.34"}) {
    if (found == nullptr) found = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", version));
  }
  return found;
}

}  // namespace allocscope::preload
