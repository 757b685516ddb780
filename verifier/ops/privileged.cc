// Privileged operations: the changes that a client may not make by itself. The client has checked
// them already, to report the error that Linux would; they are checked again here because it may
// have lied.
#include "verifier/ops/verifier.h"
#include "verifier/settle/directory_edit.h"

namespace arckfs_internal::verifier {
namespace {

// Each public method checks one kind of operation, and adds its changes to `verdict`. After an
// error that must not be committed.
class PrivilegedOperation {
 public:
  PrivilegedOperation(Ledger& ledger, const arckfs_credentials& who, const arckfs_privileged_op& op,
                      uint32_t reserve)
      : verdict(ledger),
        pool_(ledger.pool()),
        tables_(ledger.tables()),
        who_(who),
        op_(op),
        reserve_(reserve),
        from_(verdict, op.from),
        to_(verdict, op.to) {}

  int set_attributes() {
    const arckfs_inode_record* file = arckfs_inode(&tables_, op_.file.inode);
    if (file == nullptr) return -EINVAL;
    // Root's mount has checked the change on another user's behalf, against the owner that it saw.
    if (join_halves(file->uid, file->gid) != op_.owner) return -EAGAIN;
    const arckfs_attribute_change& change = op_.change;
    arckfs_ownership ownership = ownership_of(*file);
    if (const int error = arckfs_change_attributes(&who_, &change, &ownership)) return error;

    verdict.store(file->mode, ownership.mode);
    verdict.store(file->uid, ownership.uid);
    verdict.store(file->gid, ownership.gid);
    verdict.store(file->ctime_ns, now_);
    const arckfs_inode_head& head = pool_.inode_page(InodeNumber{op_.file.inode}).head;
    if ((change.which & ARCKFS_SET_TOUCH) != 0) {
      verdict.store(head.atime_ns, now_);
      verdict.store(head.mtime_ns, now_);
      return 0;
    }
    if ((change.which & ARCKFS_SET_ATIME) != 0) verdict.store(head.atime_ns, change.atime_ns);
    if ((change.which & ARCKFS_SET_MTIME) != 0) verdict.store(head.mtime_ns, change.mtime_ns);
    return 0;
  }

  // With `first`, the file may be one that has never had a name, as from O_TMPFILE.
  int link(bool first) {
    const arckfs_inode_record* file = arckfs_inode(&tables_, op_.file.inode);
    if (file == nullptr || op_.to.inode != 0) return -EINVAL;
    if (const int error = to_.open(who_)) return error;
    const arckfs_ownership ownership = ownership_of(*file);
    if (S_ISDIR(file->mode) || !arckfs_may_link(&who_, &ownership)) return -EPERM;
    if (file->links == 0 && !(first && S_ISREG(file->mode) && arckfs_acts_as(&who_, file->uid))) {
      return -ENOENT;
    }
    // The group of a file that was adopted with no name has been taken on trust.
    const bool inherited = (to_.record().mode & S_ISGID) != 0 && to_.record().gid == file->gid;
    if (file->links == 0 && !inherited && !arckfs_may_set_gid(&who_, file->gid)) {
      verdict.store(file->gid, who_.gid);
    }
    if (file->links >= ARCKFS_LINK_MAX) return -EMLINK;
    add_links(InodeNumber{op_.file.inode}, 1);
    return to_.set(InodeNumber{op_.file.inode}, reserve_);
  }

  int remove_directory() {
    if (const int error = from_.open(who_)) return error;
    if (const int error = unlink_directory(InodeNumber{op_.from.inode})) return error;
    from_.erase();
    add_links(from_.inode(), -1);
    return 0;
  }

  int move_directory() {
    if (const int error = from_.open(who_)) return error;
    if (const int error = to_.open(who_)) return error;
    const InodeNumber moved{op_.from.inode};
    const InodeNumber replaced{op_.to.inode};
    if (moved == 0 || moved == replaced || !S_ISDIR(tables_.inodes[moved].mode)) return -EINVAL;
    const bool new_parent = from_.inode() != to_.inode();
    if (const int error = move_under(to_.inode(), moved)) return error;
    if (replaced != 0) {
      if (const int error = unlink_directory(replaced)) return error;
    }
    from_.erase();
    if (new_parent || replaced != 0) add_links(from_.inode(), -1);
    if (new_parent && replaced == 0) add_links(to_.inode(), 1);
    return to_.set(moved, reserve_);
  }

