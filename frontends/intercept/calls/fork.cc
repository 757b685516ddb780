// New processes. The call itself is made on the caller's own stack, between begin() here and
// arckfs_preload_forked(), with every signal blocked.
//
// A child with its own memory inherits every lock held, so that nothing it copied is half done. A
// child that shares memory with its suspended parent borrows the parent's thread, and gets a copy
// of the Process, which the parent discards on waking. New threads need nothing.
#include <linux/sched.h>

#include <memory>

#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/exec/script.h"
#include "frontends/intercept/process/net.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/stops.h"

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

// Whether a child that the pool has no room for would be served by the mount.
bool has_mount() { return pool.mount_device() != 0 && is_mounted(); }

// For a child that shares memory, and so can only go on to start another program.
int check_room_for_spawn() {
  const Status room = pool.fs() != nullptr ? libfs::check_room_for_spawn(pool.fs()) : kOk;
  return room.ok() || has_mount() ? 0 : pool.refuse_child(room.failure().cause);
}

int begin_library_fork() {
  const Status begun = pool.fs() != nullptr ? libfs::begin_fork_within_limits(pool.fs()) : kOk;
  if (begun.ok()) return 0;
  if (!has_mount()) return pool.refuse_child(begun.failure().cause);
  arckfs_fork_begin(pool.fs());
  return 0;
}

// Takes all of the preload's locks and the library's, in the one order in which any may be taken.
// If the pool has no room for the child, takes none and returns a negative errno.
int lock_everything(Process& process) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  pool.attach_lock().lock();
  if (const int error = begin_library_fork(); error < 0) {
    pool.attach_lock().unlock();
    return error;
  }
  process.lock.lock();
  process.descriptors.lock().lock();
  process.descriptors.prepare_to_be_copied();
  FileRef::lock_unused();
  lock_heap();
  return 0;
}

void unlock_everything(Process& process, bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  unlock_heap(in_child);
  FileRef::unlock_unused(in_child);
  process.descriptors.lock().unlock_after_fork(in_child);
  process.lock.unlock_after_fork(in_child);
  if (pool.fs() != nullptr) arckfs_fork_end(pool.fs(), in_child ? 1 : 0);
  pool.attach_lock().unlock_after_fork(in_child);
  if (in_child) {
    process.descriptors.cancel_reservations();
    process.shares_memory = false;
    process.used_record_locks = false;
    for (LockSleeper* gone = std::exchange(process.lock_sleepers, nullptr); gone != nullptr;
         gone = gone->next) {
      FileRef::adopt(gone->file).reset();
    }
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
  child->defers_stops = parent.defers_stops.load();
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
  if (pool.fs() != nullptr) defer_stops();  // The child may have attached it.
  child->descriptors.discard();
  child->directory.put({});
  delete child->departure;
  delete child->script;
  delete child->stack;
  delete child;
}

// Returns kPassFork or a negative errno. Every signal is blocked.
long prepare(const Call& call, uint64_t flags, SignalMask mask) {
  const bool shares_memory = (flags & CLONE_VM) != 0;
  const Section section;
  if (const int error = shares_memory ? check_room_for_spawn() : 0; error < 0) return error;
  provide_for_child(flags);
  Process* child = shares_memory ? copy_for_child(this_process()) : nullptr;
  auto fork = std::make_unique<Fork>(Fork{call.slot, mask, child, this_thread.borrower, latest_fork,
                                          shares_memory ? &descriptors().lock() : nullptr,
                                          (flags & CLONE_CLEAR_SIGHAND) == 0});
  if (const int error = shares_memory ? 0 : lock_everything(this_process()); error < 0)
    return error;
  latest_fork = fork.release();
  return kPassFork;
}

long begin(const Call& call, uint64_t flags) {
  if ((flags & CLONE_VM) != 0 &&
      (flags & (CLONE_VFORK | CLONE_SETTLS | CLONE_FILES)) != CLONE_VFORK) {
    return kPass;
  }
  const SignalMask mask = exchange_signal_mask(kAllSignals);
  const long result = prepare(call, flags, mask);
  if (result != kPassFork) exchange_signal_mask(mask);
  return result;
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
