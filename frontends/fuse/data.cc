// Requests on open files.
#include <cstring>

#include "frontends/fuse/caller.h"

namespace arckfs_internal::mounted {
namespace {

void open_file(fuse_req_t request, fuse_ino_t inode, fuse_file_info* opened) {
  Server& server = server_of(request);
  keep_open(server, inode, opened, open_inode(request, inode, opened->flags & O_ACCMODE));
  if (fuse_reply_open(request, opened) != 0) let_go(server, inode, opened);
}

void release_file(fuse_req_t request, fuse_ino_t inode, fuse_file_info* opened) {
  drop_open_file_locks(server_of(request), inode, opened);
  let_go(server_of(request), inode, opened);
  fuse_reply_err(request, 0);
}

// A read that has no lock owner comes from no process, and is to fill the kernel's cache.
void read_file(fuse_req_t request, fuse_ino_t inode, size_t bytes, off_t offset,
               fuse_file_info* opened) {
  if (opened->lock_owner == 0) {
    Serving::let_end_by(Serving::kFatalSignal);
    return server_of(request).cache.fill(
        inode, file_of(opened), offset, bytes,
        [&](std::string_view read) { fuse_reply_buf(request, read.data(), read.size()); });
  }
  const auto buffer = std::make_unique_for_overwrite<char[]>(bytes);
  fuse_reply_buf(request, buffer.get(), file_of(opened).pread(buffer.get(), bytes, offset).value());
}

void control(fuse_req_t request, fuse_ino_t /*inode*/, unsigned command, void* /*address*/,
             fuse_file_info* opened, unsigned /*flags*/, const void* given, size_t given_bytes,
             size_t /*room*/) {
  Move& move = state_of(opened).move;
  Serving::let_never_end();
  int64_t result = -ENOTTY;
  if (arckfs_ticket ticket{}; command == frontends::kBeginMove && given_bytes == sizeof(ticket)) {
    std::memcpy(&ticket, given, sizeof(ticket));
    result = move.begin(server_of(request).pool.get(), file_of(opened), ticket);
  }
  if (int64_t end = 0; command == frontends::kEndDirectoryMove && given_bytes == sizeof(end)) {
    std::memcpy(&end, given, sizeof(end));
    if (S_ISDIR(file_of(opened).stat().value().st_mode)) result = move.finish(end);
  }
  fuse_reply_ioctl(request, static_cast<int>(std::min<int64_t>(result, 0)), nullptr, 0);
}

// The kernel's idea of where the file ends may be out of date.
void write_file(fuse_req_t request, fuse_ino_t inode, const char* from, size_t bytes, off_t offset,
                fuse_file_info* opened) {
  Server& server = server_of(request);
  const bool appends = (opened->flags & O_APPEND) != 0;
  const iovec part{const_cast<char*>(from), bytes};
  const auto write = [&] {
    fuse_reply_write(request,
                     file_of(opened).pwritev({&part, 1}, offset, appends ? RWF_APPEND : 0).value());
  };
  if (opened->writepage != 0) {
    Serving::let_never_end();
    return server.cache.write_back(inode, file_of(opened), offset, {from, bytes},
                                   [&](size_t written) { fuse_reply_write(request, written); });
  }
  drop_privilege(request, file_of(opened));
  const uint64_t start = appends ? file_of(opened).stat().value().st_size : offset;
  server.cache.go_round(server.session, inode, start, start + bytes, write);
}

// The kernel would zero part of a cached page for a punch, which must not pass for a store.
void allocate(fuse_req_t request, fuse_ino_t inode, int mode, off_t offset, off_t bytes,
              fuse_file_info* opened) {
  drop_privilege(request, file_of(opened));
  const auto change = [&] { reply_with(request, file_of(opened).fallocate(mode, offset, bytes)); };
  if ((mode & FALLOC_FL_PUNCH_HOLE) == 0) return change();
  Server& server = server_of(request);
  server.cache.go_round(server.session, inode, offset, offset + bytes, change);
}

void seek(fuse_req_t request, fuse_ino_t /*inode*/, off_t offset, int whence,
          fuse_file_info* opened) {
  Move& move = state_of(opened).move;
  if (offset < 0) Serving::let_never_end();
  const off_t found = offset < 0 && whence == SEEK_DATA && move.is_named_by(offset)
                          ? move.finish(offset)
                          : file_of(opened).lseek(offset, whence).value();
  if (found < 0) {
    fuse_reply_err(request, static_cast<int>(-found));
  } else {
    fuse_reply_lseek(request, found);
  }
}

void sync_file(fuse_req_t request, fuse_ino_t /*inode*/, int /*only_data*/,
               fuse_file_info* opened) {
  reply_with(request, file_of(opened).fsync());
}

}  // namespace

void add_data_handlers(fuse_lowlevel_ops& operations) {
  operations.open = operations.opendir = kServed<open_file>;
  operations.release = operations.releasedir = release_file;
  operations.read = kServed<read_file>;
  operations.write = kServed<write_file>;
  operations.ioctl = kServed<control>;
  operations.fallocate = kServed<allocate>;
  operations.lseek = kServed<seek>;
  operations.fsync = operations.fsyncdir = kServed<sync_file>;
}

}  // namespace arckfs_internal::mounted
