// What the front ends and the tools need of the library beyond its public headers. They include
// nothing else under libfs/, and libarckfs.so exports none of this.
//
// Unless it says otherwise, a function that returns an int gives 0 or a negative errno.
#pragma once

#include <arckfs/libfs.h>
#include <arckfs/process.h>

#include <optional>
#include <span>
#include <string_view>

#include "controller/abi/abi.h"
#include "controller/abi/admission.h"
#include "libfs/base/lanes.h"
#include "libfs/base/sleepers.h"
#include "libfs/base/spare_descriptors.h"
#include "libfs/base/wait.h"
#include "libfs/mmap/regions.h"

struct arckfs_credentials;

namespace arckfs_internal::libfs {

// ---- Attachments ----

// As arckfs_attach(), which is for a newcomer.
int attach_as(arckfs_client_standing standing, const char* pool, const arckfs_options* options,
              arckfs** out);
// As arckfs_fork_begin(). But if a limit would keep the child from having the open files, it names
// that limit, and the fork must be neither made nor ended.
Status begin_fork_within_limits(arckfs* fs);
// Fails if the pool has no room for a child that starts another program.
Status check_room_for_spawn(arckfs* fs);

// The defaults are for the child of a fork that could not attach.
struct PoolTraits {
  bool can_map_pages = true;  // false on a hosted DAX device that maps only huge pages
  bool under_module = true;   // the kernel controller serves it, so its users need no trust
  bool is_protected = false;  // a stray store into the pool faults
  // The controller waits only so long for this client to give up a cached copy.
  bool may_be_passed_by = false;
};
PoolTraits traits_of(arckfs* fs);
// Needs no lease. Zero if the child of a fork cannot attach.
uint32_t root_inode(arckfs* fs);
// Why the files that this process inherited by a fork give EIO; or empty. Takes no lock.
std::string_view loss_at_fork(const arckfs* fs);
// Text that leads the next program to the same pool, even if that is renamed or removed.
std::string bookmark_of(const arckfs* fs);

// ---- Opening and closing ----

// The handle finds the file again without keeping it open, and tells it from all that have had, or
// will have, its inode number.
const arckfs_handle& handle_of(const arckfs_file* file);
// A handle of zeros names the root. ESTALE if the file is gone.
int open_by_handle(arckfs* fs, const arckfs_handle& handle, int flags, arckfs_file** out);
// Opens, as O_PATH, a directory that this process has met. Null if it cannot.
arckfs_file* open_known_directory(arckfs* fs, arckfs_node directory);
// As arckfs_open(), under openat2()'s RESOLVE_* rules. A path that would leave the pool gives
// EXDEV.
int open_restricted(arckfs_file* dir, const char* path, int flags, mode_t mode, uint64_t resolve,
                    arckfs_file** out);
// Opens the file again with the access that it has, whatever its mode has become.
int reopen_as_is(arckfs_file* file, arckfs_file** out);
// As arckfs_close(), but leaves the process's record locks alone. Returns 0.
int close_keeping_locks(arckfs_file* file);
// Whether `name`, which the file has, is the one by which it was opened or what that was renamed
// to. False if it may be another of its hard links.
bool was_opened_as(arckfs_file* file, std::string_view name);
// The name by which the file was opened; or empty. A ticket does not carry it, so whoever imports
// one may set it, before sharing the file with other threads.
std::string_view opened_name(const arckfs_file* file);
void set_opened_name(arckfs_file* file, std::string_view name);
// For a file that is no longer where it was opened: its path then, in the directory as that is now.
// Nothing if it has lost no link, and so may only have been renamed. "#" and the inode number stand
// for a name that is not known, and the root for a directory that is gone.
std::optional<std::string> path_before_removal(arckfs_file* file);
// Whether the open that gave this file made it, with O_CREAT.
bool was_created(const arckfs_file* file);

// ---- Reading, writing and locking ----

// How many bytes a read would find, unless the file changes first; or SIZE_MAX if that cannot be
// told. The offset -1 means the file's own.
size_t bytes_ahead(arckfs_file* file, off_t offset);
// As arckfs_pwritev(), but it is cut short at the offset `limit`, wherever it turns out to start.
// Gives kPastLimit if it would start there or later.
ssize_t write_up_to(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags,
                    uint64_t limit);
inline constexpr int kPastLimit = -EDOM;
// As arckfs_lock(), but the caller says whether a wait that would close a cycle gives EDEADLK.
int lock_range(arckfs_file* file, int command, struct flock* lock, bool may_deadlock);
// While `marked`, the process loses its record locks on the file if it execs. Makes no request.
void mark_to_unlock_at_exec(arckfs_file* file, bool marked);

// ---- Waits and stops. libfs/base/wait.h has the rest. ----

// Follows a call whose wait was Waits::kEndedForRoom. This wait ends as a call's would.
void await_room(arckfs* fs);
// Calls stop() while no thread is changing the pool; or after some seconds, if one is stuck. It
// takes no lock. The calling thread must not be in a call.
void between_changes(arckfs* fs, void (*stop)(int), int argument);

// ---- Running programs ----

// ETXTBSY if any process has the file open for writing; EACCES unless the caller may execute it.
int check_no_writers(arckfs_file* file);
// The same; and then, for as long as this open file lives in any process, opening the file for
// writing or truncating it gives ETXTBSY.
int deny_writes(arckfs_file* file);

// ---- Moving an open file to the mount ----
//
// The kernel then has the file's offset and status flags, in one open file of the mount. All else
// about it, such as its locks, stays as it was.

// The result of each call that would use the offset, write, or change the flags of such a file.
inline constexpr int kMovedToMount = -EREMCHG;
bool has_moved(const arckfs_file* file);
// Zeros if the file has never been passed on.
arckfs_ticket ticket_of(const arckfs_file* file);
// Calls use() while import_offered() accepts the file's ticket. Unlike arckfs_ticket_export(), it
// works in a process that can no longer open the pool.
int while_offered(arckfs_file* file, const std::function<int()>& use);
// Whether a child could get this process's files, even if it closed the library's descriptor. One
// that shares memory needs no keeper, since its parent waits.
bool can_pass_files_on(arckfs* fs, bool shares_memory);
// The listener runs in the child of a fork that has lost its files, while their tickets are still
// kept. Of the library, it may call only ticket_of().
void listen_for_loss_at_fork(void (*listener)());

// These three are for the mount's server.
// As arckfs_ticket_import(). ENOENT unless the ticket is for a file that has not moved.
int import_offered(arckfs* fs, const arckfs_ticket& ticket, arckfs_file** out);
// EAGAIN unless the status flags in `mask` are `flags`. Only one caller ever succeeds.
int mark_as_moved(arckfs_file* file, int mask, int flags);
// For that caller. Returns the offset, after any write that is under way.
off_t take_offset(arckfs_file* file);

// ---- Users ----

// If set, this thread makes files under it, and not under the attachment's umask. For a vfork
// child, which has its own umask in its parent's memory.
inline constinit thread_local std::optional<mode_t> thread_umask [[gnu::tls_model("initial-exec")]];
// Has calls on paths from `dir` checked, and make files, as that user. For root's mount.
void act_as(arckfs_file* dir, const arckfs_credentials* user);
// The owner of a file that this thread makes, as stat() shows it.
uid_t maker_of_files(arckfs* fs);
// The calling thread is about to change its ids, groups or capabilities, and no other thread's.
void expect_threads_to_differ();
// Why the process's user namespace keeps it from using a pool, or null.
const std::string* namespace_refusal();
// A process keeps its ids when it enters a user namespace, but cannot see those that are not
// mapped. The first function notes them beforehand. The other two carry them across an exec; there
// are none unless they have been noted or inherited.
void note_ids_before_hiding();
std::vector<uint32_t> hidden_ids();
void inherit_hidden_ids(const std::vector<uint32_t>& ids);

// ---- Running beneath libc, as the preload does ----

struct Interceptor {
  // Starts a copy thread with every signal blocked. Null if it cannot now.
  void* (*start_thread)(void (*body)(void*), void* argument);
  void (*join_thread)(void* thread);
  // For the copy threads. Returns a negative errno on failure.
  long (*system_call)(long number, const long* six_arguments);
};
// Before attaching. The caller sees every change of a thread's rights, and promises to call
// expect_threads_to_differ(). `bookmark` is the last program's, or empty; it must last.
void set_interceptor(const Interceptor& interceptor, const char* bookmark);
// Takes no lock.
bool has_copy_threads(const arckfs* fs);
// Ends the copy threads, which `fs` must have, and lets none start until action() has returned.
void without_copy_threads(const arckfs* fs, const std::function<void()>& action);
// Listeners run inside a call of the library, and must not make another. The first is told when a
// thread has run out of pages, and the second when this process has had to get a file back.
void listen_for_growth(void (*listener)());
void listen_for_hand_offs(void (*listener)(arckfs_node file));

// ---- Cached copies, such as the kernel keeps of a file that is mapped through the mount ----
//
// A copy is listed in a pin. While it is held, a client that wants the file has it marked as
// wanted, and waits until it is released; or, after a time, passes its holder by.

struct CopyState {
  bool listed = false;  // it has been held, now or earlier
  bool held = false;
  bool wanted = false;
};
// An empty pin; or none, if there is no room.
std::optional<uint32_t> take_pin(arckfs* fs);
void free_pin(arckfs* fs, uint32_t pin);
// What shows the controller an open file's access. It stays good after the file is closed.
arckfs_opened proof_of_access(const arckfs_file* file);
// May wait for other clients. `access` is that of any open of the same file.
int hold_copy(arckfs_file* file, uint32_t pin, const arckfs_opened& access, bool writable);
CopyState state_of_copy(arckfs* fs, uint32_t pin);
void release_copy(arckfs* fs, uint32_t pin);
// Writes atomically. If must_merge(), it writes instead what merge(present) makes of the bytes that
// the file has there, which stop at its end; or gives EIO if that returns false. Both run under the
// file's write lease and locks, perhaps more than once, and must not call the library.
int write_or_merge(arckfs_file* file, uint64_t offset, std::string_view bytes,
                   const std::function<bool()>& must_merge,
                   const std::function<bool(std::string& present)>& merge);

// ---- Reading a whole file as it was at one instant ----
//
// The attachment must be in no trust group, write nothing, and have one thread.

struct Attributes {
  struct stat info;
  std::vector<std::pair<std::string, std::string>> xattrs;
  bool has_lost_xattrs;
};

// Takes a regular file's data, in any order. What it is not given is a hole. Each call returns
// false to give up.
class Sink {
 public:
  static constexpr size_t kMostBytes = 1 << 20;  // in one put()

  virtual ~Sink() = default;
  virtual bool put(uint64_t offset, std::string_view bytes) = 0;
  // The file has changed, so all that was put is void.
  virtual bool start_over() = 0;
};

Result<Attributes> read_attributes(arckfs_file* file);
// EBUSY if the file does not hold still for long enough. With `freeze`, its writers wait as long as
// it takes.
Result<Attributes> read_at_instant(arckfs_file* file, Sink& sink, bool freeze);

// ---- Asking the controller about a pool. These take no lease. ----

arckfs_process verifier_of(arckfs* fs);
const arckfs_geometry& geometry_of(arckfs* fs);
// The NUMA node of each region, or -1.
std::span<const int32_t> numa_nodes_of(arckfs* fs);
// Adds to `facts` until there are no more, or it has at least `most`. Calls progress() after each
// reply.
int ask_about(arckfs* fs, arckfs_topic topic, size_t most, std::vector<arckfs_fact>& facts,
              const std::function<void()>& progress);
// Nothing if the verifier finds no path that this user may know of.
std::optional<std::string> ask_for_path(arckfs* fs, uint32_t inode);

}  // namespace arckfs_internal::libfs
