// Requests that find, make, move and remove names.
#include <dirent.h>

#include "frontends/fuse/caller.h"

namespace arckfs_internal::mounted {
namespace {

fuse_entry_param entry_for(fuse_req_t request, const arck::File& file) {
  fuse_entry_param entry{};
  entry.attr = file.stat().value();
  entry.ino = server_of(request).inodes.remember(file, entry.attr);
  return entry;
}

void reply_with_entry(fuse_req_t request, const fuse_entry_param& entry) {
  Inodes& inodes = server_of(request).inodes;
  if (fuse_reply_entry(request, &entry) != 0) inodes.forget(entry.ino, 1);
}

void reply_with_entry(fuse_req_t request, const arck::File& file) {
  reply_with_entry(request, entry_for(request, file));
}

void look_up_name(fuse_req_t request, fuse_ino_t parent, const char* name) {
  Server& server = server_of(request);
  if (parent == FUSE_ROOT_ID && frontends::is_offer_name(name)) {
    Serving::let_never_end();
    return reply_with_entry(request, look_up_offer(server, fuse_req_ctx(request)->uid, name));
  }
  const bool offered = Inodes::is_offer(parent);
  if (offered) Serving::let_never_end();
  if (offered && name == frontends::kOfferedPath) {
    return reply_with_entry(request, open_offered(server, parent, O_PATH));
  }
  const arck::Result<arck::File> file =
      offered ? arck::Result<arck::File>(-ENOENT, {})
              : open_inode(request, parent).open(name, O_PATH | O_NOFOLLOW);
  if (file) return reply_with_entry(request, file.value());
  reply_with(request, arck::Result<void>(-file.error()));
}

void forget_inode(fuse_req_t request, fuse_ino_t inode, uint64_t lookups) {
  server_of(request).inodes.forget(inode, lookups);
  fuse_reply_none(request);
}

arck::File make_file(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                     int flags) {
  arck::Result<arck::File> file =
      FileAs(request, parent).open(name, (flags & O_ACCMODE) | O_CREAT | O_EXCL, mode);
  // Another client has made it since the kernel looked. This has the kernel look, and check, again.
  if (file.error() == EEXIST && (flags & O_EXCL) == 0) file = {-ESTALE, {}};
  return std::move(file).value();
}

void create_file(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                 fuse_file_info* opened) {
  Server& server = server_of(request);
  if (Inodes::is_offer(parent)) Serving::let_never_end();
  arck::File file = Inodes::is_offer(parent) && name == frontends::kOfferedFile
                        ? open_offered(server, parent, opened->flags & O_ACCMODE)
                        : make_file(request, parent, name, mode, opened->flags);
  Serving::let_never_end();
  const fuse_entry_param entry = entry_for(request, file);
  keep_open(server, entry.ino, opened, std::move(file));
  if (fuse_reply_create(request, &entry, opened) == 0) return;
  let_go(server, entry.ino, opened);
  server.inodes.forget(entry.ino, 1);
}

void make_node(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
  FileAs(request, parent).mknod(name, mode, device).value();
  Serving::let_never_end();
  look_up_name(request, parent, name);
}

void make_directory(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  FileAs(request, parent).mkdir(name, mode).value();
  Serving::let_never_end();
  look_up_name(request, parent, name);
}

void make_symlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
  FileAs(request, parent).symlink(target, name).value();
  Serving::let_never_end();
  look_up_name(request, parent, name);
}

void read_symlink(fuse_req_t request, fuse_ino_t inode) {
  const std::string target = open_inode(request, inode).readlink("").value();
  fuse_reply_readlink(request, target.c_str());
}

void make_link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t parent, const char* name) {
  const arck::File file = open_inode(request, inode);
  file.link("", FileAs(request, parent), name, AT_EMPTY_PATH).value();
  Serving::let_never_end();
  reply_with_entry(request, file);
}

template <int kFlags>
void remove_name(fuse_req_t request, fuse_ino_t parent, const char* name) {
  reply_with(request, FileAs(request, parent).unlink(name, kFlags));
}

void move_name(fuse_req_t request, fuse_ino_t from_parent, const char* from, fuse_ino_t to_parent,
               const char* to, unsigned flags) {
  reply_with(request,
             FileAs(request, from_parent).rename(from, FileAs(request, to_parent), to, flags));
}

void list_names(fuse_req_t request, fuse_ino_t /*inode*/, size_t room, off_t offset,
                fuse_file_info* opened) {
  file_of(opened).lseek(state_of(opened).move.true_cookie(offset)).value();
  std::vector<char> packed(room);
  size_t used = 0;
  for (const arck::Entry& entry : file_of(opened).readdir().value()) {
    struct stat info {};
    info.st_ino = entry.inode;
    info.st_mode = DTTOIF(entry.type);
    const size_t bytes = fuse_add_direntry(request, packed.data() + used, room - used,
                                           entry.name.c_str(), &info, entry.next);
    if (bytes > room - used) break;
    used += bytes;
  }
  fuse_reply_buf(request, packed.data(), used);
}

}  // namespace

void add_name_handlers(fuse_lowlevel_ops& operations) {
  operations.lookup = kServed<look_up_name>;
  operations.forget = forget_inode;
  operations.create = kServed<create_file>;
  operations.mknod = kServed<make_node>;
  operations.mkdir = kServed<make_directory>;
  operations.symlink = kServed<make_symlink>;
  operations.readlink = kServed<read_symlink>;
  operations.link = kServed<make_link>;
  operations.unlink = kServed<remove_name<0>>;
  operations.rmdir = kServed<remove_name<AT_REMOVEDIR>>;
  operations.rename = kServed<move_name>;
  operations.readdir = kServed<list_names>;
}

}  // namespace arckfs_internal::mounted
