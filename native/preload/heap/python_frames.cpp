#include "preload/heap/python_frames.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "preload/next.hpp"

namespace allocscope::heap {

namespace {

using preload::find_global;

constexpr std::array<PythonLayout, 5> kLayouts{{
    {10, 48, 24, 32, 24, 96, 0, 104, 112, 0, 48, 72},
    {11, 56, 8, 32, 48, 56, 69, 112, 120, 184, 48, 72},
    {12, 56, 0, 0, 8, 56, 70, 112, 120, 192, 40, 56},
    {13, 0, 72, 0, 8, 56, 70, 112, 120, 200, 40, 56},
    {14, 0, 72, 0, 8, 56, 74, 112, 120, 208, 40, 56},
}};
// A frame with such an owner marks where native code called Python, and lies on the native stack.
constexpr int kFirstEntryOwner = 3;
constexpr size_t kTypeOffset = 8;
constexpr size_t kLengthOffset = 16;
constexpr size_t kStateOffset = 32;
constexpr size_t kLongestText = 1024;
// glibc keeps the values of the first 32 keys within this much of a thread's descriptor.
constexpr size_t kDescriptorBytes = 1312;
// Code that is compiled over and over must not make the table grow for ever.
constexpr size_t kMostFrames = 1 << 16;

// Stands for the frames that tracebacks leave out too. They would be most of an import's stack.
constinit Frame import_machinery;

// The characters of a `str`, each of one, two or four bytes.
struct Letters {
  Letters(const PythonLayout& layout, const char* string) {
    const auto state = field<uint8_t>(string, kStateOffset);
    const bool is_compact = (state & 0x20) != 0;
    const bool is_ascii = (state & 0x40) != 0;
    width = (state >> 2) & 7;
    count = is_compact ? std::min(field<size_t>(string, kLengthOffset), kLongestText) : 0;
    data = string + (is_ascii ? layout.ascii_letters : layout.other_letters);
  }

  // Its length and its end, which tell it from a string that had the same address before.
  [[nodiscard]] uint64_t mark() const {
    return count + (count < 8 ? 0 : field<uint64_t>(data, count - 8) << 8);
  }

  [[nodiscard]] std::string utf8() const {
    std::string text;
    for (size_t at = 0; at < count; ++at) {
      uint32_t letter = 0;
      std::memcpy(&letter, data + (at * width), std::min<size_t>(width, 4));
      const int more =
          (letter >= 0x80 ? 1 : 0) + (letter >= 0x800 ? 1 : 0) + (letter >> 16 ? 1 : 0);
      text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | (letter >> (6 * more)));
      for (int left = more - 1; left >= 0; --left) {
        text += static_cast<char>(0x80 | ((letter >> (6 * left)) & 0x3f));
      }
    }
    return text;
  }

  const char* data;
  size_t count;
  size_t width;
};

}  // namespace

void PythonFrames::find_interpreter() {
  auto* version = find_global<const char*()>("Py_GetVersion");
  auto* is_initialised = find_global<int()>("Py_IsInitialized");
  this_thread_ = find_global<const char*()>("PyGILState_GetThisThreadState");
  line_at_ = find_global<int(const void*, int)>("PyCode_Addr2Line");
  code_type_ = find_global<void>("PyCode_Type");
  // A debugging build and one without the GIL lay their objects out differently.
  const bool is_unusual = find_global<void>("_Py_NegativeRefcount") != nullptr ||
                          find_global<void>("_Py_DecRefShared") != nullptr;
  dlerror();  // NOLINT(concurrency-mt-unsafe): a failed lookup is not the program's error
  if (version == nullptr) return;
  code_ = CodeRange::around(reinterpret_cast<void*>(version));
  if (is_unusual || is_initialised == nullptr || this_thread_ == nullptr || line_at_ == nullptr) {
    return;
  }
  const std::string_view text = version();
  for (const PythonLayout& layout : kLayouts) {
    if (text.starts_with("3." + std::to_string(layout.minor_version) + ".")) layout_ = layout;
  }
  if (layout_.minor_version != 0) is_readable_ = is_initialised;
}

void PythonFrames::use_malloc_for_objects() {
  enum Domain : uint8_t { raw, memory, objects };
  auto* get = find_global<void(int, void*)>("PyMem_GetAllocator");
  auto* set = find_global<void(int, void*)>("PyMem_SetAllocator");
  dlerror();  // NOLINT(concurrency-mt-unsafe)
  if (get == nullptr || set == nullptr) return;
  std::array<void*, 5> allocator{};
  get(raw, static_cast<void*>(allocator.data()));
  set(memory, static_cast<void*>(allocator.data()));
  set(objects, static_cast<void*>(allocator.data()));
}

