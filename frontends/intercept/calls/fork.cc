// New processes. The call itself is made on the caller's own stack, between begin() here and
// arckfs_preload_forked(), with every signal blocked.
//
// A child with its own memory inherits every lock held, so that nothing it copied is half done. A
// child that shares memory with its suspended parent borrows the parent's thread, and gets a copy
// of the Process, which the parent discards on waking. New threads need nothing.
#include <linux/sched.h>

#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/exec/script.h"
#include "frontends/intercept/process/net.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

struct Fork {
  void* slot;
  SignalMask mask;
  Process* child;   // Null unless it shares memory.
  Process* parent;  // The thread's borrower before the call.
  Fork* outer;      // A vfork child may fork in its turn.
  Lock* held;       // What copy_for_child() locked, until the child starts or the call fails.
  bool keeps_handlers;
};

constinit thread_local Fork* latest_fork = nullptr;

// Takes all of the preload's locks and the library's, in the one order in which any may be taken.
void lock_everything(Process& process) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  pool.attach_lock().lock();
  if (pool.fs() != nullptr) arckfs_fork_begin(pool.fs());
  process.lock.lock();
  process.descriptors.lock().lock();
  process.descriptors.prepare_to_be_copied();
  FileRef::lock_unused();
  lock_heap();
}

void unlock_everything(Process& process, bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  unlock_heap();
  FileRef::unlock_unused();
  process.descriptors.lock().unlock();
  process.lock.unlock();
  if (pool.fs() != nullptr) arckfs_fork_end(pool.fs(), in_child ? 1 : 0);
  pool.attach_lock().unlock();
  if (in_child) {
    process.descriptors.cancel_reservations();
    process.shares_memory = false;
    process.used_record_locks = false;
  }
}

// Leaves the parent's descriptors locked, so that the kernel copies the same ones.
Process* copy_for_child(Process& parent) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  auto* child = new Process;
  child->shares_memory = true;
  child->stack = new SpareStack;
  child->directory.put(parent.directory.get());
  const Guard guard(parent.lock);
  child->actions = parent.actions;
  parent.descriptors.lock().lock();
  child->descriptors.copy_from(parent.descriptors);
  return child;
}

void discard(Process* child) {
  // The child may have attached the pool under a umask of its own.
  if (child->parents_mask >= 0) {
    const Guard guard(pool.attach_lock());
    if (pool.fs() != nullptr) arckfs_umask(pool.fs(), child->parents_mask);
  }
  child->descriptors.discard();
  child->directory.put({});
  delete child->departure;
  delete child->script;
  delete child->stack;
  delete child;
}

long begin(const Call& call, uint64_t flags) {
  const bool shares_memory = (flags & CLONE_VM) != 0;
  if (shares_memory && (flags & (CLONE_VFORK | CLONE_SETTLS | CLONE_FILES)) != CLONE_VFORK) {
    return kPass;
  }
  const SignalMask mask = exchange_signal_mask(kAllSignals);
  const Section section;
  provide_for_child(flags);
  Process* child = shares_memory ? copy_for_child(this_process()) : nullptr;
  latest_fork = new Fork{call.slot,
                         mask,
                         child,
                         this_thread.borrower,
                         latest_fork,
                         shares_memory ? &descriptors().lock() : nullptr,
                         (flags & CLONE_CLEAR_SIGHAND) == 0};
  if (!shares_memory) lock_everything(this_process());
  return kPassFork;
}

// Returns the signal mask to go on with.
SignalMask end(Frame& frame) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const bool in_child = frame.number == 0;
  Fork* fork = latest_fork;
  const SignalMask mask = fork->mask;
  frame.slot = fork->slot;
  if (Lock* held = std::exchange(fork->held, nullptr)) held->unlock();
  if (fork->child != nullptr && in_child) {
    this_thread.borrower = fork->child;
    return mask;
  }
  // A borrower may have died with signals deferred.
  this_thread.borrower = fork->parent;
  this_thread.deferred = 0;
  const Section section;
  if (fork->child != nullptr) {
    discard(fork->child);
  } else {
    unlock_everything(this_process(), in_child);
  }
  latest_fork = fork->outer;
  delete fork;
  return mask;
}

long fork_plain(Call& call) { return begin(call, 0); }
long fork_sharing(Call& call) { return begin(call, CLONE_VM | CLONE_VFORK); }
long clone_by_flags(Call& call) { return begin(call, static_cast<uint32_t>(call.integer(0))); }
long clone_by_structure(Call& call) {
  const clone_args* arguments = call[0];
  return readable(arguments, sizeof(arguments->flags)) ? begin(call, arguments->flags) : kPass;
}

ROUTES kForkRoutes = std::to_array<Route>({
    {SYS_fork, fork_plain},
    {SYS_vfork, fork_sharing},
    {SYS_clone, clone_by_flags},
    {SYS_clone3, clone_by_structure},
});

}  // namespace

extern "C" long arckfs_preload_forked(Frame* frame) {
  this_thread.set_inside(false);
  const bool keeps_handlers = latest_fork->keeps_handlers;
  const SignalMask mask = end(*frame);
  if (frame->number == 0) set_net_in_child(keeps_handlers);
  exchange_signal_mask(mask);
  return frame->number;
}

}  // namespace arckfs_internal::preload
