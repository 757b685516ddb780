// Routes each system call to its handler by number.
#include <span>

#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/dispatch/host_links.h"
#include "frontends/intercept/dispatch/interruption.h"
#include "frontends/intercept/dispatch/mapped_buffers.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {

// The linker defines these two.
[[gnu::visibility("hidden")]] extern const Route kFirstRoute[] asm("__start_arckfs_routes");
[[gnu::visibility("hidden")]] extern const Route kEndOfRoutes[] asm("__stop_arckfs_routes");

namespace {

constinit std::array<Handler, kCallNumbers> handlers{};

Handler handler_for(long number) {
  return static_cast<size_t>(number) < handlers.size() ? handlers[number] : nullptr;
}

[[gnu::always_inline]] inline long run_handler(Handler handler, Call& call) {
  const long result = handler(call);
  const bool opens = result == kPass && (call.number == SYS_openat || call.number == SYS_openat2);
  return opens ? open_on_host(call) : result;
}

[[gnu::noinline]] long dispatch_again(Call& call) {
  long result = kAgain;
  for (int round = 0; result == kAgain; ++round) {
    result = round <= kMostRounds ? run_handler(handler_for(call.number), call) : -ELOOP;
  }
  if (call.detours == decltype(call.detours){}) return result;
  if (result == kPass) result = call.to_kernel();
  const Section section;
  for (const char* path : call.detours) delete[] path;
  return result;
}

[[gnu::always_inline]] inline long dispatch(Handler handler, Call& call) {
  long result = run_handler(handler, call);
  if (result == kAgain) result = dispatch_again(call);
  return result == libfs::kMovedToMount ? follow_to_mount(call) : result;
}

// Word by word: wider loads would wait for the pushes that built the frame.
[[gnu::always_inline]] inline Call call_in(const Frame& frame) {
  const volatile long* saved = frame.arguments.data();
  return {static_cast<int>(frame.number),
          {saved[0], saved[1], saved[2], saved[3], saved[4], saved[5]},
          frame.slot};
}

[[gnu::noinline, gnu::cold]] long restart_or_fail(const Frame& frame, Call& call, long result) {
  while (libfs::thread_waits.have_ended()) {
    result = after_ended_wait(static_cast<int>(frame.number), result);
    if (result != kAgain) break;
    libfs::thread_waits.mode = libfs::Waits::kMayEnd;
    call = call_in(frame);
    show_buffers(call);
    result = dispatch(handlers[call.number], call);
  }
  return result;
}

long dispatch_frame(Frame* frame) {
  Call call = call_in(*frame);
  show_buffers(call);
  // This may be a signal handler's call, between two Sections of another.
  const libfs::Waits outer = std::exchange(libfs::thread_waits.mode, kWaitsOfCalls[call.number]);
  long result = dispatch(handlers[call.number], call);
  if (libfs::thread_waits.have_ended()) [[unlikely]] {
    result = restart_or_fail(*frame, call, result);
  }
  libfs::thread_waits.mode = outer;
  if (result == -EIO) pool.explain_loss();
  if (tally != nullptr) [[unlikely]] {
    report_call(call, result);
  }
  // The net must let the call through. arckfs_preload_forked() ends this.
  if (result == kPassFork) this_thread.set_inside(true);
  return result;
}

}  // namespace

CallSet install_routes() {
  let_signals_end_waits();
  CallSet calls;
  for (const Route& route : std::span(+kFirstRoute, +kEndOfRoutes)) {
    handlers[route.number] = route.handler;
    calls[route.number] = true;
  }
  return calls;
}

long perform(Call call) {
  const long result = dispatch(handler_for(call.number), call);
  return result == kPass ? call.to_kernel() : result;
}

long pass_without_spares(Call& /*call*/) {
  if (descriptors().has_spares()) {
    const Section section;
    descriptors().release_spares();
  }
  return kPass;
}

// glibc 2.41 and later cancel a thread only at their own instruction,
// unless cancellation is asynchronous, as earlier ones make it.
long wait_in_kernel(const Call& call) {
  int type = PTHREAD_CANCEL_DEFERRED;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);  // NOLINT(bugprone-*)
  const long result = enter_interruptibly(call.number, call.arguments.data());
  pthread_setcanceltype(type, nullptr);
  return result;
}

extern "C" long arckfs_preload_hook(Frame* frame) {
  if (handler_for(static_cast<int>(frame->number)) == nullptr || this_thread.is_inside()) {
    return kPass;
  }
  if (this_thread.borrower == nullptr) [[likely]] {
    const auto number = static_cast<int>(frame->number);
    const bool may_be_short =
        number == SYS_newfstatat || number == SYS_openat || number == SYS_statx;
    return may_be_short ? take_short_way(frame, dispatch_frame) : dispatch_frame(frame);
  }
  // A signal handler's call may find the spare stack taken, and is then already on it.
  SpareStack* stack = this_thread.borrower->stack;
  if (stack->in_use) return dispatch_frame(frame);
  stack->in_use = true;
  const long result = arckfs_preload_on_stack(frame, dispatch_frame, stack->bytes.end());
  stack->in_use = false;
  return result;
}

}  // namespace arckfs_internal::preload
