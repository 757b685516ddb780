// New threads and processes, and the end of a thread.
//
// The call is made on the loader's side, and the child goes to the program from there, with the
// stack and thread pointer that it asked for. A child that shares memory gets a Context of its own.
// One that vfork() makes borrows its parent's thread state, as the dispatcher expects.
#include <linux/sched.h>

#include <cstring>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/loader/serve.h"
#include "frontends/intercept/loader/signals.h"

namespace arckfs_internal::preload {
namespace {

// Any of the four calls, without the parts that the loader does itself.
class CloneRequest {
 public:
  // Returns 0, or the call's error.
  long read(const Frame& frame) {
    const Arguments& given = frame.arguments;
    switch (static_cast<int>(frame.number)) {
      case SYS_clone3:
        return read_structure(from_word<const char*>(given[0]), given[1]);
      case SYS_clone:
        wanted_.flags = static_cast<uint32_t>(given[0]);
        stack_ = given[1];
        wanted_.parent_tid = given[2];
        wanted_.child_tid = given[3];
        wanted_.tls = given[4];
        return 0;
      default:
        wanted_.flags = static_cast<int>(frame.number) == SYS_fork ? 0 : CLONE_VM | CLONE_VFORK;
        wanted_.flags |= SIGCHLD;
        return 0;
    }
  }

  [[nodiscard]] bool has(uint64_t flag) const { return (wanted_.flags & flag) != 0; }
  [[nodiscard]] bool borrows_thread() const {
    return has(CLONE_VM) && has(CLONE_VFORK) && !has(CLONE_FILES);
  }

  // With a Context, that is the child's stack pointer.
  Frame for_kernel(Context* child) {
    made_ = wanted_;
    made_.flags &= ~(CLONE_SETTLS | CLONE_CLEAR_SIGHAND);
    if (bytes_ == 0) {
      return {SYS_clone,
              {to_word(made_.flags), to_word(child), to_word(made_.parent_tid),
               to_word(made_.child_tid)},
              nullptr};
    }
    made_.stack_size = child != nullptr ? kPageBytes : 0;
    made_.stack = to_word(child) - made_.stack_size;
    return {SYS_clone3, {to_word(&made_), to_word(bytes_)}, nullptr};
  }

  void start(Registers& child) const {
    child.frame.number = 0;
    if (stack_ != 0) child.rsp = stack_;
    if (has(CLONE_SETTLS)) child.fs = to_word(wanted_.tls);
  }

 private:
  long read_structure(const char* given, size_t bytes) {
    if (bytes > kPageBytes) return -E2BIG;
    if (bytes < CLONE_ARGS_SIZE_VER0) return -EINVAL;
    if (!readable(given, bytes)) return -EFAULT;
    bytes_ = std::min(bytes, sizeof(wanted_));
    if (std::any_of(given + bytes_, given + bytes, [](char byte) { return byte != 0; })) {
      return -E2BIG;
    }
    std::memcpy(&wanted_, given, bytes_);
    stack_ = to_word(wanted_.stack + wanted_.stack_size);
    const bool is_contrary = has(CLONE_SIGHAND) && has(CLONE_CLEAR_SIGHAND);
    return is_contrary || (wanted_.stack == 0) != (wanted_.stack_size == 0) ? -EINVAL : 0;
  }

  clone_args wanted_{};
  clone_args made_{};
  size_t bytes_ = 0;  // Zero unless the call is clone3().
  long stack_ = 0;
};

Context* prepare_child(const Context& parent, const CloneRequest& request) {
  const Section section;
  Context* const child = take_context();
  if (child == nullptr) return nullptr;
  if (!request.borrows_thread() && !give_thread_state(*child)) {
    release_context(*child);
    return nullptr;
  }
  child->own_fs = request.borrows_thread() ? parent.own_fs : child->thread_state;
  child->passes = 0;
  child->reblocked = 0;
  child->program = parent.program;
  request.start(child->program);
  child->programs_signal_stack =
      request.has(CLONE_VFORK) ? parent.programs_signal_stack : stack_t{nullptr, SS_DISABLE, 0};
  child->was_forked = request.borrows_thread();
  child->is_parents_to_release = request.has(CLONE_VFORK);
  child->separate_actions = parent.separate_actions;
  if (!request.has(CLONE_SIGHAND) &&
      (!request.borrows_thread() || parent.separate_actions != nullptr)) {
    child->separate_actions = &(spare_actions(*child) = actions_of(parent));
  }
  child->clears_handlers = request.has(CLONE_CLEAR_SIGHAND);
  return child;
}

long clone_sharing_memory(Context& parent, CloneRequest& request) {
  Context* const child = prepare_child(parent, request);
  if (child == nullptr) return -EAGAIN;
  Frame frame = request.for_kernel(child);
  // Either way, every signal is blocked next. The child unblocks what its parent had deferred.
  const bool was_forked = child->was_forked;
  if (!was_forked) {
    child->first_mask = exchange_signal_mask(kAllSignals);
  } else if (const long refusal = arckfs_preload_hook(&frame); refusal == -EAGAIN) {
    const Section section;
    release_context(*child);
    return refusal;
  }
  const SignalMask mask = child->first_mask;
  child->deferred = parent.deferred;
  frame.number = arckfs_loader_clone(frame.number, frame.arguments.data());
  if (was_forked) {
    arckfs_preload_forked(&frame);
  } else {
    exchange_signal_mask(mask);
  }
  if (frame.number < 0 || request.has(CLONE_VFORK)) {
    const Section section;
    release_context(*child);
  }
  return frame.number;
}

long clone_with_copy(Context& context, CloneRequest& request) {
  Frame frame = request.for_kernel(nullptr);
  if (arckfs_preload_hook(&frame) == -EAGAIN) return -EAGAIN;  // the pool has no room for it
  frame.number = arckfs_preload_kernel(frame.number, frame.arguments.data());
  if (frame.number == 0) {
    forget_ending_threads();
    request.start(context.program);
    context.reblocked = 0;
  }
  arckfs_preload_forked(&frame);
  if (frame.number == 0 && request.has(CLONE_CLEAR_SIGHAND)) clear_handlers();
  return frame.number;
}

}  // namespace

long serve_clone(Context& context) {
  CloneRequest request;
  if (const long error = request.read(context.program.frame); error < 0) return error;
  return request.has(CLONE_VM) ? clone_sharing_memory(context, request)
                               : clone_with_copy(context, request);
}

extern "C" void arckfs_loader_child(Context* context) {
  if (context->was_forked) {
    Frame frame{};
    arckfs_preload_forked(&frame);
  } else {
    enter_context(*context);
    exchange_signal_mask(context->first_mask);
  }
  if (context->clears_handlers) clear_handlers();
}

// A signal that was sent to the process must not end with the thread.
long serve_exit(Context& context) {
  const SignalMask mask = exchange_signal_mask(kAllSignals);
  if (context.deferred != 0) {
    exchange_signal_mask(mask);
    return kRestart;
  }
  if (!context.is_parents_to_release) {
    const Section section;
    context.busy = 1;
    release_context(context);
  }
  arckfs_loader_exit(context.program.frame.arguments[0]);
}

}  // namespace arckfs_internal::preload
