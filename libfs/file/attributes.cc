#include "libfs/file/attributes.h"

#include "libfs/client/write_scope.h"
#include "libfs/file/mapped.h"

namespace arckfs_internal::libfs {
namespace {

timespec as_timespec(int64_t ns) {
  const int64_t rest = ns % kNanosecondsPerSecond;
  return {ns / kNanosecondsPerSecond - (rest < 0 ? 1 : 0),
          rest + (rest < 0 ? kNanosecondsPerSecond : 0)};
}

// For a new file, or for only the times of one that is write-leased.
Outcome set_locally(FileScope& scope, const arckfs_attribute_change& change) {
  Call& call = scope.call;
  Node& node = scope.node;
  TRY(scope.lock_file());
  arckfs_ownership after = node.ownership();
  TRY(Outcome(arckfs_change_attributes(&call.caller.who(), &change, &after)));
  const bool new_owner = after.uid != node.uid || after.gid != node.gid;
  const bool new_mode = after.mode != node.mode;
  if (new_owner && new_mode) TRY(scope.need_log());

  Pool& medium = scope.medium();
  arckfs_inode_head& head = scope.inode.head;
  const int64_t now = file_time_ns();
  const bool touch = (change.which & ARCKFS_SET_TOUCH) != 0;
  // Each time is put once the next is known, so that the last can decide a change of times alone.
  std::pair last{&head.ctime_ns, now};
  const auto set = [&](int64_t& word, int64_t time) {
    medium.put(*last.first, last.second);
    last = {&word, touch ? now : time};
  };
  if (touch || (change.which & ARCKFS_SET_ATIME) != 0) set(head.atime_ns, change.atime_ns);
  if (touch || (change.which & ARCKFS_SET_MTIME) != 0) set(head.mtime_ns, change.mtime_ns);
  if (new_owner) scope.change().store(head.owner, join_halves(after.uid, after.gid));
  if (new_mode) scope.change().store(head.mode, after.mode);
  if (new_owner || new_mode) {
    medium.put(*last.first, last.second);
    TRY(scope.commit());
  } else {
    // The other times are in the same line.
    TRY(scope.commit(reinterpret_cast<uint64_t&>(*last.first), last.second));
  }
  node.mode = after.mode;
  node.uid = after.uid;
  node.gid = after.gid;
  if (new_owner || new_mode) call.client.changes.note_moved(node);
  return kDone;
}

void fill_in(const Node& node, const arckfs_inode_page& inode, arckfs_holder holder,
             struct stat& out) {
  const arckfs_inode_head& head = inode.head;
  const uint32_t pages =
      node.data_pages + (holder == ARCKFS_TRUST_GROUP ? load_once(inode.tally) : 0);
  out.st_mode = node.mode;
  out.st_nlink = node.links;
  out.st_uid = node.uid;
  out.st_gid = node.gid;
  out.st_rdev = load_once(head.device);
  out.st_size = node.is_directory() ? kPageBytes : load_once(head.size);
  out.st_blocks = (node.is_directory() ? 1 : pages) * (kPageBytes / S_BLKSIZE);
  out.st_atim = as_timespec(load_once(head.atime_ns));
  out.st_mtim = as_timespec(load_once(head.mtime_ns));
  out.st_ctim = as_timespec(std::max<int64_t>(load_once(head.ctime_ns), node.ctime_ns));
}

}  // namespace

[[gnu::flatten]] Outcome get_attributes(Call& call, Node& node, struct stat& out) {
  return ReadScope::of_inode(call, node, [&](const ReadScope& scope) {
    // A process that had the file mapped may have died, and nobody have looked for its stores yet.
    if (scope.lease().policy() == ARCKFS_EXPOSED) [[unlikely]] {
      TRY(update_times(call, handle_of(node), ARCKFS_SYNC_DEAD));
    }
    out = {};
    out.st_dev = call.client.device;
    out.st_ino = node.inode;
    out.st_blksize = kPageBytes;
    read_consistently(call.file_lock(node), [&] {
      fill_in(node, scope.inode, scope.lease().holder(), out);
      return true;
    });
    if (const controller::UserNamespace* const space = call.caller.credentials().space)
        [[unlikely]] {
      if (call.caller.maps_have_come()) return kRetry;
      out.st_uid = space->users.to_inside(out.st_uid);
      out.st_gid = space->groups.to_inside(out.st_gid);
    }
    return kDone;
  });
}

Outcome set_attributes(Call& call, Node& node, const arckfs_attribute_change& change) {
  Token token = kNoToken;
  arckfs_ownership before{};
  TRY(ReadScope::of_inode(call, node, [&](const ReadScope& scope) {
    token = scope.token;
    before = read_consistently(node.lock, [&] { return node.ownership(); });
    return kDone;
  }));
  const arckfs_credentials& who = call.caller.who();
  arckfs_ownership after = before;
  TRY(Outcome(arckfs_change_attributes(&who, &change, &after)));

  // Adoption accepts no supplementary group.
  const bool provable = call.caller.credentials().introduced().uid == 0 ||
                        after.gid == before.gid || after.gid == who.gid;
  if (is_for_new_file(token) && !provable) return need_adopted(call, node);
  const Lease lease = call.client.leases.of(token);
  const bool only_times = (change.which & (ARCKFS_SET_MODE | ARCKFS_SET_OWNER)) == 0;
  if (is_for_new_file(token) ||
      (only_times && lease.mode() == ARCKFS_WRITE && !may_have_mapped_stores(node, lease))) {
    return FileScope::under(call, node, token, only_times ? Confinement::to(node) : Confinement(),
                            [&](auto& scope) { return set_locally(scope, change); });
  }

  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = ARCKFS_PRIV_SET;
  request.privileged.file = handle_of(node);
  request.privileged.owner = join_halves(before.uid, before.gid);
  request.privileged.change = change;
  request.privileged.change.mode = after.mode;
  return call.ask_verifier(request);
}

}  // namespace arckfs_internal::libfs