void PythonFrames::renew(Shortcut& shortcut, const Position& position) const {
  if (shortcut.thread == position.thread && *shortcut.answer == position.thread) return;
  static constexpr const char* kNoAnswer = nullptr;
  shortcut = {&kNoAnswer, position.thread};
  auto* descriptor = static_cast<const char**>(to_pointer(pthread_self()));
  for (const char*& word : std::span(descriptor, kDescriptorBytes / sizeof(void*))) {
    if (word != position.thread) continue;
    // pybind11 keeps a copy, which nothing clears.
    word = nullptr;
    if (this_thread_() == nullptr) shortcut.answer = &word;
    word = position.thread;
  }
}

// Each frame's address is in the frame before it, so a plain walk waits for one load after another.
// This one goes on from the address that the last walk found at the same step, and only checks it.
[[gnu::noinline]] uint64_t PythonFrames::hash_many(const char* frame, size_t frame_count) const {
  static constinit std::array<std::atomic<const char*>, Stack::kMostFrames> guesses{};
  const PythonLayout layout = layout_;
  uint64_t sum = 0;
  for (std::atomic<const char*>& guess : std::span(guesses).first(frame_count)) {
    sum = std::rotl(sum, 7) +
          (field<uint64_t>(frame, layout.instruction) + field<uint64_t>(frame, layout.code));
    const char* previous = field(frame, layout.previous);
    if (previous == nullptr) break;
    frame = guess.load(std::memory_order_relaxed);
    const char* guessed = frame;
    // Otherwise the compiler would know that the two are equal, and go on from `previous`.
    asm("" : "+r"(guessed));
    if (guessed != previous) [[unlikely]] {
      guess.store(frame = previous, std::memory_order_relaxed);
    }
  }
  return sum;
}

Address PythonFrames::native_limit(const Position& position) const {
  const char* inside = nullptr;
  if (position.frame != nullptr && layout_.c_frame != 0) {
    inside = field(position.thread, layout_.c_frame);
  } else {
    inside = position.frame;
    while (inside != nullptr && field<uint8_t>(inside, layout_.owner) < kFirstEntryOwner) {
      inside = field(inside, layout_.previous);
    }
  }
  return inside > static_cast<char*>(__builtin_frame_address(0)) ? to_address(inside) : ~Address{0};
}

void PythonFrames::add_to(Stack& stack, const Position& position) {
  for (const char* frame = position.frame; frame != nullptr && stack.size() < Stack::kMostFrames;
       frame = field(frame, layout_.previous)) {
    if (layout_.owner != 0 && field<uint8_t>(frame, layout_.owner) >= kFirstEntryOwner) continue;
    // 3.14 keeps flags in the pointer's lowest bits.
    const auto* code =
        static_cast<char*>(to_pointer(field<Address>(frame, layout_.code) & ~Address{7}));
    if (code == nullptr || field(code, kTypeOffset) != code_type_) continue;
    const auto offset = layout_.bytecode == 0
                            ? 2 * ptrdiff_t{field<int>(frame, layout_.instruction)}
                            : field(frame, layout_.instruction) - (code + layout_.bytecode);
    const Frame* found = frame_of(code, static_cast<int>(offset));
    if (found != nullptr && found != &import_machinery) stack.add(found);
  }
}

const Frame* PythonFrames::frame_of(const char* code, int offset) {
  const char* file = field(code, layout_.file);
  const char* function = field(code, layout_.function);
  // A code object's address is used again once it is freed, as that of each imported module is.
  uint64_t key = mix(to_address(code), static_cast<uint64_t>(offset) << 44);
  key =
      mix(mix(key, to_address(file) + (to_address(function) << 20)), Letters(layout_, file).mark());
  key |= 1;
  if (const Frame* known = frames_.find(key)) return known;
  const auto line = static_cast<uint64_t>(std::max(line_at_(code, offset), 0));
  const std::lock_guard guard(lock_);
  if (const Frame* known = frames_.find(key)) return known;
  if (frames_.size() >= kMostFrames) return nullptr;
  if (Letters(layout_, file).utf8().starts_with("<frozen importlib")) {
    return frames_.insert(key, &import_machinery);
  }
  const auto keep = [&](const char* string) {
    return texts_.insert(Letters(layout_, string).utf8()).first->c_str();
  };
  return frames_.insert(key, new Frame{nullptr, line, keep(file), keep(function)});
}

}  // namespace allocscope::heap
