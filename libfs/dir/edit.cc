#include "libfs/dir/edit.h"

#include "libfs/file/index_edit.h"

namespace arckfs_internal {

int check_edit(Call& call, const Node& directory) {
  if (directory.links == 0) return -ENOENT;
  return arckfs_may_change_names(call.allowed(directory)) ? 0 : -EACCES;
}

int check_removal(Call& call, const Node& directory, const Node& file) {
  if (const int error = check_edit(call, directory)) return error;
  return arckfs_sticky_allows(&call.who(), directory.mode, directory.uid, file.uid) ? 0 : -EPERM;
}

int NameEdit::open(const Node* expected) {
  names_ = names_of(call_, directory_);
  if (names_ == nullptr || directory_.token != token_) return kRetry;
  entry_ = names_->find(name_);
  if (expected == nullptr) return entry_.record ? kRetry : check_edit(call_, directory_);
  if (!entry_.record || call_.client.nodes.get(entry_.record.word.inode()) != expected) {
    return kRetry;
  }
  return check_removal(call_, directory_, *expected);
}

int NameEdit::reserve(size_t spare_pages) {
  if (!call_.has_pages(spare_pages, ARCKFS_TO_GROW)) return kRetry;
  const std::lock_guard lock(names_->lock());
  if (directory_.links == 0) return -ENOENT;
  const size_t lines = lines_for(name_.text.size());
  std::optional<Position> position = names_->reserve(lines);
  while (!position) {
    const PageIndex index = names_->pages();
    if (!names_->can_grow()) return -ENOSPC;
    const Run run = run_at(call_.pool, call_.client.inode_page(directory_), index);
    if (!call_.has_pages(spare_pages + 1 + run.missing_height, ARCKFS_TO_GROW)) return kRetry;
    arckfs_entry& entry = *make_run(call_, directory_, token_, index).entries;
    const PageNumber page = call_.worker.pages.take_zeroed();
    call_.pool.fence();  // the page is zero before anything points to it
    call_.pool.store(entry.pages, page);
    call_.pool.fence();  // another thread may now commit a name to it
    names_->add_page();
    position = names_->reserve(lines);
  }
  entry_ = {{names_->line_at(*position), {}}, *position};
  if (!entry_.record) return -EIO;
  hint_ = &names_->insert(call_, name_.hash, *position);
  return 0;
}

void NameEdit::added(const Node& file, int subdirectories) {
  hint_->store(file.inode, std::memory_order_relaxed);
  replaced(subdirectories);
}

void NameEdit::removed(int subdirectories) {
  replaced(subdirectories);
  const std::lock_guard lock(names_->lock());
  names_->erase(name_, entry_.position);
}

// The clock is coarse, so a busy directory mostly has the time already.
void NameEdit::replaced(int subdirectories) {
  arckfs_inode_head& head = call_.client.inode_page(directory_).head;
  const int64_t now = call_.now();
  if (subdirectories == 0 && load_once(head.mtime_ns) == now && load_once(head.ctime_ns) == now)
    return;
  const std::lock_guard lock(directory_.lock);
  directory_.links = directory_.links + subdirectories;
  touch(call_.pool, head, file_time_ns());
}

int close_if_empty(Call& call, Node& directory) {
  NameTable* names = names_of(call, directory);
  if (names == nullptr) return kRetry;
  const std::lock_guard table_lock(names->lock());
  const std::lock_guard lock(directory.lock);
  if (!names->empty()) return -ENOTEMPTY;
  directory.links = 0;
  return 0;
}

void drop_link(Call& call, Node& file, uint64_t writer) {
  const std::lock_guard lock(file.lock);
  call.client.note_moved(file);
  if (file.links != 0) file.links = file.links - 1;
  stamp(call, file);
  if (!file.is_new()) {
    if (file.links == 0) call.await_commit(writer, uint64_t{file.data_pages} + 1);
  } else if (file.opens == 0) {
    destroy(call, file);
  } else {
    file.token = arckfs_lease_word(call.worker.pages.serial(), ARCKFS_GRANT_SLOT, kNewFile);
  }
}

void destroy(Call& call, Node& file) {
  call.uncache(file);  // first, so that readers who get here by name discard what they read
  cut_index(call, file, kNewFile, 0, true);
  call.worker.pages.give_back_inode(file.inode);
}

}  // namespace arckfs_internal
