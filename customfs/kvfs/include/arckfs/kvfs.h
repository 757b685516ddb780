/* KVFS: a directory as a store of values, with no descriptors. Link with libarckfs-kvfs.
 *
 * A key is a file name: 1 to 255 bytes (else ENAMETOOLONG), without '/', and not "." or ".." (else
 * EINVAL). Its value is that ordinary file's contents, so any other program may share the store,
 * and modes apply. A key that names a directory gives EISDIR; a symbolic link is not followed.
 *
 * Calls return a negative errno on failure. They are thread-safe, atomic, and durable on return, as
 * those of <arckfs/arckfs.h> are. A get or set finds the file and then uses it, so one that races
 * with a rename may use the file under its new name. A store survives fork(). */
#ifndef ARCKFS_KVFS_H
#define ARCKFS_KVFS_H

#include <arckfs/arckfs.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct arckfs_kv arckfs_kv;

/* The store follows the directory if that is renamed. `dir` may be closed afterwards. */
int arckfs_kv_open(arckfs_file* dir, arckfs_kv** out);
/* Must come before arckfs_detach(). No other call on `kv` may be running. Null is ignored. */
void arckfs_kv_close(arckfs_kv* kv);

/* Copies as much of the value as fits, and returns its full size; ENOENT if there is none. The rest
 * of `to` is undefined afterwards. Copying up to 32 KiB is fastest; over ARCKFS_MAX_IO_BYTES gives
 * EFBIG. */
ssize_t arckfs_kv_get(arckfs_kv* kv, const char* key, void* to, size_t room);
/* Replaces the whole value. EFBIG over ARCKFS_MAX_IO_BYTES. A new file gets mode 0666, less the
 * umask. */
int arckfs_kv_set(arckfs_kv* kv, const char* key, const void* from, size_t bytes);
int arckfs_kv_remove(arckfs_kv* kv, const char* key);

/* Calls visit() with the name of each regular file, in no order, until it returns other than 0; and
 * returns that. visit() may use the store. A key made or removed meanwhile may or may not be seen.
 */
int arckfs_kv_list(arckfs_kv* kv, int (*visit)(void* context, const char* key), void* context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
