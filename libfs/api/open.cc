// Opens and closes files.

#include "libfs/api/paths.h"
#include "libfs/dir/names.h"
#include "libfs/file/data.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int kPathOnlyFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW;
constexpr int kStatusFlags = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_ASYNC | O_DIRECT |
                             O_NOATIME | O_TMPFILE | O_NOFOLLOW;
constexpr int kLargeFile = 0100000;  // Linux always reports it; the C library calls it zero

class Open {
 public:
  Open(Call& call, arckfs_file& file, int flags, mode_t mode)
      : call_(call),
        file_(file),
        entry_(call.client.control.opens[file.number]),
        flags_(flags),
        mode_(mode) {
    store_once(entry_.needed, has(O_PATH) ? 0 : wanted());
  }

  Outcome by_path(const arckfs_file& dir, const char* text, Restrictions* rules) {
    Path path(call_, dir, text);
    if (rules != nullptr && dir.node() != nullptr) path.walk.obey(*rules, *dir.node());
    if (has(O_TMPFILE)) return make_unnamed(path);
    Place place;
    TRY(path.to_place(place));
    const bool follow = !has(O_NOFOLLOW) && !has(O_CREAT | O_EXCL);
    Node* node = nullptr;
    call_.needs = needs();
    const Outcome found = path.walk.resolve(place, follow, node, has(O_CREAT));
    call_.needs = 0;
    TRY(found);
    file_.own.directory = handle_of(*place.directory);
    file_.own.name_hash = place.name.hash;
    file_.set_name(place.kind == Place::kName ? place.name.text : "");
    file_.own.links = node != nullptr ? uint32_t{node->links} : 1;

    if (node == nullptr) return has(O_CREAT) ? make(place) : fail(ENOENT);
    if (has(O_CREAT | O_EXCL)) return fail(EEXIST);
    if (has(O_CREAT) && node->is_directory()) return fail(EISDIR);
    if (place.slash && !node->is_directory()) return fail(ENOTDIR);
    return existing(*node, place.kind == Place::kName);
  }

  // A file that was found by name must still have one, or it may be being freed.
  Outcome existing(Node& node, bool by_name, const arckfs_opened* proven = nullptr) {
    TRY(need_to_read(call_, node));
    if (!add_opener(node)) return kRetry;
    bool may_be_running = false;
    // Listed before the lease is checked, so that the controller cannot free it in between, nor
    // let it start to run.
    Outcome listed = read_consistently(node.lock, [&] {
      const ReadScope scope(call_, node, node.token, 0);
      const Outcome allowed = by_name && node.links == 0 ? kRetry
                              : proven != nullptr        ? kDone
                                                         : check(node, scope.lease());
      file_.own.file = proven != nullptr ? handle_in(*proven) : node.handle();
      list_open(entry_, file_.own.file);
      may_be_running = scope.lease().may_be_running();
      return scope.lasts() ? allowed : kRetry;
    });
    if (may_be_running && listed.ok() && !has(O_PATH) && (wanted() & ARCKFS_MAY_WRITE) != 0)
        [[unlikely]] {
      listed = check_not_running(call_, node);
    }
    if (!listed.ok()) {
      store_once(entry_.inode, 0);
      drop_opener(call_, node);
      return listed;
    }
    opened = &node;
    truncate = has(O_TRUNC) && S_ISREG(node.type);
    return kDone;
  }

  Node* opened = nullptr;
  bool truncate = false;

 private:
  bool has(int flags) const { return (flags_ & flags) == flags; }

  uint32_t wanted() const {
    const int access = flags_ & O_ACCMODE;
    return (access != O_WRONLY ? ARCKFS_MAY_READ : 0) |
           (access != O_RDONLY || has(O_TRUNC) ? ARCKFS_MAY_WRITE : 0);
  }

  // None where another error would come before EACCES.
  uint8_t needs() const {
    if ((flags_ & (O_PATH | O_EXCL)) != 0) return 0;
    return (has(O_DIRECTORY) ? 0 : wanted()) |
           (wanted() == ARCKFS_MAY_READ && !has(O_CREAT) ? ARCKFS_TO_LIST : 0);
  }

