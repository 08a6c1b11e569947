#include "preload/heap/native_frames.hpp"

#include <link.h>
#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <climits>
#include <mutex>

#include "core/census/memory_map.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier)

namespace allocscope::heap {
namespace {

constexpr Address kDeepestStack = Address{256} << 20;
constexpr int64_t kLongestForkWaitNs = 1'000'000'000;

// An address above all frames of the thread's stack, or 0 on a stack that the program made itself.
// glibc keeps a thread's descriptor at the top. Asking it would take a lock that a caller may hold.
Address top_of_stack(const void* inside) {
  for (const Address top : {static_cast<Address>(pthread_self()), to_address(__libc_stack_end)}) {
    if (top - to_address(inside) < kDeepestStack) return top;
  }
  return 0;
}

std::string build_id_of(const dl_phdr_info& library) {
  std::string hex;
  for (const auto& part : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (part.p_type != PT_NOTE) continue;
    const Address end = library.dlpi_addr + part.p_vaddr + part.p_memsz;
    for (Address at = end - part.p_memsz; at + sizeof(ElfW(Nhdr)) <= end;) {
      const auto& note = *static_cast<const ElfW(Nhdr)*>(to_pointer(at));
      const Address data = at + sizeof(note) + round_up(note.n_namesz, 4);
      at = data + round_up(note.n_descsz, 4);
      if (note.n_type != NT_GNU_BUILD_ID || at > end) continue;
      for (const uint8_t byte : std::span(static_cast<uint8_t*>(to_pointer(data)), note.n_descsz)) {
        hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
      }
      return hex;
    }
  }
  return hex;
}

// The loader has no name for the executable, and keeps a relative one as it was given.
std::string absolute_path(const std::string& name) {
  if (name.starts_with('/')) return name;
  std::string path(PATH_MAX, '\0');
  const char* found = realpath(name.empty() ? "/proc/self/exe" : name.c_str(), path.data());
  return found == nullptr ? name : found;
}

}  // namespace

struct NativeFrames::Walk {
  Stack& stack;
  Address address;      // of the next frame to add
  const Address* slot;  // where that address lies, if it is known
  Address limit;
  Address top;
  size_t depth = 0;
  bool is_done = false;

