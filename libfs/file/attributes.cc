#include "libfs/file/attributes.h"

#include "libfs/file/mapped.h"

namespace arckfs_internal {
namespace {

timespec as_timespec(int64_t ns) {
  const int64_t rest = ns % kNanosecondsPerSecond;
  return {ns / kNanosecondsPerSecond - (rest < 0 ? 1 : 0),
          rest + (rest < 0 ? kNanosecondsPerSecond : 0)};
}

// For a new file, or for only the times of one that is write-leased.
int set_locally(Call& call, Node& node, uint64_t token, const arckfs_attribute_change& change) {
  const Announcement announcement(call, token);
  if (!announcement) return kRetry;
  const std::lock_guard lock(node.lock);
  if (node.token != token) return kRetry;
  arckfs_ownership after = node.ownership();
  if (const int error = arckfs_change_attributes(&call.who(), &change, &after)) return error;
  const bool new_owner = after.uid != node.uid || after.gid != node.gid;
  const bool new_mode = after.mode != node.mode;
  if (new_owner && new_mode && !call.has_log()) return kRetry;

  Pool& pool = call.pool;
  arckfs_inode_head& head = call.client.inode_page(node).head;
  const int64_t now = file_time_ns();
  const bool touch = (change.which & ARCKFS_SET_TOUCH) != 0;
  pool.put(head.ctime_ns, now);
  if (touch || (change.which & ARCKFS_SET_ATIME) != 0) {
    pool.put(head.atime_ns, touch ? now : change.atime_ns);
  }
  if (touch || (change.which & ARCKFS_SET_MTIME) != 0) {
    pool.put(head.mtime_ns, touch ? now : change.mtime_ns);
  }
  if (new_owner) call.worker.change.store(head.owner, join_halves(after.uid, after.gid));
  if (new_mode) call.worker.change.store(head.mode, after.mode);
  if (new_owner || new_mode) {
    call.commit_change();
  } else {
    pool.write_back(&head, sizeof head);
    pool.fence();
  }
  node.mode = after.mode;
  node.uid = after.uid;
  node.gid = after.gid;
  if (new_owner || new_mode) call.client.note_moved(node);
  return 0;
}

}  // namespace

[[gnu::flatten]] int get_attributes(Call& call, Node& node, struct stat& out) {
  if (const int error = call.need(node, ARCKFS_READ)) return error;
  if (const int error = update_times_for_the_dead(call, node)) return error;
  const UserNamespace* const space = call.client.credentials().space;
  if (space != nullptr && space->awaits_maps() && call.maps_have_come()) return kRetry;
  const arckfs_inode_page& inode = call.client.inode_page(node);
  const arckfs_inode_head& head = inode.head;
  out = {};
  out.st_dev = call.client.device;
  out.st_ino = node.inode;
  out.st_blksize = kPageBytes;
  return read_consistently(call.file_lock(node), [&] {
    const uint64_t token = node.token;
    const bool joint = (call.client.lease_word(token) & ARCKFS_JOINT) != 0;
    const uint32_t pages = node.data_pages + (joint ? load_once(inode.tally) : 0);
    out.st_mode = node.mode;
    out.st_nlink = node.links;
    out.st_uid = node.uid;
    out.st_gid = node.gid;
    if (space != nullptr) [[unlikely]] {
      out.st_uid = space->users.to_inside(out.st_uid);
      out.st_gid = space->groups.to_inside(out.st_gid);
    }
    out.st_rdev = load_once(head.device);
    out.st_size = node.is_directory() ? kPageBytes : load_once(head.size);
    out.st_blocks = (node.is_directory() ? 1 : pages) * (kPageBytes / S_BLKSIZE);
    out.st_atim = as_timespec(load_once(head.atime_ns));
    out.st_mtim = as_timespec(load_once(head.mtime_ns));
    out.st_ctim = as_timespec(std::max<int64_t>(load_once(head.ctime_ns), node.ctime_ns));
    return call.client.still_holds(node, token) ? 0 : kRetry;
  });
}

int set_attributes(Call& call, Node& node, const arckfs_attribute_change& change) {
  if (const int error = call.need(node, ARCKFS_READ)) return error;
  const auto [token, before] = read_consistently(
      node.lock, [&] { return std::pair(uint64_t{node.token}, node.ownership()); });
  if (!call.client.still_holds(node, token)) return kRetry;
  const arckfs_credentials& who = call.who();
  arckfs_ownership after = before;
  if (const int error = arckfs_change_attributes(&who, &change, &after)) return error;

  const bool only_times = (change.which & (ARCKFS_SET_MODE | ARCKFS_SET_OWNER)) == 0;
  if ((token & kNewFile) != 0) {
    // Adoption accepts no supplementary group.
    const bool provable = call.client.credentials().introduced().uid == 0 ||
                          after.gid == before.gid || after.gid == who.gid;
    return provable ? set_locally(call, node, token, change) : call.need_adopted(node);
  }
  if (only_times && call.client.mode_of(token) == ARCKFS_WRITE &&
      !may_have_mapped_stores(call, node, token)) {
    return set_locally(call, node, token, change);
  }

  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = ARCKFS_PRIV_SET;
  request.privileged.file = handle_of(node);
  request.privileged.owner = join_halves(before.uid, before.gid);
  request.privileged.change = change;
  request.privileged.change.mode = after.mode;
  return call.ask_verifier(request);
}

}  // namespace arckfs_internal