  Outcome check(const Node& node, Lease lease) const {
    if (has(O_DIRECTORY) && !node.is_directory()) return fail(ENOTDIR);
    if (has(O_PATH)) return kDone;
    if (S_ISLNK(node.type)) return fail(ELOOP);
    if (node.is_directory() && (wanted() & ARCKFS_MAY_WRITE) != 0) return fail(EISDIR);
    if ((call_.caller.allowed(node) & wanted()) != wanted()) return fail(EACCES);
    // An MMU cannot let a client write what it cannot read.
    if (lease.access() == ARCKFS_INODE_ONLY) return fail(EACCES);
    if (has(O_NOATIME) && !arckfs_acts_as(&call_.caller.who(), node.uid)) return fail(EPERM);
    if (node.is_directory()) return has(O_DIRECT) ? fail(EINVAL) : kDone;
    return S_ISREG(node.type) ? kDone : fail(ENXIO);
  }

  Creation creation() const {
    return {.mode = S_IFREG | (mode_ & 07777),
            .umask = thread_umask.value_or(file_.fs->umask),
            .open = &entry_};
  }

  Outcome made(Outcome outcome) {
    if (outcome.ok()) file_.own.file = {opened->inode, 0, opened->generation, 0};
    return outcome;
  }

  Outcome make(const Place& place) {
    const Outcome outcome = made(create(call_, place, creation(), opened));
    if (outcome.ok()) file_.own.flags |= arckfs_file::kCreated;
    return outcome;
  }

  Outcome make_unnamed(Path& path) {
    Node* directory = nullptr;
    TRY(path.to_file(has(O_NOFOLLOW) ? AT_SYMLINK_NOFOLLOW : 0, directory));
    if (!directory->is_directory()) return fail(ENOTDIR);
    file_.own.directory = handle_of(*directory);
    if (!has(O_EXCL)) file_.own.flags |= arckfs_file::kLinkable;
    return made(create_unnamed(call_, *directory, creation(), opened));
  }

  Call& call_;
  arckfs_file& file_;
  arckfs_opened& entry_;
  const int flags_;
  const mode_t mode_;
};

// find(call, open, file) is one attempt.
template <typename Find>
int open_file(arckfs* fs, int flags, mode_t mode, arckfs_file** out, Find find) {
  if (out == nullptr) return -EFAULT;
  if ((flags & O_PATH) != 0) flags &= kPathOnlyFlags;
  if ((flags & O_TMPFILE & ~O_DIRECTORY) != 0 &&
      ((flags & O_DIRECTORY) == 0 || (flags & O_ACCMODE) == O_RDONLY)) {
    return -EINVAL;
  }
  if ((flags & O_CREAT) != 0 && (flags & O_DIRECTORY) != 0) return -EINVAL;
  if ((flags & O_SYNC & ~O_DSYNC) != 0) flags |= O_DSYNC;
  Client* client = fs->client();
  if (client == nullptr) return -EIO;
  arckfs_file* file = fs->new_file(*client);
  if (file == nullptr) return -EMFILE;
  file->own.offset = 0;
  file->own.flags = (flags & O_PATH) != 0 ? flags : (flags & kStatusFlags) | kLargeFile;
  file->own.directory = {};
  file->own.name_hash = 0;
  file->name_bytes = 0;

  Node* node = nullptr;
  int error = 0;
  bool truncates = false;
  {
    Call call(*client);
    probe::call(*client);
    Open open(call, *file, flags, mode);
    error = call.run([&] { return find(call, open, *file); }).result();
    node = open.opened;
    truncates = open.truncate;
    if (error == 0 && truncates) {
      error = call.run([&] { return truncate_data(call, *node, 0); }).result();
      if ((flags & O_ACCMODE) == O_RDONLY) {
        store_once(client->control.opens[file->number].needed, ARCKFS_MAY_READ);
      }
    }
  }
  if (node != nullptr) fs->publish(file, node, flags);
  if (error == 0) {
    if (truncates) cover_past_end(*node, 0);
    *out = file;
  } else {
    close_quietly(file);
  }
  return error;
}

