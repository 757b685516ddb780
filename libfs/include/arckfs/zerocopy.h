/* Reading and writing without a copy. The conventions of <arckfs/arckfs.h> apply.
 *
 * Snapshots and buffers belong to the attachment that made them. They end with it, and a forked
 * child has none. */
#ifndef ARCKFS_ZEROCOPY_H
#define ARCKFS_ZEROCOPY_H

#include <arckfs/arckfs.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Points `*out` at what arckfs_pread() would have copied, and returns its length. The snapshot
 * never changes, whatever anyone does to the file, and a store to it raises SIGSEGV. It outlives
 * `file`. At the end of the file the length is 0 and `*out` is null.
 *
 * It is a copy after all if the range is in very many pieces, or other threads keep writing the
 * file. While a file has a snapshot, changing it takes new pages, and so may give ENOSPC. */
ssize_t arckfs_peek(arckfs_file* file, off_t offset, size_t bytes, const void** out);
/* Ends a snapshot. Null is ignored; anything else that is no snapshot gives EINVAL. */
int arckfs_unpeek(const void* snapshot);

/* Allocates pool memory, with undefined contents, for bytes that will go at `offset` in a file. */
int arckfs_buffer_alloc(arckfs* fs, off_t offset, size_t bytes, void** out);
/* Null is ignored; anything else that is no buffer gives EINVAL. */
int arckfs_buffer_free(void* buffer);

/* Writes the buffer's first `bytes`, as atomically and durably as arckfs_pwrite(), by making its
 * pages the file's. Only the rest of the first and last page is copied; or everything, if `offset`
 * is at another place in its page than the one that the buffer was allocated for.
 *
 * On success the buffer is gone. After a failure it is still the caller's, but after EIO only to
 * free. EINVAL if the file has O_APPEND; EXDEV if it is of another attachment. */
int arckfs_patch(arckfs_file* file, void* buffer, size_t bytes, off_t offset);
/* The same, for bytes that the calling thread wrote with non-temporal stores alone. It saves
 * writing them back from the cache. Any other byte may be lost in a power cut. */
int arckfs_patch_streamed(arckfs_file* file, void* buffer, size_t bytes, off_t offset);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