  void step(const Return& at, const Address* next_slot, Address next_address) {
    is_done = to_address(next_slot) >= limit;
    if (!is_done && at.frame.module != nullptr) stack.add(&at.frame);
    is_done |=
        next_address == 0 || ++depth == Stack::kMostNative || stack.size() == stack.most_native();
    slot = next_slot;
    address = next_address;
  }
};

NativeFrames::NativeFrames(SpinLock& lock)
    : lock_(lock),
      loader_(CodeRange::around(to_pointer(_r_debug.r_brk))),
      unwinder_(CodeRange::around(reinterpret_cast<void*>(_Unwind_Backtrace))),
      own_(CodeRange::around(reinterpret_cast<void*>(top_of_stack))) {}

void NativeFrames::add_to(Stack& stack, const Caller& caller, Address limit) {
  Walk walk{stack, to_address(caller.address), caller.slot, limit, top_of_stack(caller.slot)};
  while (!follow_known(walk) && !is_delicate(caller.address)) {
    ++unwinding_count_;
    walk.is_done = is_forking_;
    if (!walk.is_done) unwind(walk);
    --unwinding_count_;
  }
}

bool NativeFrames::follow_known(Walk& walk) const {
  for (const Return *inner = nullptr, *at = nullptr; !walk.is_done; inner = at) {
    at = inner == nullptr ? nullptr : inner->outer.load(std::memory_order_acquire);
    if (at == nullptr || at->address != walk.address) [[unlikely]] {
      at = returns_.find(walk.address);
      if (at == nullptr) return false;
      if (inner != nullptr) inner->outer.store(at, std::memory_order_release);
    }
    const int32_t words = at->words.load(std::memory_order_relaxed);
    if (words == kOutermost) {
      walk.step(*at, nullptr, 0);
    } else if (words > 0 && walk.slot != nullptr && to_address(walk.slot + words) < walk.top) {
      walk.step(*at, walk.slot + words, walk.slot[words]);
    } else {
      return false;
    }
  }
  return true;
}

// Goes on from where the walk stopped, until it comes to a frame that is known.
void NativeFrames::unwind(Walk& walk) {
  struct Unwinding {
    NativeFrames& frames;
    Walk& walk;
    Return* inner = nullptr;
    bool is_resumable = false;
  } unwinding{*this, walk};
  const auto visit = [](_Unwind_Context* context, void* argument) {
    auto& [frames, it, inner, is_resumable] = *static_cast<Unwinding*>(argument);
    const Address address = _Unwind_GetIP(context);
    const Address* slot = static_cast<const Address*>(to_pointer(_Unwind_GetCFA(context))) - 1;
    if (inner == nullptr) {
      const bool has_arrived = address == it.address && slot >= it.slot;
      if (has_arrived) inner = &frames.learn(address);
      return _URC_NO_REASON;
    }
    if (const Module* module = inner->frame.module) {
      ++static_cast<const Library*>(module)->unwound_count;
      ++frames.unwound_count_;
    }
    const bool is_regular = it.slot != nullptr && slot > it.slot && slot - it.slot < INT32_MAX &&
                            to_address(slot) < it.top && *slot == address;
    const int32_t words = address == 0 ? kOutermost
                          : is_regular ? static_cast<int32_t>(slot - it.slot)
                                       : kIrregular;
    const int32_t before = inner->words;
    if (it.top != 0) inner->words = before == kUnknown || before == words ? words : kIrregular;
    it.step(*inner, slot, address);
    if (it.is_done) return _URC_END_OF_STACK;
    inner = &frames.learn(address);
    is_resumable = is_regular && inner->words > 0;
    return is_resumable ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &unwinding);
  if (walk.is_done || unwinding.is_resumable) return;
  if (unwinding.inner != nullptr) {  // no frame lies beyond it, or none that can be unwound
    if (unwinding.inner->words == kUnknown) unwinding.inner->words = kOutermost;
    walk.step(*unwinding.inner, nullptr, 0);
  }
  walk.is_done = true;
}

NativeFrames::Return& NativeFrames::learn(Address address) {
  if (Return* known = returns_.find(address)) return *known;
  const Frame frame = own_.has(to_pointer(address)) ? Frame{} : locate(address - 1);
  const std::lock_guard guard(lock_);
  Return* known = returns_.find(address);
  return known != nullptr
             ? *known
             : *returns_.insert(address, new Return{.frame = frame, .address = address});
}

Frame NativeFrames::locate(Address address) {
  struct Search {
    Address address;
    dl_phdr_info library{};
  } search{address};
  const auto look = [](dl_phdr_info* library, size_t /*size*/, void* argument) {
    auto& wanted = *static_cast<Search*>(argument);
    for (const auto& part : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const Address offset = wanted.address - library->dlpi_addr - part.p_vaddr;
      if (part.p_type != PT_LOAD || offset >= part.p_memsz) continue;
      wanted.library = *library;  // it stays loaded, since this thread will return into it
      return 1;
    }
    return 0;
  };
  if (dl_iterate_phdr(look, &search) == 0) return {};
  const dl_phdr_info& library = search.library;
  const std::lock_guard guard(lock_);
  const auto [entry, is_new] = libraries_.try_emplace({library.dlpi_addr, library.dlpi_name});
  if (is_new) {
    entry->second.path = absolute_path(library.dlpi_name);
    entry->second.build_id = build_id_of(library);
  }
  return {&entry->second, address - library.dlpi_addr};
}

void NativeFrames::drop_unwind_tables() {
  if (unwound_count_.exchange(0) == 0) return;
  std::vector<Address> bases;
  {
    const std::lock_guard guard(lock_);
    for (const auto& [key, library] : libraries_) {
      if (library.unwound_count.exchange(0) != 0) bases.push_back(key.first);
    }
  }
  // The loader unloads no library during this call. The tables end their read-only segment.
  const auto drop = [](dl_phdr_info* library, size_t /*size*/, void* argument) {
    if (!std::ranges::binary_search(*static_cast<std::vector<Address>*>(argument),
                                    library->dlpi_addr)) {
      return 0;
    }
    const std::span parts(library->dlpi_phdr, library->dlpi_phnum);
    const auto tables = std::ranges::find(parts, PT_GNU_EH_FRAME, &ElfW(Phdr)::p_type);
    for (const auto& part : tables == parts.end() ? parts.first(0) : parts) {
      const bool has_them = part.p_type == PT_LOAD && tables->p_vaddr - part.p_vaddr < part.p_memsz;
      if (!has_them || (part.p_flags & PF_W) != 0) continue;
      sys::drop_file_pages(library->dlpi_addr + tables->p_vaddr,
                           library->dlpi_addr + part.p_vaddr + part.p_memsz);
    }
    return 0;
  };
  dl_iterate_phdr(drop, &bases);
}

void NativeFrames::before_fork() {
  is_forking_ = true;
  const int64_t deadline = sys::monotonic_ns() + kLongestForkWaitNs;
  while (unwinding_count_ > 0 && sys::monotonic_ns() < deadline) sys::sleep_ns(20'000);
}

}  // namespace allocscope::heap