int open_path(arckfs_file* dir, const char* path, int flags, mode_t mode, arckfs_file** out,
              Restrictions* rules) {
  if (dir == nullptr) return -EBADF;
  return open_file(dir->fs, flags, mode, out, [&](Call&, Open& open, arckfs_file&) {
    return open.by_path(*dir, path, rules);
  });
}

}  // namespace

int open_by_handle(arckfs* fs, const arckfs_handle& handle, int flags, arckfs_file** out) {
  return open_file(fs, flags, 0, out, [&](Call& call, Open& open, arckfs_file&) {
    Node* node = nullptr;
    TRY(node_by_handle(call, handle.inode != 0 ? handle : arckfs_handle{call.pool.root(), 0, 0, 0},
                       node));
    return open.existing(*node, false);
  });
}

int open_restricted(arckfs_file* dir, const char* path, int flags, mode_t mode, uint64_t resolve,
                    arckfs_file** out) {
  Restrictions rules{resolve};
  const int error = open_path(dir, path, flags, mode, out, &rules);
  return error == -EREMOTE ? -EXDEV : error;
}

int reopen_as_is(arckfs_file* file, arckfs_file** out) {
  if (file->node() == nullptr) return -EIO;
  return open_file(file->fs, file->status() & (O_ACCMODE | O_PATH), 0, out,
                   [&](Call& call, Open& open, arckfs_file&) {
                     return open.existing(*file->node(), false,
                                          &call.client.control.opens[file->number]);
                   });
}

}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_open(arckfs_file* dir, const char* path, int flags, mode_t mode, arckfs_file** out) {
  return open_path(dir, path, flags, mode, out, nullptr);
}

int arckfs_reopen(arckfs_file* file, int flags, arckfs_file** out) {
  if (file == nullptr) return -EBADF;
  Node* node = file->node();
  if (node == nullptr) return -EIO;
  if ((flags & (O_PATH | O_TMPFILE)) == O_TMPFILE) return -EINVAL;  // it has no mode to give
  if ((flags & (O_PATH | O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return -EEXIST;
  return open_file(file->fs, flags & ~O_CREAT, 0, out, [&](Call&, Open& open, arckfs_file& fresh) {
    fresh.own.directory = file->own.directory;
    fresh.own.name_hash = file->own.name_hash;
    fresh.set_name(file->name());
    fresh.own.links = file->own.links;
    return open.existing(*node, false);
  });
}

int arckfs_root(arckfs* fs, arckfs_file** out) {
  if (fs == nullptr) return -EINVAL;
  const int error = open_by_handle(fs, {}, O_RDONLY | O_DIRECTORY, out);
  return error == -EACCES ? open_by_handle(fs, {}, O_PATH | O_DIRECTORY, out) : error;
}

int arckfs_close(arckfs_file* file) {
  if (file == nullptr) return -EBADF;
  const int error = file->node() != nullptr ? arckfs_drop_locks(file) : 0;
  close_quietly(file);
  return error;
}

int arckfs_get_flags(arckfs_file* file) {
  return file != nullptr ? file->status() & ~file->kPrivateFlags : -EBADF;
}

int arckfs_set_flags(arckfs_file* file, int flags) {
  constexpr int kSettable = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME;
  if (file == nullptr || file->path_only) return -EBADF;
  if (const int gained = flags & ~file->status() & (O_DIRECT | O_NOATIME)) {
    const int error = with_node(file, [&](Call& call, Node& node) {
      TRY(need_to_read(call, node));
      if ((gained & O_NOATIME) != 0 && !arckfs_acts_as(&call.caller.who(), node.uid))
        return fail(EPERM);
      return (gained & O_DIRECT) != 0 && node.is_directory() ? fail(EINVAL) : kDone;
    });
    if (error != 0) return error;
  }
  return file->change_status(kSettable, flags) ? 0 : kMovedToMount;
}
