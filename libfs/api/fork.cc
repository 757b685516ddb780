// A fork makes a new client. The child keeps its open files, through shares, and maps again what
// was mapped. The parent's leases, pages and half-finished calls are not its own.
#include <pthread.h>

#include "controller/abi/ioctl.h"
#include "libfs/api/parts.h"
#include "libfs/internal.h"
#include "libfs/mmap/regions.h"

namespace arckfs_internal::libfs {
namespace {

constinit std::atomic<void (*)()> on_loss_at_fork{nullptr};

// Guarded by the AttachLock. Never destroyed, since a fork may follow exit handlers.
std::vector<arckfs*>& watched() {
  static auto* const pools = new std::vector<arckfs*>;
  return *pools;
}

void begin(arckfs& fs) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const Uninterruptible scope;
  fs.files_mutex.lock();
  for (VersionLock& shelf : fs.shelves) shelf.lock();
  fs.forking = true;
  std::vector<arckfs_file*> open;
  for (arckfs_file& file : fs.files) {
    if (file.opened.load() != nullptr) open.push_back(&file);
  }
  if (!open.empty()) fs.fork_keeper = hold_for_child(*fs.client_, open);
}

void note_loss(arckfs& fs, const std::string& cause) {
  fs.loss_at_fork = "a fork could not pass the pool's open files on to this process: " + cause;
  set_attach_error(fs.loss_at_fork);
}

// After hold_regions(). The parent's pin is the only one that is sure to last while it copies.
void secure_views(const arckfs& fs) {
  if (!fs.fork_keeper.ok()) copy_views(fs);
}

// A file that cannot be passed on stays without a node, and so fails with EIO.
void start_afresh(arckfs& fs) {
  std::vector<InheritedFile> inherited;
  for (arckfs_file& file : fs.files) {
    const Node* const node = file.opened.exchange(nullptr);
    if (node != nullptr && file.is_shared() && fs.fork_keeper.ok()) {
      inherited.push_back({&file, node->type});
    }
    file.is_ready_to_pass.store(false, std::memory_order_relaxed);
    file.shared = &file.own;
    std::construct_at(&file.offset_lock);
  }
  if (arckfs_file* owner = fs.lock_owner.exchange(nullptr)) fs.shelves[0].unused.push_back(owner);
  fs.locks_inherited = false;

  end_loans(fs, true);

  // Other threads may have been in the middle of anything, so the rest is left where it lies.
  if (Client* parents = fs.client_.exchange(nullptr)) parents->abandon();
  if (!fs.fork_keeper.ok()) note_loss(fs, fs.fork_keeper.failure().cause);
  if (inherited.empty()) return;
  if (fs.reconnect() == nullptr) return note_loss(fs, arckfs_attach_error());
  if (const int error = take_shares(*fs.client_, inherited); error < 0) {
    note_loss(fs, errno_failure(-error).cause);
  }
}

void end(arckfs& fs, bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const int error = errno;
  if (in_child) start_afresh(fs);
  if (in_child && !fs.loss_at_fork.empty()) {
    if (fs.fork_keeper.ok()) copy_views(fs);
    if (on_loss_at_fork != nullptr) on_loss_at_fork.load()();
  }
  fs.fork_keeper = Mapping();
  fs.forking = false;
  // In the child, those who were queueing are gone.
  for (VersionLock& shelf : fs.shelves) in_child ? void(shelf = {}) : shelf.unlock();
  fs.files_mutex.unlock();
  errno = error;
}

void begin_all() {
  AttachLock::lock();
  for (arckfs* fs : watched()) begin(*fs);
  hold_regions();
  for (const arckfs* fs : watched()) secure_views(*fs);
}

void end_fork(std::span<arckfs* const> pools, bool in_child) {
  const Uninterruptible scope;
  release_regions(in_child);
  for (arckfs* fs : pools) end(*fs, in_child);
  if (in_child) map_afresh();
  AttachLock::unlock();
}

// Any other failure is left to the child, which may have no use for the pool.
Status check_room(Client* client, bool has_keeper) {
  const Status room = client != nullptr ? client->channel->find_room_for_child(has_keeper) : kOk;
  return room.ok() || room.failure().code == EUSERS ? room : kOk;
}

Status check_limits(const arckfs& fs) {
  if (fs.fork_keeper.ok()) return check_room(fs.client_, true);
  if (fs.fork_keeper.failure().code != ENFILE) return kOk;
  const bool under_module =
      fs.client_.load()->channel->facts().controller == std::string_view("kernel");
  std::string limit =
      "the pool has its limit of " + std::to_string(ARCKFS_MAX_SHARES - 1) + " inherited files";
  if (under_module) {
    limit += ", or this user its " + std::to_string(ARCKFS_USER_SHARES) + ", or its " +
             std::to_string(ARCKFS_USER_KEEPERS) + " descriptors that pass files on";
  }
  return Failure{ENFILE, limit};
}

}  // namespace

Status begin_fork_within_limits(arckfs* fs) {
  AttachLock::lock();
  begin(*fs);
  Status within = check_limits(*fs);
  if (within.ok()) {
    hold_regions();
    secure_views(*fs);
  } else {
    end(*fs, false);
    AttachLock::unlock();
  }
  return within;
}

Status check_room_for_spawn(arckfs* fs) { return check_room(fs->client_, false); }

void watch_forks() {
  static const int error = pthread_atfork(
      begin_all, [] { end_fork(watched(), false); }, [] { end_fork(watched(), true); });
  ARCKFS_CHECK(error == 0);
}

void listen_for_loss_at_fork(void (*listener)()) {
  // A store would cost a page fault after each fork.
  if (on_loss_at_fork != listener) on_loss_at_fork = listener;
}

void carry_across_forks(arckfs* fs) { watched().push_back(fs); }
void leave_at_forks(arckfs* fs) { std::erase(watched(), fs); }

}  // namespace arckfs_internal::libfs

void arckfs_fork_begin(arckfs* fs) {
  arckfs_internal::libfs::AttachLock::lock();
  arckfs_internal::libfs::begin(*fs);
  arckfs_internal::libfs::hold_regions();
  arckfs_internal::libfs::secure_views(*fs);
}

void arckfs_fork_end(arckfs* fs, int in_child) {
  arckfs_internal::libfs::end_fork({&fs, 1}, in_child != 0);
}
