#include <cstdlib>

#include "preload/next.hpp"
#include "preload/python.hpp"

using namespace allocscope::preload;

namespace {
constinit Next<void*(size_t)> next_malloc("malloc");
}

ALLOCSCOPE_INTERPOSE void* malloc(size_t size) noexcept {
  if (is_waiting_for_python.load(std::memory_order_relaxed)) poll_python();
  return next_malloc(size);
}
