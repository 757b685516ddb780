// Advisory locks. The controller keeps them; their owner is a share.

#include <pthread.h>
#include <sys/file.h>

#include "controller/rendezvous/proc_files.h"
#include "corestate/base/hash.h"
#include "libfs/api/parts.h"
#include "libfs/internal.h"

// glibc's headers no longer declare these. Unlike pthread_cleanup_push(), they serve longjmp() too.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace arckfs_internal::libfs {
namespace {

void add_change(arckfs_lock_log& lock_log, uint32_t& written, const arckfs_lock_change& change) {
  cpu::copy(&lock_log.sides[written % 2][written / 2], &change, sizeof change);
  written += 2;
}

// Copies a full side to the other, but for each change that a later one covers. The controller goes
// on seeing the full one until the result is stored as `written`.
uint32_t turn_over(arckfs_lock_log& lock_log, uint32_t side) {
  const std::span changes(lock_log.sides[side]);
  uint32_t written = 1 - side;
  for (auto change = changes.begin(); change != changes.end(); ++change) {
    const auto covers = [&](const arckfs_lock_change& later) {
      return later.first <= change->first && later.last >= change->last;
    };
    if (std::none_of(change + 1, changes.end(), covers)) add_change(lock_log, written, *change);
  }
  return written;
}

// Whether the change has been made, by an entry in the file's lock log. Needs the owner's
// offset_lock.
bool log_change(arckfs_control& control, const Node& node, const arckfs_lock_record& lock) {
  for (arckfs_lock_log& lock_log :
       std::span(control.lock_logs, load_once(control.lock_logs_used))) {
    if (load_once(lock_log.inode) != node.inode || lock_log.generation != node.generation) continue;
    uint32_t written = load_once(lock_log.written);
    if (written / 2 >= ARCKFS_LOCK_LOG_ENTRIES) written = turn_over(lock_log, written % 2);
    if (written / 2 == ARCKFS_LOCK_LOG_ENTRIES || !arckfs_may_lock(lock_log.access, lock.type))
      return false;
    add_change(lock_log, written, {lock.first, lock.last, lock.type});
    store_fenced(lock_log.written, written);
    return load_once(lock_log.inode) == node.inode;
  }
  return false;
}

arckfs_request request_for(const arckfs_file& owner, const arckfs_lock_record& lock) {
  arckfs_request request = new_request(ARCKFS_OP_LOCK);
  request.lock.lock = lock;
  request.lock.lock.share = owner.share;
  request.lock.key = owner.own.key;
  return request;
}

// Fills in the file's handle, and makes the request.
int submit(Call& call, const arckfs_file& file, arckfs_request& request, arckfs_reply& reply) {
  const arckfs_opened& entry = call.client.control.opens[file.number];
  int error = 0;
  do {  // another thread may be changing user
    request.lock.file = handle_in(entry);
    error = call.request(request, reply).result();
  } while (error == -EKEYREJECTED && request.lock.file.proof != handle_in(entry).proof);
  return error == -EKEYREJECTED ? -EBADF : error;
}

// `lock` becomes the one in the way, or gets the type ARCKFS_UNLOCKED if none is.
int ask(arckfs_file& file, arckfs_file& owner, arckfs_lock_record& lock, bool only_test) {
  if (file.node() == nullptr) return -EIO;
  const Guard guard(owner.offset_lock);
  const bool changes_process_locks = &owner != &file && !only_test;
  Client& client = *file.fs->client();
  if (changes_process_locks && !client.lock_request_lost &&
      log_change(client.control, *file.node(), lock)) {
    lock.type = ARCKFS_UNLOCKED;
    return 0;
  }
  Call call(client);
  if (const int error = share(call, owner).result()) return error;
  arckfs_request request = request_for(owner, lock);
  request.lock.only_test = only_test ? 1 : 0;
  request.lock.wants_lock_log = &owner != &file ? 1 : 0;
  arckfs_reply reply;
  const int error = submit(call, file, request, reply);
  if (error == -EIO) client.lock_request_lost = true;
  lock = reply.lock;
  return error;
}

// EAGAIN if another lock is in the way.
int try_to_take(arckfs_file& file, arckfs_file& owner, arckfs_lock_record lock) {
  if (const int error = ask(file, owner, lock, false)) return error;
  return lock.type == ARCKFS_UNLOCKED ? 0 : -EAGAIN;
}

// A call that sleeps in the controller's queue for a lock. It holds a worker, and nothing else. It
// is ended properly even if its thread is cancelled, or a signal handler jumps out of it.
class LockWaiter {
 public:
  LockWaiter(Client& client, uint64_t subject) : call_(client) {
    if (!client.lock_waiters.enter(call_->worker.number, subject)) call_.reset();
  }
  LockWaiter(const LockWaiter&) = delete;
  ~LockWaiter() { finish(this); }

