// The mount is one more client of the pool. The kernel checks each caller against the files' modes,
// and caches no name, attribute or data, but for mappings. So it is never out of date with another
// client.
//
// A handler replies to its request, or throws std::system_error to have that error be the reply.
#pragma once

#include "frontends/fuse/cache.h"
#include "frontends/fuse/inodes.h"
#include "frontends/fuse/offsets.h"

namespace arckfs_internal::mounted {

// The record locks of one process, or of one open file, on one file. They are the open-file locks
// of a file that is kept for them.
struct LockOwner {
  arck::File file;
  uint64_t taken_through;  // the latest fuse_file_info::fh; guarded by locks_mutex
};

struct Server {
  const std::string pool_path;
  const arck::Pool pool;
  Inodes inodes{pool.get()};
  Cache cache{pool.get()};
  SharedOffsets offsets{};
  fuse_session* session = nullptr;

  Mutex locks_mutex{};
  std::map<std::pair<fuse_ino_t, uint64_t>, std::shared_ptr<LockOwner>> lock_owners
      ABSL_GUARDED_BY(locks_mutex){};
};

inline Server& server_of(fuse_req_t request) {
  return *static_cast<Server*>(fuse_req_userdata(request));
}

inline arck::File open_inode(fuse_req_t request, fuse_ino_t inode, int flags = O_PATH) {
  return server_of(request).inodes.open(inode, flags).value();
}

inline arck::File& file_of(const fuse_file_info* opened) {
  return *reinterpret_cast<arck::File*>(opened->fh);
}

// Makes `opened` own the file.
inline void keep_open(Server& server, fuse_ino_t inode, fuse_file_info* opened, arck::File file) {
  server.cache.note_opened(inode, file);
  opened->fh = reinterpret_cast<uint64_t>(new arck::File(std::move(file)));
  opened->direct_io = 1;
}

inline void let_go(Server& server, fuse_ino_t inode, const fuse_file_info* opened) {
  server.cache.note_closed(inode, file_of(opened));
  server.offsets.remove(opened->fh);
  delete &file_of(opened);
}

inline void reply_with(fuse_req_t request, const arck::Result<void>& result) {
  fuse_reply_err(request, result.error());
}

template <auto kHandler>
inline constexpr auto kServed = [](fuse_req_t request, auto... arguments) {
  try {
    kHandler(request, arguments...);
  } catch (const std::system_error& error) {
    fuse_reply_err(request, error.code().value());
  } catch (const std::bad_alloc&) {
    fuse_reply_err(request, ENOMEM);
  }
};

// One for each file of handlers.
void add_attribute_handlers(fuse_lowlevel_ops& operations);
void add_data_handlers(fuse_lowlevel_ops& operations);
void add_lock_handlers(fuse_lowlevel_ops& operations);
void add_name_handlers(fuse_lowlevel_ops& operations);

// offers.cc. Answers the lookup of an offer's name. Returns 0 or a negative errno.
int look_up_offer(arckfs* fs, uid_t user, std::string_view name, arckfs_file** out);

// locks.cc. For the last close of an open file.
void drop_open_file_locks(Server& server, fuse_ino_t inode, const fuse_file_info* opened);

}  // namespace arckfs_internal::mounted
