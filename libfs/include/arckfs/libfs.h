/* What a custom LibFS is built on: files without paths or descriptors, cursors to cache, and
 * plug-ins that resolve paths. A LibFS keeps its own tables, in its own process. The files are
 * ordinary ones, and every promise of <arckfs/arckfs.h> holds for them. */
#ifndef ARCKFS_LIBFS_H
#define ARCKFS_LIBFS_H

#include <arckfs/arckfs.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Nodes ---- */

/* Names a file to one attachment. It is a plain value, and does not keep the file alive. A call
 * gives ESTALE if the file is gone, or if the attachment has forgotten it; look it up again then.
 * An open file is never forgotten. Each call checks the file's mode, as opening it would. */
typedef struct arckfs_node {
  uint64_t inode;
  uint64_t generation;
} arckfs_node;

/* The attachment that a file was opened in; null for null. */
arckfs* arckfs_pool_of(arckfs_file* file);
int arckfs_node_of(arckfs_file* file, arckfs_node* out);

/* A `name` is one component. It gives EINVAL if it is empty, "." or "..", or holds a '/'. No
 * symbolic link is followed: reading or writing one gives ELOOP. */
int arckfs_node_lookup(arckfs* fs, arckfs_node dir, const char* name, arckfs_node* out);
/* Makes a regular file that has these contents from the moment that it exists. The umask applies.
 * EEXIST if the name is taken; EFBIG over ARCKFS_MAX_IO_BYTES. */
int arckfs_node_create(arckfs* fs, arckfs_node dir, const char* name, mode_t mode, const void* from,
                       size_t bytes, arckfs_node* out_or_null);
/* As arckfs_unlink() without flags. */
int arckfs_node_remove(arckfs* fs, arckfs_node dir, const char* name);
/* As arckfs_readdir(), from `*cookie`, which starts at 0 and is moved on. */
ssize_t arckfs_node_scan(arckfs* fs, arckfs_node dir, int64_t* cookie, void* to, size_t room);

int arckfs_node_stat(arckfs* fs, arckfs_node file, struct stat* out);
/* As arckfs_pread(). It also gives the size that the file had at that moment. */
ssize_t arckfs_node_read(arckfs* fs, arckfs_node file, void* to, size_t bytes, off_t offset,
                         off_t* size_or_null);
/* As arckfs_write_batch(). */
int arckfs_node_write(arckfs* fs, arckfs_node file, const arckfs_range* ranges, size_t count,
                      off_t size);

/* ---- Cursors ---- */

enum { ARCKFS_CURSOR_BYTES = 32768 };

/* Says where the pages are of the file that has a certain name, so that reading them takes no
 * lookup, lock or atomic operation. It is a plain value. It goes stale when the file changes or
 * loses the name, when another client takes it, and when arckfs_path_epoch() moves. One that is all
 * zeros is stale. */
typedef struct arckfs_cursor {
  arckfs_node file;
  uint64_t opaque[26];
} arckfs_cursor;

/* Makes a cursor over ARCKFS_CURSOR_BYTES from `offset`, which is a multiple of 4096. */
int arckfs_cursor_find(arckfs* fs, arckfs_node dir, const char* name, off_t offset,
                       arckfs_cursor* out);
/* Copies as much as the cursor covers, the file has and fits. Returns how many bytes that is, or
 * ESTALE. It also gives the file's size. */
ssize_t arckfs_cursor_read(arckfs* fs, const arckfs_cursor* cursor, void* to, size_t room,
                           off_t* size_or_null);

/* ---- Paths ---- */

/* Moves whenever a path may have stopped leading to the directory that it led to, or the caller
 * may have lost the right to follow it, whoever caused that. It is never zero and never comes back,
 * even in a forked child. Making, moving and removing regular files does not move it. */
uint64_t arckfs_path_epoch(arckfs* fs);

/* A directory that a path has led to. */
typedef struct arckfs_waypoint {
  arckfs_node dir;
  uint64_t links; /* symbolic links followed on the way, of which a path may have 40 */
} arckfs_waypoint;

/* What the library lends a resolver for one path. */
typedef struct arckfs_walk arckfs_walk;
struct arckfs_walk {
  size_t size;    /* of this structure, to which later releases may add */
  uint64_t epoch; /* arckfs_path_epoch(), from before anything was looked up */
  /* Moves `*at` along a path to a directory, in the library's own way. */
  int (*follow)(arckfs_walk* walk, arckfs_waypoint* at, const char* path, size_t bytes);
};

/* A plug-in is a shared object that exports one of these as `arckfs_plugin`, and links nothing of
 * ArckFS. Its functions run inside the library's calls: on many threads at once, perhaps in a
 * signal handler, and in a forked child that has its state as some instant left it. So they must
 * not wait for a lock, call malloc(), or call the library. */
typedef struct arckfs_libfs {
  size_t size; /* sizeof(arckfs_libfs). A library refuses hooks that it does not know. */
  /* Once for each attachment. Either may be null. */
  int (*attach)(void** state);
  void (*detach)(void* state);
  /* Moves `*at` along all of a path but its last component, which the library then looks up. So
   * `path` ends with '/', and has no NUL after it. Return any error from follow() as it is. */
  int (*resolve)(void* state, arckfs_walk* walk, arckfs_waypoint* at, const char* path,
                 size_t bytes);
} arckfs_libfs;

extern const arckfs_libfs arckfs_plugin;

/* Loads a plug-in, for good. `name` is a path if it has a '/'; "arckfs", which gives null, for the
 * library's own way; or else that of an installed one, such as "fpfs". On failure see
 * arckfs_attach_error(). */
int arckfs_load_libfs(const char* name, const arckfs_libfs** out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