  bool has_room() const { return call_.has_value(); }
  int sleep(const arckfs_file& file, arckfs_request& request) {
    call_->worker.leave_epoch();
    _pthread_cleanup_buffer on_jump;
    _pthread_cleanup_push(&on_jump, finish, this);
    arckfs_reply reply;
    const int error = submit(*call_, file, request, reply);
    _pthread_cleanup_pop(&on_jump, 0);
    has_returned_ = true;
    return error;
  }

 private:
  static void finish(void* waiter) {
    auto& self = *static_cast<LockWaiter*>(waiter);
    if (!self.call_) return;
    Client& client = self.call_->client;
    if (!self.has_returned_) client.channel->withdraw(self.call_->worker.number);
    client.lock_waiters.leave(self.call_->worker.number, false);
    self.call_.reset();
  }

  std::optional<Call> call_;
  bool has_returned_ = false;
};

// Follows a try that has failed, so the owner has its share.
int wait_to_take(arckfs_file& file, arckfs_file& owner, const arckfs_lock_record& wanted,
                 bool may_deadlock) {
  Client& client = *file.fs->client();
  arckfs_request request = request_for(owner, wanted);
  request.lock.waits = 1;
  request.lock.may_deadlock = may_deadlock ? 1 : 0;
  const std::array<int64_t, 5> what{file.node()->inode, wanted.first, wanted.last, wanted.type,
                                    wanted.whole_file};
  const uint64_t subject = checksum(&what, sizeof what) | 1;
  for (bool has_tried = true;; has_tried = false) {
    if (LockWaiter waiter(client, subject); waiter.has_room()) return waiter.sleep(file, request);
    if (const int error = has_tried ? -EAGAIN : try_to_take(file, owner, wanted);
        error != -EAGAIN) {
      return error;
    }
    Wait wait(Wait::kForLock);
    if (const int error = client.lock_waiters.await_room(subject, wait)) return error;
  }
}

int find_range(arckfs_file* file, const struct flock& given, arckfs_lock_record& out) {
  int64_t start = 0;
  if (given.l_whence == SEEK_CUR) {
    start = load_once(file->state().offset);
    if (has_moved(file)) return kMovedToMount;
  } else if (given.l_whence == SEEK_END) {
    struct stat info {};
    if (const int error = arckfs_fstat(file, &info)) return error;
    start = info.st_size;
  } else if (given.l_whence != SEEK_SET) {
    return -EINVAL;
  }
  if (__builtin_add_overflow(start, given.l_start, &start)) return -EOVERFLOW;
  if (start < 0 || (given.l_len < 0 && start + given.l_len < 0)) return -EINVAL;
  if (given.l_len > 0 && given.l_len - 1 > INT64_MAX - start) return -EOVERFLOW;
  out.first = start + std::min<int64_t>(given.l_len, 0);
  out.last = given.l_len == 0 ? INT64_MAX : start + (std::max<int64_t>(given.l_len, 0) - 1);
  return 0;
}

int test(arckfs_file& file, arckfs_file& owner, arckfs_lock_record lock, struct flock& out) {
  if (const int error = ask(file, owner, lock, true)) return error;
  if (lock.type == ARCKFS_UNLOCKED) {
    out.l_type = F_UNLCK;
  } else {
    if (lock.pid > 0 && lock.pid_space != 0) {
      lock.pid = static_cast<pid_t>(controller::find_pid(lock.pid_space, lock.pid));
    }
    out = {static_cast<short>(lock.type == ARCKFS_SHARED ? F_RDLCK : F_WRLCK), SEEK_SET, lock.first,
           lock.last == INT64_MAX ? 0 : lock.last - lock.first + 1, lock.pid};
  }
  return 0;
}

}  // namespace

