// Takes native stacks. libgcc's unwinder needs about a microsecond a frame, so it is asked about
// each return address only once: how far up the stack the next one lies.
#pragma once

#include <map>
#include <string>

#include "core/spin_lock.hpp"
#include "preload/heap/allocator.hpp"
#include "preload/heap/stack.hpp"

namespace allocscope::heap {

// The place on the stack of a return address, and that address.
struct Caller {
  const Address* slot = nullptr;
  const void* address = nullptr;
};

// For a function that takes the place of the C library's.
#ifdef __x86_64__
#define ALLOCSCOPE_CALLER                                                               \
  (::allocscope::heap::Caller{static_cast<const uintptr_t*>(__builtin_dwarf_cfa()) - 1, \
                              __builtin_return_address(0)})
#else
#define ALLOCSCOPE_CALLER (::allocscope::heap::Caller{nullptr, __builtin_return_address(0)})
#endif

class NativeFrames {
 public:
  explicit NativeFrames(SpinLock& lock);

  // Adds the frames that lie wholly below `limit` on the stack, from the caller's outwards.
  void add_to(Stack& stack, const Caller& caller, Address limit);
  // Whether a caller may hold a lock that unwinding, or starting to use a thread's storage, needs.
  [[nodiscard]] bool is_delicate(const void* caller) const {
    return loader_.has(caller) || unwinder_.has(caller);
  }

  // Unwinding reads megabytes of the libraries' tables, which would stay in the program's RSS. This
  // needs the journal's control mutex.
  void drop_unwind_tables();

  // A child must not inherit the loader's lock from a thread that is learning a stack.
  void before_fork();
  void after_fork(bool is_child) {
    if (is_child) unwinding_count_ = 0;
    is_forking_ = false;
  }

 private:
  static constexpr int32_t kUnknown = 0;
  static constexpr int32_t kOutermost = -1;
  static constexpr int32_t kIrregular = -2;  // the frame's size varies, or a signal made it

  struct Return {
    Frame frame;  // without a module for our own code, and for code that was generated at run time
    std::atomic<int32_t> words = kUnknown;  // to the next return address
    Address address = 0;
    // The next frame of the last stack that came through here. Following it is quicker than a
    // search.
    mutable std::atomic<const Return*> outer = nullptr;
  };
  struct Walk;
  struct Library : Module {
    mutable std::atomic<uint32_t> unwound_count = 0;  // frames, since its tables were dropped
  };

  bool follow_known(Walk& walk) const;
  void unwind(Walk& walk);
  Return& learn(Address address);
  Frame locate(Address address);

  SpinLock& lock_;
  GrowingMap<Return> returns_;
  std::map<std::pair<Address, std::string>, Library> libraries_;
  std::atomic<uint32_t> unwound_count_ = 0;
  CodeRange loader_, unwinder_, own_;
  std::atomic<int> unwinding_count_ = 0;
  std::atomic<bool> is_forking_ = false;
};

}  // namespace allocscope::heap
