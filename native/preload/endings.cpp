// Notes how processes end, so that the reader can tell a normal end from a crash.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <csignal>
#include <tuple>

#include "core/journal.hpp"
#include "preload/capture.hpp"
#include "preload/next.hpp"
#include "preload/settings.hpp"

namespace allocscope::preload {
namespace {

constinit Next<void(int)> next_exit("_exit");
constinit Next<int(int)> next_raise("raise");
constinit Next<int(pid_t, int)> next_kill("kill");
constinit Next<void(void*)> next_pthread_exit("pthread_exit");
constinit Next<pid_t(pid_t, int*, int, rusage*)> next_wait4("wait4");
constinit Next<int(idtype_t, id_t, siginfo_t*, int)> next_waitid("waitid");

[[gnu::constructor]] void find_ending_functions() {
  next_exit.get();
  next_raise.get();
  next_kill.get();
  next_pthread_exit.get();
  next_wait4.get();
  next_waitid.get();
}

// A handler runs with its signal blocked, and may have interrupted malloc or the recorder.
bool may_be_in_signal_handler() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigisemptyset(&blocked) == 0;
}

void note_end(int status) {
  if (!is_recorded_process()) return;
  if (!may_be_in_signal_handler()) end_recording();
  Journal::instance().mark_exit(status);
}

// A server that has shut down cleanly restores the default action and sends itself the signal.
void note_own_signal(int number) {
  struct sigaction action{};
  if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) note_end(-number);
}

// A symbolic link, because making one takes no descriptor and is safe in a signal handler.
void note_killed_child(pid_t child, int number) {
  constexpr std::string_view kSuffix = ".signal";
  std::array<char, PATH_MAX> path{};
  std::array<char, 16> target{};
  if (settings() == nullptr || settings()->folder.empty()) return;
  if (settings()->folder.size() + 32 > path.size()) return;
  char* end = std::copy(settings()->folder.begin(), settings()->folder.end(), path.begin());
  *end++ = '/';
  std::copy(kSuffix.begin(), kSuffix.end(), std::to_chars(end, end + 16, child).ptr);
  std::to_chars(target.begin(), target.end(), number);
  const int program_errno = errno;
  std::ignore = symlink(target.data(), path.data());
  errno = program_errno;
}

pid_t wait_for_child(pid_t pid, int* status, int options, rusage* usage) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = next_wait4(pid, status, options, usage);
  if (child > 0 && WIFSIGNALED(*status)) note_killed_child(child, WTERMSIG(*status));
  return child;
}

}  // namespace
}  // namespace allocscope::preload

using namespace allocscope::preload;

// NOLINTBEGIN(bugprone-reserved-identifier)
ALLOCSCOPE_INTERPOSE void _exit(int status) {
  note_end(status & 0xff);
  next_exit(status);
  __builtin_unreachable();
}

ALLOCSCOPE_INTERPOSE void _Exit(int status) noexcept { _exit(status); }
// NOLINTEND(bugprone-reserved-identifier)

ALLOCSCOPE_INTERPOSE int raise(int number) noexcept {
  if (number == SIGTERM || number == SIGINT) note_own_signal(number);
  return next_raise(number);
}

// Not for SIGINT, which Python sends itself this way after a KeyboardInterrupt that nothing caught.
ALLOCSCOPE_INTERPOSE int kill(pid_t pid, int number) noexcept {
  if (number == SIGTERM && pid == getpid()) note_own_signal(number);
  return next_kill(pid, number);
}

// A process whose main thread ends lives until its last thread does, which must not be ours.
ALLOCSCOPE_INTERPOSE void pthread_exit(void* result) {
  if (is_recorded_process() && allocscope::sys::thread_id() == getpid()) {
    allocscope::Journal::instance().stop_sampler_thread();
  }
  next_pthread_exit(result);
  __builtin_unreachable();
}

ALLOCSCOPE_INTERPOSE pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  return wait_for_child(pid, status, options, usage);
}

ALLOCSCOPE_INTERPOSE pid_t waitpid(pid_t pid, int* status, int options) {
  return wait_for_child(pid, status, options, nullptr);
}

ALLOCSCOPE_INTERPOSE pid_t wait(int* status) { return waitpid(-1, status, 0); }

ALLOCSCOPE_INTERPOSE int waitid(idtype_t kind, id_t id, siginfo_t* info, int options) {
  const int result = next_waitid(kind, id, info, options);
  if (result == 0 && info != nullptr && info->si_pid > 0 &&
      (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)) {
    note_killed_child(info->si_pid, info->si_status);
  }
  return result;
}
