// The library's waits are ended from within their own thread, so that is sent a signal.
#include "frontends/fuse/interrupts.h"

#include <semaphore.h>

#include <charconv>
#include <csignal>
#include <map>
#include <thread>

#include "controller/rendezvous/proc_files.h"
#include "corestate/base/mutex.h"

namespace arckfs_internal::mounted {
namespace {

constexpr int kAlert = SIGURG;
// The kernel interrupts a request once, and says nothing of later signals, even of SIGKILL. So one
// that has been interrupted in vain is served again this often, and its caller looked at each time.
constexpr int64_t kLookAgainNs = 100'000'000;

Mutex serving_mutex;
// By number, since an interrupt may come after the reply.
std::map<uint64_t, Serving*> being_served ABSL_GUARDED_BY(serving_mutex);
uint64_t last_number ABSL_GUARDED_BY(serving_mutex) = 0;
thread_local Serving* served_here = nullptr;

std::atomic<bool> is_leaving = false;
sem_t asked_to_leave;
void (*end_session)(int) = nullptr;

constexpr uint64_t set_of(std::initializer_list<int> signals) {
  uint64_t set = 0;
  for (const int signal : signals) set |= uint64_t{1} << (signal - 1);
  return set;
}

// Whether the thread has a signal pending that will kill it, or one of `caught` for its handler. If
// /proc cannot say, it may have.
bool must_leave_call(pid_t thread, uint64_t caught) {
  constexpr uint64_t kHarmless =
      set_of({SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH});
  const std::string path = "/proc/" + std::to_string(thread) + "/status";
  const std::string status = controller::read_and_close(controller::open_to_read(path.c_str()));
  const auto set_called = [&](std::string_view name) {
    std::string_view text = controller::status_field(status, name);
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    uint64_t set = 0;
    std::from_chars(text.data(), text.data() + text.size(), set, 16);
    return set;
  };
  const uint64_t pending = (set_called("SigPnd") | set_called("ShdPnd")) & ~set_called("SigBlk");
  const uint64_t handled = set_called("SigCgt");
  return status.empty() ||
         (pending & ((handled & caught) | ~(handled | set_called("SigIgn") | kHarmless))) != 0;
}

}  // namespace

void prepare_for_interrupts() {
  static constexpr libfs::FrontEnd kFrontEnd{Serving::held_back, [] { return false; },
                                             kLookAgainNs};
  libfs::front_end = &kFrontEnd;
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { libfs::thread_waits.alert(); };
  action.sa_flags = SA_RESTART;
  sigaction(kAlert, &action, nullptr);
  sigset_t alert;
  sigemptyset(&alert);
  sigaddset(&alert, kAlert);
  pthread_sigmask(SIG_UNBLOCK, &alert, nullptr);
}

void end_waits_at_exit() {
  sem_init(&asked_to_leave, 0, 0);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL) continue;
    end_session = std::exchange(action.sa_handler, [](int caught) {
      end_session(caught);
      sem_post(&asked_to_leave);
    });
    sigaction(signal, &action, nullptr);
  }
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([] {
    while (sem_wait(&asked_to_leave) != 0) continue;
    end_all_waits();
  }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void end_all_waits() {
  const Guard lock(serving_mutex);
  if (is_leaving.exchange(true)) return;
  for (const auto& [number, serving] : being_served) pthread_kill(serving->thread_, kAlert);
}

Serving::Serving(fuse_req_t request, arckfs* fs) : fs_(fs), caller_(fuse_req_ctx(request)->pid) {
  {
    const Guard lock(serving_mutex);
    being_served[number_ = ++last_number] = this;
  }
  served_here = this;
  libfs::thread_waits.mode = libfs::Waits::kMayEnd;
  fuse_req_interrupt_func(request, on_interrupt, reinterpret_cast<void*>(number_));
}

Serving::~Serving() {
  libfs::thread_waits.mode = libfs::Waits::kByDefault;
  served_here = nullptr;
  const Guard lock(serving_mutex);
  being_served.erase(number_);
}

void Serving::let_end_by(EndsBy signals) { served_here->ends_by_ = signals; }

int Serving::after_failure(int error) {
  libfs::Waits& mode = libfs::thread_waits.mode;
  if (!libfs::thread_waits.have_ended()) return error;
  if (mode == libfs::Waits::kEndedForRoom) libfs::await_room(fs_);
  if (mode == libfs::Waits::kEndedToFail) return is_leaving ? ENOTCONN : EINTR;
  mode = libfs::Waits::kMayEnd;
  return 0;
}

void Serving::on_interrupt(fuse_req_t /*request*/, void* number) {
  const Guard lock(serving_mutex);
  const auto found = being_served.find(reinterpret_cast<uint64_t>(number));
  if (found == being_served.end()) return;
  found->second->is_interrupted_ = true;
  pthread_kill(found->second->thread_, kAlert);
}

// A program that is told to quit is better served by EINTR than by a wait with no end. One whose
// timer has ticked, or whose child has exited, is not.
libfs::Signals Serving::held_back() {
  constexpr uint64_t kToQuit = set_of({SIGHUP, SIGINT, SIGQUIT, SIGTERM});
  const Serving& self = *served_here;
  if (is_leaving) return libfs::Signals::kFail;
  if (!self.is_interrupted_) return libfs::Signals::kNone;
  const bool ends = self.ends_by_ == kAnySignal ||
                    must_leave_call(self.caller_, self.ends_by_ == kSignalToQuit ? kToQuit : 0);
  return ends ? libfs::Signals::kFail : libfs::Signals::kRestart;
}

}  // namespace arckfs_internal::mounted