int lock_range(arckfs_file* file, int command, struct flock* lock, bool may_deadlock) {
  if (file == nullptr || file->path_only) return -EBADF;
  if (lock == nullptr) return -EFAULT;
  if (file->node() == nullptr) return -EIO;
  const bool of_file = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
  const bool only_test = command == F_GETLK || command == F_OFD_GETLK;
  if (!of_file && command != F_GETLK && command != F_SETLK && command != F_SETLKW) return -EINVAL;

  const struct flock given = *lock;
  arckfs_lock_record wanted{};
  if (command == F_GETLK && given.l_type != F_RDLCK && given.l_type != F_WRLCK) return -EINVAL;
  if (const int error = find_range(file, given, wanted)) return error;
  if (given.l_type != F_RDLCK && given.l_type != F_WRLCK &&
      (given.l_type != F_UNLCK || only_test)) {
    return -EINVAL;
  }
  if (!only_test && given.l_type != F_UNLCK &&
      !(given.l_type == F_RDLCK ? file->readable : file->writable)) {
    return -EBADF;
  }
  if (of_file && given.l_pid != 0) return -EINVAL;
  wanted.type = given.l_type == F_RDLCK   ? ARCKFS_SHARED
                : given.l_type == F_WRLCK ? ARCKFS_EXCLUSIVE
                                          : ARCKFS_UNLOCKED;
  wanted.pid = of_file ? -1 : file->fs->client()->pid;

  arckfs_file* owner = file;
  if (const int error = of_file ? 0 : need_lock_owner(*file->fs, owner)) return error;
  if (only_test) return test(*file, *owner, wanted, *lock);
  if (!of_file) file->node()->may_be_locked = true;
  const int error = try_to_take(*file, *owner, wanted);
  const bool waits = error == -EAGAIN && (command == F_SETLKW || command == F_OFD_SETLKW);
  return waits ? wait_to_take(*file, *owner, wanted, may_deadlock) : error;
}

}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_lock(arckfs_file* file, int command, struct flock* lock) {
  return lock_range(file, command, lock, command == F_SETLKW);
}

int arckfs_flock(arckfs_file* file, int operation) {
  const int kind = operation & ~LOCK_NB;
  if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN) return -EINVAL;
  if (file == nullptr || file->path_only) return -EBADF;
  if (kind != LOCK_UN && !file->readable && !file->writable) return -EBADF;
  arckfs_lock_record wanted{};
  wanted.last = INT64_MAX;
  wanted.whole_file = 1;
  const arckfs_lock_record none = wanted;
  wanted.type = kind == LOCK_SH   ? ARCKFS_SHARED
                : kind == LOCK_EX ? ARCKFS_EXCLUSIVE
                                  : ARCKFS_UNLOCKED;
  const int error = try_to_take(*file, *file, wanted);
  if (error != -EAGAIN) return error;
  // As in Linux, a conversion that must wait gives up the old lock, so that two cannot deadlock.
  if (const int failure = try_to_take(*file, *file, none)) return failure;
  return (operation & LOCK_NB) != 0 ? -EAGAIN : wait_to_take(*file, *file, wanted, false);
}

int arckfs_drop_locks(arckfs_file* file) {
  if (file == nullptr) return -EBADF;
  Node* node = file->node();
  if (node == nullptr || file->path_only || !(node->may_be_locked || file->fs->locks_inherited)) {
    return 0;
  }
  // The flag stays set: another thread may be taking a lock through another descriptor.
  arckfs_lock_record all{};
  all.last = INT64_MAX;
  const Uninterruptible scope;
  return try_to_take(*file, *file->fs->lock_owner, all);
}
