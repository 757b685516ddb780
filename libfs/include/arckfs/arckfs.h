/* libarckfs: file operations on an ArckFS pool, done by the calling thread with loads and stores.
 *
 * Calls follow their POSIX namesakes, take the same O_*, AT_* and RENAME_* flags, and return a
 * negative errno on failure. Each is thread-safe. One that changes something is durable when it
 * returns, and after a crash has happened wholly or not at all; only timestamps may lag.
 *
 * A path starts at `dir`, or at the pool's root if it begins with '/'. With AT_EMPTY_PATH, the
 * empty path names `dir` itself, which may then be any open file.
 *
 * Any call may fail with
 *   EUCLEAN  the verifier rolled back changes of this process (reported once for each rollback);
 *   ESTALE   the open file was among those changes;
 *   EINTR    a handler without SA_RESTART ran while it waited, and nothing has changed;
 *   EIO      the medium failed, or the verifier cannot be started.
 *
 * Open files survive fork() and share their offsets with the child, as descriptors do.
 *
 * glibc names some of the flags, such as AT_EMPTY_PATH and O_PATH, only under _GNU_SOURCE.
 */
#ifndef ARCKFS_ARCKFS_H
#define ARCKFS_ARCKFS_H

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The release that these headers are of. */
#define ARCKFS_VERSION_MAJOR 1
#define ARCKFS_VERSION_MINOR 0
#define ARCKFS_VERSION_PATCH 0

/* That of the library which is running, such as "1.0.0". */
const char* arckfs_version(void);

struct timespec;

typedef struct arckfs arckfs;           /* an attached pool */
typedef struct arckfs_file arckfs_file; /* an open file: what a descriptor refers to */

/* ---- Pools ---- */

/* For arckfs_options.flags. With neither of a pair, the variable that is named like the first
 * may choose, by 1 or 0. */

/* A store into the pool from outside the library raises SIGSEGV. That is the default if there is a
 * protection key to be had. This flag insists: attaching gives EOPNOTSUPP if the machine has no
 * keys, and ENOSPC if the program has them all. */
#define ARCKFS_PROTECT UINT64_C(8)
#define ARCKFS_NO_PROTECT UINT64_C(16)
/* Threads of the library's, near the pool's devices, share the copying of large reads and writes.
 * They start when there is work for them, and end when there has long been none. Off by default. */
#define ARCKFS_DELEGATE UINT64_C(32)
#define ARCKFS_NO_DELEGATE UINT64_C(64)

/* Zero it, and then set `size`. Later releases may add fields, for which zero is the default. */
typedef struct arckfs_options {
  size_t size;    /* sizeof(arckfs_options) */
  uint64_t flags; /* from above, and from <arckfs/process.h> */
  /* The LibFS that resolves paths: a name such as "fpfs", or a plug-in's path. If it is null, then
   * `libfs`, from <arckfs/libfs.h>; if both are, the variable ARCKFS_LIBFS, or else "arckfs". */
  const char* libfs_name;
  const struct arckfs_libfs* libfs;
  /* Processes of one user and group that give the same name trust each other, and share regular
   * files with no hand-off. Empty for none. If it is null, the variable ARCKFS_TRUST_GROUP. */
  const char* trust_group;
} arckfs_options;

/* Starts the pool's verifier if it is not running. On failure see arckfs_attach_error(). */
int arckfs_attach(const char* pool, const arckfs_options* options_or_null, arckfs** out);
/* One line naming the cause of this thread's last failed arckfs_attach(); or, in the thread that a
 * fork has made, why the files that it inherited give EIO. */
const char* arckfs_attach_error(void);
/* Closes the files that are still open. No other call on `fs` may be running. */
void arckfs_detach(arckfs* fs);
/* Opens the root directory, for reading if its mode allows and otherwise as O_PATH. */
int arckfs_root(arckfs* fs, arckfs_file** out);
int arckfs_statvfs(arckfs* fs, struct statvfs* out);
/* Sets the creation mask, and returns the previous one. At first it is the process's own. */
mode_t arckfs_umask(arckfs* fs, mode_t mask);

