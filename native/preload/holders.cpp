#include "preload/holders.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <tuple>

#include "core/journal.hpp"
#include "core/own_thread.hpp"
#include "preload/settings.hpp"

namespace allocscope::preload {
namespace {

constexpr int64_t kRequestGapNs = 200'000'000;  // between two looks for a request
constexpr int kMostMillisecondsForSearch = 3000;

Object* find_holders = nullptr;  // the probe's function, which is told whether the program goes on
// Python sets it anew after a fork that it knows of. After any other, Python must not run.
std::atomic<pid_t> python_pid = 0;
std::atomic<pid_t> searching_pid = 0;  // while a thread of ours searches for a save

// The caller holds the GIL.
void call_probe(bool goes_on) {
  if (call<Object*>("PyErr_Occurred") != nullptr) return;
  call<void>("Py_DecRef", call<Object*>("PyObject_CallFunction", find_holders, "i", int{goes_on}));
  call<void>("PyErr_Clear");
}

// The supervisor makes this file to ask for holders before a save, and waits until it is gone.
std::array<char, PATH_MAX> request_path{};

void* search_for_save(void* /*argument*/) {
  sys::name_thread("allocscope");
  if (python_pid == getpid() && is_initialised() != 0) {
    const int state = call<int>("PyGILState_Ensure");
    call_probe(true);
    call<void>("PyGILState_Release", state);
  }
  unlink(request_path.data());
  searching_pid = 0;
  return nullptr;
}

// The search has a thread of its own. The sampler's must never wait for the GIL, and the main
// thread may be blocked for good, or would run the program's signal handlers inside the search.
void answer_request(bool is_in_malloc) {
  static int64_t due_at_ns = 0;
  static std::atomic<bool> is_waking = false;
  static sys::OwnThread thread;
  static pid_t thread_pid = 0;
  const int64_t now = sys::monotonic_ns();
  if (now < due_at_ns) return;
  due_at_ns = now + kRequestGapNs;
  const pid_t pid = getpid();
  if (python_pid != pid || searching_pid == pid) return;
  const int program_errno = errno;
  const bool is_asked = access(request_path.data(), F_OK) == 0 && is_initialised() != 0;
  errno = program_errno;
  if (!is_asked) return;
  if (is_in_malloc) {  // where no thread can be started
    const auto wake = [](void* /*argument*/) {
      is_waking = false;
      Journal::instance().wake_sampler();
      return 0;
    };
    if (!is_waking.exchange(true) && add_pending_call(wake, nullptr) != 0) is_waking = false;
    return;
  }
  if (thread_pid == pid) thread.join();
  searching_pid = pid;
  thread_pid = thread.start(search_for_save, nullptr) ? pid : 0;
  if (thread_pid == 0) searching_pid = 0;
}

// The caller holds the GIL. Python must not tear down under the search.
void wait_for_search() {
  if (searching_pid != getpid()) return;
  void* thread = call<void*>("PyEval_SaveThread");
  for (int waited = 0; searching_pid != 0 && waited < kMostMillisecondsForSearch; ++waited) {
    sys::sleep_ns(1'000'000);
  }
  call<void>("PyEval_RestoreThread", thread);
}

}  // namespace

Object* offer_holders_from_python(Object* /*self*/, Object* function) {
  call<void>("Py_IncRef", function);
  find_holders = function;
  std::ignore = std::snprintf(request_path.data(), request_path.size(), "%s/%d.holders",
                              settings()->folder.c_str(), getpid());
  python_pid = getpid();
  Journal::instance().let_sampler_call(answer_request);
  return call<Object*>("PyBool_FromLong", 0L);
}

void let_probe_finish() {
  if (python_pid.exchange(0) != getpid() || is_initialised() == 0 ||
      call<void*>("PyGILState_GetThisThreadState") == nullptr) {
    return;
  }
  Journal::instance().take_census(CensusReason::end);
  const int state = call<int>("PyGILState_Ensure");
  wait_for_search();
  call_probe(false);
  call<void>("PyGILState_Release", state);
}

}  // namespace allocscope::preload
