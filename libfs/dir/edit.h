// What the calls that change a directory have in common.
#pragma once

#include "libfs/client/write_scope.h"
#include "libfs/dir/stamps.h"
#include "libfs/dir/walk.h"
#include "libfs/file/page_copies.h"

namespace arckfs_internal::libfs {

// Whether names may be added to and removed from the directory.
Outcome check_edit(Call& call, const Node& directory);
// The same, and whether this file's name may be removed.
Outcome check_removal(Call& call, const Node& directory, const Node& file);

// A client that keeps removing or renaming a directory's files claims several at a time.
[[gnu::noinline]] Outcome claim_neighbours(Call& call, const Place& place);

// Takes the lease that lets a file lose its name in the directory of `writer`. Until that settles
// nobody else sees the file, so nobody sees a stale link count or change time. A file that will
// still have a name, because it `only_moves` or has another, also gets an entry for its stamp.
inline Outcome claim(Call& call, const Place& place, Node& file, Token writer,
                     bool only_moves = false) {
  if (!file.is_new() && !file.is_directory() &&
      !call.client.leases.are_joined(writer, file.token, ARCKFS_CLAIM)) {
    TRY(claim_neighbours(call, place));
  }
  TRY(need_joined(call, file, ARCKFS_CLAIM, writer));
  const bool keeps_a_name = only_moves || (file.links > 1 && !file.is_directory());
  return keeps_a_name ? reserve_stamp(call, file) : kDone;
}

// Other threads may have the lines that changing a name stores to. This asks for them all at once.
inline void fetch_for_change(Call& call, const Place& place) {
  cpu::prefetch_to_store(&call.client.locks.of_name(*place.directory, place.name.hash));
  if (const NameTable* names = table_of(*place.directory)) names->fetch_for_change(place.name);
}

// One name, in a scope that covers its directory's lease, `token`. The name is locked.
class NameEdit {
 public:
  NameEdit(const WriteScope& scope, const Place& place, Token token)
      : scope_(scope), directory_(*place.directory), name_(place.name), token_(token) {}

  // Checks that the name still leads to `expected`, which may be null, and may still be changed.
  Outcome open(const Node* expected);
  const Record& record() const { return entry_.record; }

  // How many pages make_writable() needs. They may come from the reserve.
  size_t pages_to_copy() const {
    return pages_->copies_on_write() ? copies_for(page_index_of(entry_.position)).count() : 0;
  }
  // Lets the record that open() found be stored to.
  void make_writable() {
    if (pages_->copies_on_write()) [[unlikely]] {
      copy_page_of_record();
    }
  }
  // Sets lines aside for a new record, and grows the directory if need be. It leaves `spare_pages`,
  // which are for that purpose, in the worker's supply. Once it is done, the caller must commit the
  // record. If that fails, the table has gone with the lease.
  Outcome reserve(size_t spare_pages, arckfs_grant_purpose purpose);
  // These two follow it, for a record that is made by itself. The first ends with a fence.
  void write_name() const {
    Pool& medium = scope_.medium();
    arckfs_name_line* const line = entry_.record.line;
    spread_name(line, name_.text,
                [&](char* to, std::string_view part) { medium.put(to, part.data(), part.size()); });
    // The first line goes to the medium with its commit word.
    medium.write_back(line + 1, (lines_for(name_.text.size()) - 1) * kLineBytes);
    medium.fence();  // a crash here leaves free lines, and pages that are still only granted
  }
  Outcome commit_name(const Node& file) const {
    return scope_.commit(entry_.record.line->word,
                         CommitWord::make(name_, file.inode, file.type).bits);
  }
  // For a record that is not going to be committed after all.
  void give_lines_back();
  // Moves the directory's times. It comes before the commit too, since an eviction loses what
  // follows.
  void touch_directory() { replaced(0); }
  // One of these follows the commit. They update the table of names, and the directory's times and
  // its link count, which moves by `subdirectories`.
  void added(const Node& file, int subdirectories);
  void removed(int subdirectories);
  void replaced(int subdirectories);

 private:
  PageCopies copies_for(PageIndex page) const;
  [[gnu::noinline]] void copy_page_of_record();
  // Under the table's lock.
  Outcome grow(size_t spare_pages);

  const WriteScope& scope_;
  Call& call_ = scope_.call;
  Node& directory_;
  const Name& name_;
  const Token token_;
  NameTable* names_ = nullptr;
  std::optional<FilePages> pages_;
  Entry entry_;
  std::atomic<InodeNumber>* hint_ = nullptr;
};

// ENOTEMPTY unless this new directory is empty. Otherwise it sets its link count to zero, so that
// no other thread can add a name, and the caller must go on to remove it.
Outcome close_if_empty(Call& call, Node& directory);

// Moves the change time of a file that gains, loses or changes a name. Only a new file's is this
// client's to store. Under the file's lock.
inline void touch_linked(const WriteScope& scope, Node& file) {
  Call& call = scope.call;
  file.is_new() ? scope.medium().put(call.client.inode_page(file).head.ctime_ns, call.now())
                : stamp(call, file);
}

// Comes before the removal of one of the file's names, for the same reason as touch_directory().
inline void stamp_if_kept(const WriteScope& scope, Node& file) {
  if (file.links <= 1 || file.is_directory()) return;
  const Guard lock(file.lock);
  touch_linked(scope, file);
}

// Follows the durable removal of one of the file's names.
void drop_link(const WriteScope& scope, Node& file);

// Frees a new file that has no name and is not open.
void destroy(const WriteScope& scope, Node& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(file.lock);

}  // namespace arckfs_internal::libfs