/* Later releases may add fields. On return `size` says how much was filled; the rest is zero. */
typedef struct arckfs_status {
  size_t size;             /* the caller sets this to sizeof(arckfs_status) */
  const char* controller;  /* "hosted" or "kernel" */
  const char* persistence; /* "flush", "eadr", "msync" or "volatile" */
  uint64_t emulated;       /* nonzero if the medium is less durable than `persistence` says */
  uint64_t bytes_total;
  uint64_t bytes_free;
  uint64_t daemon_pid;      /* zero if there is none, or it is in another pid namespace */
  uint64_t clients;         /* not counting the caller */
  uint64_t handoffs;        /* write leases that ended for another client, or by an exit */
  uint64_t verifications;   /* verdicts, of either kind */
  uint64_t rollbacks;       /* verdicts that restored a checkpoint */
  uint64_t waiting_for_pid; /* a process that is holding up a hand-off, or zero */
  /* The latest rollback, if there was one. The kernel controller tells only root of other users'
   * processes: a pid is then zero, and the uid is (uid_t)-1. */
  const char* rollback_rule; /* for people, such as "I1: duplicate name" */
  uint64_t rollback_inode;
  uint64_t rollback_pid;
  uint64_t rollback_uid;
} arckfs_status;

int arckfs_get_status(arckfs* fs, arckfs_status* out);

/* ---- Open files ---- */

/* Special files can be opened only with O_PATH (else ENXIO). A file made with O_TMPFILE, and not
 * O_EXCL, gets its name from arckfs_link() of this open file, with AT_EMPTY_PATH. As in Linux,
 * unknown flags are ignored. */
int arckfs_open(arckfs_file* dir, const char* path, int flags, mode_t mode, arckfs_file** out);
/* Opens the same file afresh, as opening /proc/self/fd/N does. */
int arckfs_reopen(arckfs_file* file, int flags, arckfs_file** out);
/* Frees `file` whatever it returns. No other call on `file` may be running. */
int arckfs_close(arckfs_file* file);
/* F_GETFL and F_SETFL. */
int arckfs_get_flags(arckfs_file* file);
int arckfs_set_flags(arckfs_file* file, int flags);
/* Writes the file's path from the pool's root ("/", "/a/b") and a NUL, and returns its length.
 * ERANGE if it does not fit. ENOENT if the file was removed, or is not a directory and has left
 * the directory in which it was opened. */
ssize_t arckfs_path(arckfs_file* file, char* to, size_t room);

/* Has the verifier check this process's changes to `file` now, rather than at the next hand-off.
 * Returns 0 if they passed. Durability never needs it. */
int arckfs_commit(arckfs_file* file);
/* Makes the timestamps durable, and what was stored through mappings; all else already is. */
int arckfs_fsync(arckfs_file* file);
/* The same for every file of the pool, whoever changed it. */
int arckfs_sync(arckfs* fs);

/* ---- Data ---- */

/* The most that one call reads or writes, as in Linux: 2 GiB less a page. */
enum { ARCKFS_MAX_IO_BYTES = 0x7ffff000 };

/* A write is short only if it is longer than that. A read never returns part of a write. */
ssize_t arckfs_pread(arckfs_file* file, void* to, size_t bytes, off_t offset);
ssize_t arckfs_pwrite(arckfs_file* file, const void* from, size_t bytes, off_t offset);
ssize_t arckfs_read(arckfs_file* file, void* to, size_t bytes);
ssize_t arckfs_write(arckfs_file* file, const void* from, size_t bytes);
/* As preadv2() and pwritev2(): offset -1 means the file's own, and `flags` are RWF_* flags. */
ssize_t arckfs_preadv(arckfs_file* file, const struct iovec* parts, int count, off_t offset,
                      int flags);
ssize_t arckfs_pwritev(arckfs_file* file, const struct iovec* parts, int count, off_t offset,
                       int flags);
off_t arckfs_lseek(arckfs_file* file, off_t offset, int whence);
int arckfs_ftruncate(arckfs_file* file, off_t size);
/* `mode` is 0, FALLOC_FL_KEEP_SIZE, or that with FALLOC_FL_PUNCH_HOLE; else EOPNOTSUPP. */
int arckfs_fallocate(arckfs_file* file, int mode, off_t offset, off_t bytes);

/* ---- Several changes as one ---- */

typedef struct arckfs_range {
  off_t offset;
  const void* from;
  size_t bytes;
} arckfs_range;

enum { ARCKFS_KEEP_SIZE = -1 };

/* Writes the ranges and sets the file's size, all or nothing. Where ranges overlap, the later wins.
 * With ARCKFS_KEEP_SIZE the file only grows, as far as the ranges need. EINVAL if a range ends past
 * `size`, if they hold over ARCKFS_MAX_IO_BYTES in all, or if the file has O_APPEND. */
