#include "adapters/python/ort_module.hpp"

#include <cstring>

namespace allocscope::ort {
namespace {

using Pointers = const char* const*;

constexpr size_t kSearchedBytes = 8192;
constexpr std::string_view kSessionClass = "N11onnxruntime16InferenceSessionE";

// A pybind11 object is a Python object's header, and then the address of its C++ object.
const char* value_of(const void* python_object) { return static_cast<Pointers>(python_object)[2]; }

const char* word_if_readable(const char* object, ptrdiff_t word) {
  if (object == nullptr || to_address(object) % sizeof(void*) != 0) return nullptr;
  const auto* place = reinterpret_cast<Pointers>(object) + word;
  return sys::is_readable(static_cast<const void*>(place)) ? *place : nullptr;
}

// By the name in its type_info, whose address lies just before its virtual table.
bool is_session(const char* object) {
  const char* name = word_if_readable(word_if_readable(word_if_readable(object, 0), -1), 1);
  return name != nullptr && sys::is_readable(name) &&
         sys::is_readable(name + kSessionClass.size()) &&
         std::memcmp(name, kSessionClass.data(), kSessionClass.size()) == 0;
}

template <class Matches>
size_t find_offset(const char* object, size_t step, Matches matches) {
  for (size_t at = 0; at < kSearchedBytes && sys::is_readable(object + at); at += step) {
    if (matches(object + at)) return at;
  }
  throw std::runtime_error("its sessions are not laid out as expected");
}

// The first word of a holder, from `first` on, that points to a session.
size_t find_session(const char* holder, size_t first) {
  const auto matches = [](const char* place) { return is_session(word_if_readable(place, 0)); };
  return first +
         (find_offset(holder + (first * sizeof(void*)), sizeof(void*), matches) / sizeof(void*));
}

size_t offset_of_mark(const char* object, int32_t mark) {
  return find_offset(object, sizeof(mark), [&](const char* place) {
    return std::memcmp(place, &mark, sizeof(mark)) == 0;
  });
}

}  // namespace

PythonModule::PythonModule(Runtime& runtime, const void* options, const void* session, int32_t mark)
    : runtime_(runtime) {
  const char* holder = value_of(session);
  session_word_ = find_session(holder, 0);
  options_offset_ = offset_of_mark(reinterpret_cast<Pointers>(holder)[session_word_], mark) -
                    offset_of_mark(value_of(options), mark);
  if (options_offset_ >= kSearchedBytes) {
    throw std::runtime_error("its session options are not laid out as expected");
  }
  if (runtime.is_recent()) {
    runtime.api().must(Fn::CreateEnv, kLogWarnings, "", &environment_);
  } else {
    // Before 1.23 the module makes its environment behind the C API's back. A holder's second word
    // points to it, and that pointer is all that an OrtEnv holds.
    environment_ = static_cast<void*>(new const char*(reinterpret_cast<Pointers>(holder)[1]));
  }
}

void* PythonModule::native_session(const void* session) const {
  // A holder has bytes that are never set, so the sample's word may have been a stale copy of the
  // pointer. The true one then comes later.
  const char* holder = value_of(session);
  return const_cast<char*>(reinterpret_cast<Pointers>(holder)[find_session(holder, session_word_)]);
}

void* PythonModule::options_of(const void* session) const {
  return static_cast<char*>(native_session(session)) + options_offset_;
}

}  // namespace allocscope::ort
