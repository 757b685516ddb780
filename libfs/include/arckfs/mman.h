/* Mapping files. The conventions of <arckfs/arckfs.h> apply, and the calls take the PROT_*, MAP_*,
 * MREMAP_* and MS_* flags of their namesakes.
 *
 * A shared mapping is the file's own pages, so every process that maps, reads or writes the file
 * meets the same bytes. What is stored through one is durable after arckfs_msync(),
 * arckfs_fsync() or arckfs_sync(), and is not atomic.
 *
 * A mapping outlives its open file, survives fork(), and ends with its attachment. Change or end
 * one only with these calls, each of which works on any other memory too. */
#ifndef ARCKFS_MMAN_H
#define ARCKFS_MMAN_H

#include <arckfs/arckfs.h>
#include <sys/mman.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Holes in the range get pages, so this may fail with ENOSPC. Touching a page past the end of the
 * file raises SIGBUS. EBUSY if the file is mapped through a mount, and either mapping is writable.
 *
 * A small private mapping is a copy. A large one may show the file's own pages, and so its later
 * changes, wherever it has not been stored to. */
int arckfs_mmap(arckfs_file* file, void* at, size_t bytes, int protection, int flags, off_t offset,
                void** out);
int arckfs_munmap(void* at, size_t bytes);
int arckfs_mprotect(void* at, size_t bytes, int protection);
int arckfs_mremap(void* at, size_t bytes, size_t new_bytes, int flags, void* new_at, void** out);
int arckfs_msync(void* at, size_t bytes, int flags);

/* Maps what the file has grown into since. Until then those pages raise SIGBUS, though they are no
 * longer past the end. ENXIO if some are past it, which raise SIGBUS from then on; the others have
 * then been mapped. */
int arckfs_populate(const void* at, size_t bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