int arckfs_write_batch(arckfs_file* file, const arckfs_range* ranges, size_t count, off_t size);

/* An atomic mapping: private memory that starts as a copy of part of a file. */
typedef struct arckfs_view arckfs_view;

/* The file is open for reading and writing, and stays so. ENXIO if the range ends past its end. */
int arckfs_view_map(arckfs_file* file, off_t offset, size_t bytes, arckfs_view** out);
void* arckfs_view_data(const arckfs_view* view);
/* Writes, as one batch, each of the file's 64-byte lines in which the view has changed since it was
 * mapped or last synced. After a failure they still count as changed. Others' changes to the file
 * never show in the view. One thread at a time may call this. */
int arckfs_view_msync(arckfs_view* view);
/* Discards whatever was not synced. */
void arckfs_view_unmap(arckfs_view* view);

/* ---- Names ---- */

int arckfs_mkdir(arckfs_file* dir, const char* path, mode_t mode);
int arckfs_mknod(arckfs_file* dir, const char* path, mode_t mode, dev_t device);
int arckfs_symlink(const char* target, arckfs_file* dir, const char* path);
/* The empty path reads a link that was opened with O_PATH | O_NOFOLLOW. */
ssize_t arckfs_readlink(arckfs_file* dir, const char* path, char* to, size_t room);
int arckfs_link(arckfs_file* from_dir, const char* from, arckfs_file* to_dir, const char* to,
                int flags);
/* With AT_REMOVEDIR, removes a directory. */
int arckfs_unlink(arckfs_file* dir, const char* path, int flags);
/* `flags` is 0, RENAME_NOREPLACE or RENAME_EXCHANGE. */
int arckfs_rename(arckfs_file* from_dir, const char* from, arckfs_file* to_dir, const char* to,
                  unsigned flags);

/* Laid out as the kernel's linux_dirent64. Most are shorter than this, so never copy one whole. */
typedef struct arckfs_dirent {
  uint64_t inode;
  int64_t next;   /* the offset of the following entry, for arckfs_lseek() */
  uint16_t bytes; /* from this entry to the next in the buffer */
  uint8_t type;   /* DT_* */
  char name[256]; /* ends with a NUL; the entry ends soon after it */
} arckfs_dirent;

/* As getdents64(): packs entries into `to`, which is aligned to 8 bytes, and returns the number of
 * bytes filled, or 0 at the end. */
ssize_t arckfs_readdir(arckfs_file* dir, void* to, size_t room);

/* ---- Attributes. `flags` may hold AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. ---- */

int arckfs_fstat(arckfs_file* file, struct stat* out);
int arckfs_stat(arckfs_file* dir, const char* path, struct stat* out, int flags);
int arckfs_access(arckfs_file* dir, const char* path, int mode, int flags); /* and AT_EACCESS */
int arckfs_chmod(arckfs_file* dir, const char* path, mode_t mode, int flags);
int arckfs_chown(arckfs_file* dir, const char* path, uid_t uid, gid_t gid, int flags);
/* `times_or_null` are two: those of access and of modification. */
int arckfs_utimens(arckfs_file* dir, const char* path, const struct timespec* times_or_null,
                   int flags);

/* Extended attributes, whose names start with "user." (else EOPNOTSUPP). Those of one file share
 * 4096 bytes (else ENOSPC); each takes those of its name and value, less one. `how` may hold
 * XATTR_CREATE or XATTR_REPLACE. */
ssize_t arckfs_getxattr(arckfs_file* dir, const char* path, const char* name, void* to, size_t room,
                        int flags);
int arckfs_setxattr(arckfs_file* dir, const char* path, const char* name, const void* from,
                    size_t bytes, int how, int flags);
ssize_t arckfs_listxattr(arckfs_file* dir, const char* path, char* to, size_t room, int flags);
int arckfs_removexattr(arckfs_file* dir, const char* path, const char* name, int flags);

/* ---- Advisory locks. A wait ends with EINTR when a signal handler runs. ---- */

/* `command` is F_GETLK, F_SETLK, F_SETLKW or one of their F_OFD_ forms. */
int arckfs_lock(arckfs_file* file, int command, struct flock* lock);
int arckfs_flock(arckfs_file* file, int operation);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
