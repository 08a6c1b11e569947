#include "preload/python.hpp"

#include <array>
#include <climits>
#include <cstdlib>
#include <string>

#include "core/journal.hpp"
#include "preload/capture.hpp"
#include "preload/holders.hpp"
#include "preload/python_api.hpp"
#include "preload/settings.hpp"

namespace allocscope::preload {
namespace {

struct MethodDefinition {
  const char* name;
  Object* (*function)(Object* self, Object* unused);
  int flags;
  const char* documentation;
};

constexpr int kOldestMinorVersion = 10;
constexpr int kTakesNoArguments = 4;
constexpr int kTakesOneArgument = 8;
constexpr int kFileInput = 257;
// Registered first, the handler runs last: after the program's own, and before Python tears down.
constexpr const char* kStart = R"(
import _io, atexit
atexit.register(end_recording)
with _io.open(__file__, "rb") as file:
    source = file.read()
exec(compile(source, __file__, "exec"))
)";

bool has_started = false;

std::string probe_path() {
#ifdef ALLOCSCOPE_SOURCE_PACKAGE  // an editable install runs its Python from the checkout
  const std::string package = ALLOCSCOPE_SOURCE_PACKAGE;
#else
  std::array<char, PATH_MAX> library{};
  if (realpath(settings()->library.c_str(), library.data()) == nullptr) return {};
  const std::string_view path = library.data();
  const std::string package(path.substr(0, path.rfind('/')));
#endif
  return package + "/capture/probe/start.py";
}

Object* end_recording_from_python(Object* /*self*/, Object* /*unused*/) {
  void* thread = call<void*>("PyEval_SaveThread");
  end_recording();
  call<void>("PyEval_RestoreThread", thread);
  return call<Object*>("PyBool_FromLong", 0L);
}

// For a probe that cannot load the library's own bindings, as in a Python without ctypes.
Object* unobserved_from_python(Object* /*self*/, Object* cause) {
  auto* bytes = call<Object*>("PyUnicode_AsEncodedString", cause, "utf-8", "replace");
  if (bytes != nullptr) Journal::instance().unobserved(call<char*>("PyBytes_AsString", bytes));
  return bytes;
}

int start_probe(void* /*argument*/) {
  static MethodDefinition end{"end_recording", end_recording_from_python, kTakesNoArguments, ""};
  static MethodDefinition unobserved{"unobserved", unobserved_from_python, kTakesOneArgument, ""};
  static MethodDefinition offer{"offer_holders", offer_holders_from_python, kTakesOneArgument, ""};
  auto* globals = call<Object*>("PyDict_New");
  const auto define = [globals](const char* name, Object* value) {
    if (globals != nullptr && value != nullptr)
      call<int>("PyDict_SetItemString", globals, name, value);
    call<void>("Py_DecRef", value);
  };
  const auto text = [](const std::string& path) {
    return call<Object*>("PyUnicode_DecodeFSDefault", path.c_str());
  };
  define("__name__", text("_allocscope_start"));
  define("__file__", text(probe_path()));
  define("RECORDING_FOLDER", text(settings()->folder));
  define("NUMPY", call<Object*>("PyBool_FromLong", long{settings()->numpy}));
  define("STACKS", call<Object*>("PyBool_FromLong", long{settings()->stacks}));
  define("end_recording", call<Object*>("PyCFunction_NewEx", &end, nullptr, nullptr));
  define("offer_holders", call<Object*>("PyCFunction_NewEx", &offer, nullptr, nullptr));
  define("unobserved", call<Object*>("PyCFunction_NewEx", &unobserved, nullptr, nullptr));
  // With the probe's own file name, its frame is left out of stacks like the rest of the probe's.
  auto* code = globals == nullptr
                   ? nullptr
                   : call<Object*>("Py_CompileString", kStart, probe_path().c_str(), kFileInput);
  auto* result =
      code == nullptr ? nullptr : call<Object*>("PyEval_EvalCode", code, globals, globals);
  has_started = result != nullptr;
  call<void>("PyErr_Clear");
  for (Object* object : {result, code, globals}) call<void>("Py_DecRef", object);
  return 0;
}

}  // namespace

std::atomic<bool> is_waiting_for_python = false;

void find_python() {
  auto* version = find_global<const char*()>("Py_GetVersion");
  is_initialised = find_global<int()>("Py_IsInitialized");
  add_pending_call = find_global<int(int (*)(void*), void*)>("Py_AddPendingCall");
  dlerror();  // NOLINT(concurrency-mt-unsafe): a failed lookup is not the program's error
  if (version == nullptr || is_initialised == nullptr || add_pending_call == nullptr) return;
  const std::string_view text = version();
  is_waiting_for_python =
      text.starts_with("3.") && std::strtol(text.data() + 2, nullptr, 10) >= kOldestMinorVersion;
}

void poll_python() {
  if (is_initialised() != 0 && is_waiting_for_python.exchange(false)) {
    add_pending_call(start_probe, nullptr);
  }
}

bool is_probe_started() { return has_started; }

}  // namespace allocscope::preload