  int exchange() {
    if (const int error = from_.open(who_)) return error;
    if (const int error = to_.open(who_)) return error;
    const InodeNumber moved{op_.from.inode};
    const InodeNumber other{op_.to.inode};
    if (moved == 0 || other == 0 || from_.inode() == to_.inode() ||
        !S_ISDIR(tables_.inodes[moved].mode)) {
      return -EINVAL;
    }
    if (const int error = move_under(to_.inode(), moved)) return error;
    if (S_ISDIR(tables_.inodes[other].mode)) {
      if (const int error = move_under(from_.inode(), other)) return error;
    } else {
      verdict.store(tables_.inodes[other].ctime_ns, now_);
      add_links(from_.inode(), -1);
      add_links(to_.inode(), 1);
    }
    const int error = from_.set(other);
    return error != 0 ? error : to_.set(moved);
  }

  Verdict verdict;

 private:
  // Makes `parent` the directory's parent, unless that would make a cycle.
  int move_under(InodeNumber parent, InodeNumber directory) {
    const arckfs_inode_record& record = tables_.inodes[directory];
    if (parent != record.parent) {
      if (is_within(parent, directory)) return -EINVAL;
      const arckfs_ownership ownership = ownership_of(record);
      if ((arckfs_allowed_by(&who_, &ownership) & ARCKFS_MAY_WRITE) == 0) return -EACCES;
    }
    verdict.store(record.parent, parent);
    verdict.store(record.ctime_ns, now_);
    return 0;
  }

  void add_links(InodeNumber inode, int64_t more) {
    verdict.store(tables_.inodes[inode].ctime_ns, now_);
    verdict.add_links(inode, more);
  }

  int unlink_directory(InodeNumber inode) {
    if (inode == 0 || !S_ISDIR(tables_.inodes[inode].mode)) return -ENOTDIR;
    if (!DirectoryView(pool_, inode).empty()) return -ENOTEMPTY;
    add_links(inode, -int64_t{tables_.inodes[inode].links});
    return 0;
  }

  // Parents change only here, so the records are always current, whoever holds leases.
  bool is_within(InodeNumber directory, InodeNumber ancestor) const {
    for (uint32_t steps = 0; directory != tables_.root; ++steps) {
      if (directory == ancestor || steps == tables_.end || !pool_.usable(directory)) return true;
      directory = InodeNumber{tables_.inodes[directory].parent};
    }
    return false;
  }

  const Pool& pool_;
  const arckfs_tables& tables_;
  const arckfs_credentials& who_;
  const arckfs_privileged_op& op_;
  const uint32_t reserve_;
  const int64_t now_ = file_time_ns();
  DirectoryEdit from_;
  DirectoryEdit to_;
};

}  // namespace

int Verifier::privileged(Ledger& ledger, const arckfs_credentials& who,
                         const arckfs_privileged_op& op, const uint64_t id[2], uint32_t reserve) {
  PrivilegedOperation work(ledger, who, op, reserve);
  const int error = op.kind == ARCKFS_PRIV_SET          ? work.set_attributes()
                    : op.kind == ARCKFS_PRIV_LINK       ? work.link(false)
                    : op.kind == ARCKFS_PRIV_FIRST_LINK ? work.link(true)
                    : op.kind == ARCKFS_PRIV_EXCHANGE   ? work.exchange()
                    : op.kind == ARCKFS_PRIV_RMDIR      ? work.remove_directory()
                    : op.kind == ARCKFS_PRIV_MOVE       ? work.move_directory()
                                                        : -EINVAL;
  if (error != 0) return error;
  work.verdict.store_bytes(tables_.state->last_privileged, id,
                           sizeof tables_.state->last_privileged);
  work.verdict.commit();
  if (op.kind == ARCKFS_PRIV_SET &&
      (op.change.which & (ARCKFS_SET_MTIME | ARCKFS_SET_TOUCH)) != 0) {
    mapped_.note_time_set(InodeNumber{op.file.inode});
  }
  return 0;
}

}  // namespace arckfs_internal::verifier
