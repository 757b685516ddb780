// Requests on the attributes of a file, or of the pool.
#include <unistd.h>

#include "frontends/common/mount_protocol.h"
#include "frontends/fuse/caller.h"

namespace arckfs_internal::mounted {
namespace {

void reply_with_status(fuse_req_t request, fuse_ino_t inode) {
  const struct stat info = server_of(request).inodes.status(inode);
  fuse_reply_attr(request, &info, 0);
}

void get_status(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*opened*/) {
  reply_with_status(request, inode);
}

// The kernel clears set-ID bits by asking, as any writer, for the mode without them.
void set_mode(fuse_req_t request, fuse_ino_t inode, const arck::File& file, mode_t mode) {
  const arck::Result<void> result = file.chmod("", mode, AT_EMPTY_PATH);
  if (result.error() != EPERM) return result.value();
  const mode_t now = file.stat()->st_mode & ALLPERMS;
  if ((mode & ~now) != 0 || (now & ~mode & ~(S_ISUID | S_ISGID)) != 0) return result.value();
  drop_privilege(request, open_inode(request, inode));
}

// The owner changes first, since that drops the set-ID bits in the same step.
void set_status(fuse_req_t request, fuse_ino_t inode, struct stat* wanted, int which,
                fuse_file_info* opened) {
  const auto asks = [&](int flags) { return (which & flags) != 0; };
  const FileAs file(request, inode);
  if (asks(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) {
    file.chown("", asks(FUSE_SET_ATTR_UID) ? wanted->st_uid : ~0U,
               asks(FUSE_SET_ATTR_GID) ? wanted->st_gid : ~0U, AT_EMPTY_PATH)
        .value();
    Serving::let_never_end();
  }
  if (asks(FUSE_SET_ATTR_MODE)) {
    set_mode(request, inode, file, wanted->st_mode & ALLPERMS);
    Serving::let_never_end();
  }
  if (asks(FUSE_SET_ATTR_SIZE)) {
    const arck::File by_name = opened == nullptr ? file.reopen(O_WRONLY).value() : arck::File();
    const arck::File& writable = opened == nullptr ? by_name : file_of(opened);
    drop_privilege(request, writable);
    writable.truncate(wanted->st_size).value();
  } else {
    const auto time = [&](int set, int now, timespec given) {
      return asks(now) ? timespec{0, UTIME_NOW} : asks(set) ? given : timespec{0, UTIME_OMIT};
    };
    file.utimens("", time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
                 time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim), AT_EMPTY_PATH)
        .value();
  }
  Serving::let_never_end();
  reply_with_status(request, inode);
}

void describe_pool(fuse_req_t request, fuse_ino_t /*inode*/) {
  const struct statvfs space = server_of(request).pool.statvfs().value();
  fuse_reply_statfs(request, &space);
}

// With no room, the caller only wants the size.
void reply_with_bytes(fuse_req_t request, const std::string& bytes, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, bytes.size());
  } else if (bytes.size() > room) {
    fuse_reply_err(request, ERANGE);
  } else {
    fuse_reply_buf(request, bytes.data(), bytes.size());
  }
}

void get_xattr(fuse_req_t request, fuse_ino_t inode, const char* name, size_t room) {
  const std::string_view special = inode == FUSE_ROOT_ID ? name : "";
  if (special.starts_with(frontends::kDescribePrefix)) {
    Serving::let_never_end();
    return reply_with_bytes(request, describe_offered(server_of(request), special), room);
  }
  reply_with_bytes(request,
                   special == frontends::kMountPoolXattr ? server_of(request).pool_path
                   : special == frontends::kMountPidXattr
                       ? std::to_string(getpid())
                       : open_inode(request, inode).getxattr("", name, AT_EMPTY_PATH).value(),
                   room);
}

void set_xattr(fuse_req_t request, fuse_ino_t inode, const char* name, const char* value,
               size_t bytes, int how) {
  reply_with(request,
             FileAs(request, inode).setxattr("", name, {value, bytes}, how, AT_EMPTY_PATH));
}

void list_xattrs(fuse_req_t request, fuse_ino_t inode, size_t room) {
  std::string packed;
  for (const std::string& name : open_inode(request, inode).listxattr("", AT_EMPTY_PATH).value()) {
    packed.append(name).push_back('\0');
  }
  reply_with_bytes(request, packed, room);
}

void remove_xattr(fuse_req_t request, fuse_ino_t inode, const char* name) {
  reply_with(request, FileAs(request, inode).removexattr("", name, AT_EMPTY_PATH));
}

}  // namespace

void add_attribute_handlers(fuse_lowlevel_ops& operations) {
  operations.getattr = kServed<get_status>;
  operations.setattr = kServed<set_status>;
  operations.statfs = kServed<describe_pool>;
  operations.getxattr = kServed<get_xattr>;
  operations.setxattr = kServed<set_xattr>;
  operations.listxattr = kServed<list_xattrs>;
  operations.removexattr = kServed<remove_xattr>;
}

}  // namespace arckfs_internal::mounted
