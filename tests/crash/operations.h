// The operations that workloads are made of. One that cannot succeed must fail and change nothing.
#pragma once

#include "tests/crash/world.h"

namespace arckfs_test::op {

// ---- Names ----

Operation create(const std::string& path);
Operation mkdir(const std::string& path);
Operation mknod(const std::string& path);
Operation symlink(const std::string& path, size_t target_bytes);
Operation link(const std::string& from, const std::string& to);
Operation unlink(const std::string& path);
Operation rmdir(const std::string& path);
Operation rename(const std::string& from, const std::string& to);
Operation exchange(const std::string& one, const std::string& other);
// Holds a file made with O_TMPFILE as `name`; and gives that file its first name.
Operation create_unnamed(const std::string& name);
Operation link_unnamed(const std::string& name, const std::string& path);

// ---- Data. `file` is a path, which is opened for the one call, or the name given to hold(). ----

Operation hold(const std::string& path, const std::string& name);
Operation release(const std::string& name);
Operation write(const std::string& file, uint64_t offset, size_t bytes);
Operation append(const std::string& file, size_t bytes);
Operation truncate(const std::string& file, uint64_t size);
Operation fallocate(const std::string& file, uint64_t offset, uint64_t bytes, bool keep_size);
Operation punch(const std::string& file, uint64_t offset, uint64_t bytes);
Operation fsync(const std::string& file, bool whole_pool = false);

// ---- Batches, patches, KVFS and snapshots ----

struct Range {
  uint64_t offset;
  size_t bytes;
};
using Ranges = std::vector<Range>;

Operation batch(const std::string& file, const Ranges& ranges, off_t size = ARCKFS_KEEP_SIZE);
// Does nothing if the file is too short for the ranges.
Operation sync_view(const std::string& file, const Ranges& ranges);

enum class Buffer { kPlain, kStreamed, kMisaligned, kOlderThanTheGrant };
Operation patch(const std::string& file, uint64_t offset, size_t bytes,
                Buffer kind = Buffer::kPlain);

// A key is given as a path. Its store is the directory that it ends in.
Operation kv_set(const std::string& key, size_t bytes);
Operation kv_remove(const std::string& key);
// Replaces all that the file holds.
Operation node_write(const std::string& file, size_t bytes);

// The caller takes snapshots of the file's first few pages, and keeps them.
Operation peek(const std::string& file);
// Ends every snapshot, and has the pages that only they had freed.
Operation unpeek();

// ---- Mappings ----

// The caller maps the file's first pages, and keeps them.
Operation map(const std::string& file, uint64_t pages = 6);
Operation unmap(const std::string& file);
// Stores a byte in each of its first two pages. What follows must make both durable.
Operation store_mapped(const std::string& file, const Operations& then);
// Its first byte holds a store through the mapping that has not been synced.
Operation write_over_a_store(const std::string& file);
Operation msync(const std::string& file);

// ---- Attributes ----

Operation chmod(const std::string& path, mode_t mode);
Operation chown(const std::string& path, uid_t uid, gid_t gid);
Operation set_mtime(const std::string& file, int64_t seconds);
// With no bytes, removes it.
Operation set_xattr(const std::string& path, const std::string& name, size_t bytes);

// ---- Clients ----

Operation commit(const std::string& path);
// The other client reads the whole tree, which settles every lease and must match the model.
Operation hand_off();
// The other client makes the calls from now on.
Operation change_places();
// FPFS resolves the caller's paths from now on.
Operation use_fpfs();
// The caller dies and is buried. A new process of that user takes its place.
Operation detach(uid_t successor = 0);
// Both clients are replaced by members of one trust group, as are their successors.
Operation trust_each_other();
// Leaves the caller no page that is still zero, by filling a file in `directory` and removing it.
Operation dirty_the_grant(const std::string& directory);
// The caller asks for permits at its next few links and changes of mode, as if it had made many.
Operation earn_permits();
// Until the caller next attaches, each of its calls takes the general path.
Operation leave_the_fast_paths();

// ---- A full pool ----

Operation fill_the_pool();
// Tries to add pages to `file` and names to `empty_directory`. Each try must fail with ENOSPC.
Operation fail_to_grow(const std::string& file, const std::string& empty_directory);

// ---- Rollback ----

// A hand-off, and the state that damage() will lead back to.
Operation checkpoint();
// Stores a '/' into a name. Every name changed since checkpoint() must be in this directory's set.
Operation damage(const std::string& directory);
// Makes changes to an adopted file's data, and then stores a mode in its inode, which undoes them.
Operation damage_file(const std::string& file, const Operations& changes);
Operation commit_damaged(const std::string& path);

// ---- What the verifier accepts, though the library never does it ----

// Removes an adopted file's name with no claim, so that other sets may have the file meanwhile.
Operation unlink_unclaimed(const std::string& path);
// Gives a new file a mode, in the cache alone. What follows must make that durable.
Operation chmod_in_the_cache(const std::string& file, mode_t mode, const Operation& then);

}  // namespace arckfs_test::op
