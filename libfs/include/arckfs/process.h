/* What a program needs to make a pool part of a process's world: paths that lead out of the pool,
 * changes of user, fork and exec. `arckfs run` is built on these; most programs need none. */
#ifndef ARCKFS_PROCESS_H
#define ARCKFS_PROCESS_H

#include <arckfs/arckfs.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* For arckfs_options.flags. */

/* The pool is grafted into a larger tree. A call whose path meets an absolute symbolic link, or
 * ".." in the root, does nothing and fails with EREMOTE. */
#define ARCKFS_GRAFTED UINT64_C(1)
/* The caller brackets each fork with arckfs_fork_begin() and arckfs_fork_end() itself. */
#define ARCKFS_MANUAL_FORK UINT64_C(2)
/* The caller answers SIGBUS in a mapping with arckfs_populate(). Then large holes get pages only
 * when they are touched, and a file in very many pieces is mapped a part at a time. */
#define ARCKFS_MAP_ON_FAULT UINT64_C(4)

/* Says where a path leaves a grafted pool. Returns 0 if it does not. Otherwise writes the rest of
 * the path and a NUL, and returns its length; the rest is absolute, or starts with the ".." that
 * leaves the root. A link in the last place is followed unless `flags` has AT_SYMLINK_NOFOLLOW. */
ssize_t arckfs_path_outside(arckfs_file* dir, const char* path, int flags, char* to, size_t room);

/* Takes on the process's present user and groups; or each thread's own, if they differ. Open files
 * keep their access. */
int arckfs_refresh_credentials(arckfs* fs);

/* The same thread calls these on either side of a fork; the second in both processes, and also if
 * the fork failed. Neither calls malloc(), though both use operator new. */
void arckfs_fork_begin(arckfs* fs);
void arckfs_fork_end(arckfs* fs, int in_child);

/* Names an open file, with its offset, flags and locks, to another process. Plain bytes. */
typedef struct arckfs_ticket {
  uint64_t opaque[2];
} arckfs_ticket;

/* Writes a ticket for each file, and returns a close-on-exec descriptor that keeps the tickets good
 * for as long as any process has it open. A null entry in `files` stands for this process's F_SETLK
 * locks, which is how they cross an exec. The descriptor gives no access to file data. */
int arckfs_ticket_export(arckfs* fs, arckfs_file* const* files, size_t count,
                         arckfs_ticket* tickets);
/* Opens the file that a ticket names, or takes over the locks and sets `*out` to null.
 * ESTALE if the ticket is no longer good. */
int arckfs_ticket_import(arckfs* fs, const arckfs_ticket* ticket, arckfs_file** out);

/* Drops this process's F_SETLK locks on the file, as closing one of several descriptors for it
 * must. arckfs_close() does so too. It costs nothing if there are none. */
int arckfs_drop_locks(arckfs_file* file);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
