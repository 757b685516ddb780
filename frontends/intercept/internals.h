// What the preload needs of posix/handles.h, whose names clash with its own. Callers are inside a
// Section.
#pragma once

#include <arckfs/arckfs.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace arckfs_internal {
class CopyThreads;
}

namespace arckfs_internal::preload {

// Tells a file from all that have had, or will have, its inode number.
struct FileId {
  uint32_t inode = 0;
  uint64_t generation = 0;

  bool operator==(const FileId&) const = default;
};

FileId id_of(const arckfs_file* file);

// Opens, as O_PATH, a directory that this process has met. Null if it cannot, or it is no
// directory.
arckfs_file* open_known_directory(arckfs* fs, const FileId& id);

// Whether `name`, which the file has, is the one by which it was opened or what that was renamed
// to. False if it may be another of its hard links.
bool was_opened_as(arckfs_file* file, std::string_view name);

// As arckfs_close(), but leaves the process's record locks alone.
int close_keeping_locks(arckfs_file* file);

// While `marked`, the process loses its record locks on the file if it execs. Makes no request.
void mark_to_unlock_at_exec(arckfs_file* file, bool marked);

// False on a hosted DAX device that can only be mapped in huge pages.
bool can_map_pages(arckfs* fs);

// Whether the kernel controller serves the pool, whose users then need not trust each other.
bool is_under_module(arckfs* fs);

// Whether a stray store into the pool faults.
bool is_protected(arckfs* fs);

// Why files that this process inherited by a fork give EIO; or empty. It needs no Section.
std::string_view loss_at_fork(const arckfs* fs);

// The owner of a file that this thread makes, as stat() shows it.
uid_t maker_of_files(arckfs* fs);

// What leads the next program to the same pool.
std::string bookmark_of(const arckfs* fs);

// Null without delegation. It needs no Section.
CopyThreads* copy_threads_of(const arckfs* fs);

// `listener` is called whenever a thread has run out of pages, under the same rules as the next.
void listen_for_growth(void (*listener)());

// `listener` is told whenever this process has had to get a file back. It runs inside a call of
// libarckfs, and must not make another.
void listen_for_hand_offs(void (*listener)(const FileId&));

}  // namespace arckfs_internal::preload
