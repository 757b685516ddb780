// The mount is one more client of the pool. The kernel checks each caller against the files' modes,
// and caches no name, attribute or data, but for mappings. So it is never out of date with another
// client.
//
// A handler replies to its request, or throws std::system_error to have that error be the reply.
// One whose wait is ended may be run again, so it must throw having changed nothing.
#pragma once

#include "frontends/fuse/cache.h"
#include "frontends/fuse/inodes.h"
#include "frontends/fuse/interrupts.h"
#include "frontends/fuse/move.h"

namespace arckfs_internal::mounted {

struct Server {
  const std::string pool_path;
  const arck::Pool pool;
  Inodes inodes{pool.get()};
  Cache cache{pool.get()};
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

// What the server keeps for one of the kernel's open files.
struct Opened {
  arck::File file;
  Move move{};
};

inline Opened& state_of(const fuse_file_info* opened) {
  return *reinterpret_cast<Opened*>(opened->fh);
}

inline arck::File& file_of(const fuse_file_info* opened) { return state_of(opened).file; }

// Makes `opened` own the file.
inline void keep_open(Server& server, fuse_ino_t inode, fuse_file_info* opened, arck::File file) {
  server.cache.note_opened(inode, file);
  opened->fh = reinterpret_cast<uint64_t>(new Opened{std::move(file)});
  opened->direct_io = 1;
}

inline void let_go(Server& server, fuse_ino_t inode, const fuse_file_info* opened) {
  server.cache.note_closed(inode, file_of(opened));
  delete &state_of(opened);
}

inline void reply_with(fuse_req_t request, const arck::Result<void>& result) {
  if (libfs::thread_waits.have_ended()) result.value();
  fuse_reply_err(request, result.error());
}

template <auto kHandler>
inline constexpr auto kServed = [](fuse_req_t request, auto... arguments) {
  Serving serving(request, server_of(request).pool.get());
  int error = 0;
  while (error == 0) {
    try {
      return kHandler(request, arguments...);
    } catch (const std::system_error& failure) {
      error = serving.after_failure(failure.code().value());
    } catch (const std::bad_alloc&) {
      error = ENOMEM;
    }
  }
  fuse_reply_err(request, error);
};

// One for each file of handlers.
void add_attribute_handlers(fuse_lowlevel_ops& operations);
void add_data_handlers(fuse_lowlevel_ops& operations);
void add_lock_handlers(fuse_lowlevel_ops& operations);
void add_name_handlers(fuse_lowlevel_ops& operations);

// offers.cc. These throw if they fail.
std::string describe_offered(Server& server, std::string_view attribute);
// Answers the lookup of an offer's name, with a directory.
fuse_entry_param look_up_offer(Server& server, uid_t user, std::string_view name);
// Opens the file of such a directory, with O_PATH or with the access that its holders have.
arck::File open_offered(Server& server, fuse_ino_t directory, int flags);

// locks.cc. For the last close of an open file.
void drop_open_file_locks(Server& server, fuse_ino_t inode, const fuse_file_info* opened);

}  // namespace arckfs_internal::mounted
