// Holds 8 MiB through each form of `new`, and fails to get more than there is.
#include <cstdio>
#include <cstring>
#include <new>

constexpr size_t kBytes = 8 << 20;
struct alignas(256) Aligned {
  char bytes[kBytes];
};
char* volatile sink;

void keep(void* block) { sink = static_cast<char*>(std::memset(block, 1, kBytes)); }

extern "C" void hold() {
  keep(new char[kBytes]);
  keep(new (std::nothrow) char[kBytes]);
  keep(new Aligned);
  keep(new (std::nothrow) Aligned[1]);
  auto* brief = new Aligned;
  keep(brief);
  delete brief;
  keep(new char[kBytes]);
  delete[] sink;
  volatile size_t too_much = size_t{1} << 60;
  std::set_new_handler([] {
    std::puts("the handler was called");
    std::set_new_handler(nullptr);
  });
  try {
    sink = new char[too_much];
  } catch (const std::bad_alloc& error) {
    std::printf("%s, %d\n", error.what(), (sink = new (std::nothrow) char[too_much]) == nullptr);
  }
}

int main() { hold(); }
