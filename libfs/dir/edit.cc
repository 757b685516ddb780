#include "libfs/dir/edit.h"

#include "libfs/client/ahead.h"

namespace arckfs_internal::libfs {

Outcome check_edit(Call& call, const Node& directory) {
  if (directory.links == 0) return fail(ENOENT);
  return arckfs_may_change_names(call.caller.allowed(directory)) ? kDone : fail(EACCES);
}

Outcome check_removal(Call& call, const Node& directory, const Node& file) {
  TRY(check_edit(call, directory));
  return arckfs_sticky_allows(&call.caller.who(), directory.mode, directory.uid, file.uid)
             ? kDone
             : fail(EPERM);
}

Outcome claim_neighbours(Call& call, const Place& place) {
  constexpr uint32_t kClaimsOneAtATime = 2;
  Node& directory = *place.directory;
  const Token token = directory.token;
  NameTable* const names = table_of(directory);
  if (names == nullptr || is_for_new_file(token) ||
      call.client.leases.of(token).mode() != ARCKFS_WRITE ||
      (directory.misses < Node::kMissesOneAtATime && names->count_claim() < kClaimsOneAtATime)) {
    return kDone;
  }
  const Entry entry = names->find(place.name);
  return entry.record
             ? lease_ahead(call, token, verified_line(directory, entry), ARCKFS_AHEAD_CLAIMS, token)
             : kDone;
}

Outcome NameEdit::open(const Node* expected) {
  names_ = names_of(call_, directory_);
  // A recall must not hide from one thread that the others are copying pages, or that they are not.
  const Lease lease = call_.client.leases.of(token_);
  if (names_ == nullptr || directory_.token != token_ || !lease) return kRetry;
  pages_.emplace(scope_, directory_, token_, lease);
  entry_ = names_->find(name_);
  if (expected == nullptr) return entry_.record ? kRetry : check_edit(call_, directory_);
  if (!entry_.record || call_.client.nodes.get(entry_.record.word.inode()) != expected) {
    return kRetry;
  }
  return check_removal(call_, directory_, *expected);
}

PageCopies NameEdit::copies_for(PageIndex page) const {
  PageCopies copies(*pages_);
  copies.plan(page, page + 1);
  return copies;
}

// Another thread may have copied the page since open().
void NameEdit::copy_page_of_record() {
  const PageIndex page = page_index_of(entry_.position);
  if (PageCopies copies = copies_for(page); copies.count() != 0) {
    const Guard lock(names_->lock());
    names_->note_original(page);
    copies.make();
  }
  if (arckfs_name_line* const line = names_->line_at(entry_.position)) entry_.record.line = line;
}

Outcome NameEdit::grow(size_t spare_pages) {
  const PageIndex index = names_->pages();
  if (!names_->can_grow()) return fail(ENOSPC);
  const Run run = run_at(call_.pool, call_.client.inode_page(directory_), index);
  PageCopies copies = copies_for(index);
  TRY(scope_.need_pages(spare_pages + 1 + run.missing_height + copies.count()));
  copies.make();
  arckfs_entry& entry = *pages_->make_run(index).entries;
  const PageNumber page = scope_.pages().take_zeroed(scope_.medium());
  scope_.medium().fence();  // the page is zero before anything points to it
  // Durable at once, since another thread may commit a name in it before this one does.
  Change::commit_one(scope_.medium(), entry.pages, page);
  pages_->note_added(page);
  names_->add_page();
  return kDone;
}

// It asks for all its pages at once, since one that drew on the reserve could not go on to grow.
Outcome NameEdit::reserve(size_t spare_pages, arckfs_grant_purpose purpose) {
  const Guard lock(names_->lock());
  if (directory_.links == 0) return fail(ENOENT);
  std::optional<Position> position;
  while (!(position = names_->find_room(lines_for(name_.text.size())))) TRY(grow(spare_pages));
  if (pages_->copies_on_write()) [[unlikely]] {
    PageCopies copies = copies_for(page_index_of(*position));
    TRY(scope_.need_pages(spare_pages + copies.count(), purpose));
    if (copies.count() != 0) names_->note_original(page_index_of(*position));
    copies.make();
  } else {
    TRY(scope_.need_pages(spare_pages, purpose));
  }
  entry_ = {{names_->line_at(*position), {}}, *position};
  if (!entry_.record) return fail(EIO);
  hint_ = &names_->insert(call_, name_, *position);
  return kDone;
}

void NameEdit::added(const Node& file, int subdirectories) {
  hint_->store(file.inode, std::memory_order_relaxed);
  replaced(subdirectories);
}

void NameEdit::removed(int subdirectories) {
  replaced(subdirectories);
  give_lines_back();
}

void NameEdit::give_lines_back() {
  const Guard lock(names_->lock());
  names_->erase(name_, entry_.position);
}

void NameEdit::replaced(int subdirectories) {
  arckfs_inode_head& head = call_.client.inode_page(directory_).head;
  const int64_t now = call_.now();
  // The clock is coarse, so a busy directory mostly has this time already, and needs no lock.
  if (subdirectories == 0 && load_once(head.mtime_ns) == now && load_once(head.ctime_ns) == now)
    return;
  const Guard lock(directory_.lock);
  directory_.links = directory_.links + subdirectories;
  touch(scope_.medium(), head, file_time_ns());
}

Outcome close_if_empty(Call& call, Node& directory) {
  NameTable* names = names_of(call, directory);
  if (names == nullptr) return kRetry;
  const Guard table_lock(names->lock());
  const Guard lock(directory.lock);
  if (!names->empty()) return fail(ENOTEMPTY);
  directory.links = 0;
  return kDone;
}

void drop_link(const WriteScope& scope, Node& file) {
  Call& call = scope.call;
  const Guard lock(file.lock);
  call.client.changes.note_moved(file);
  if (file.links != 0) file.links = file.links - 1;
  if (file.is_new() && file.links != 0 && !file.is_directory()) return;
  stamp(call, file);
  if (!file.is_new()) {
    if (file.links == 0) call.note_unsettled_frees(scope.token, uint64_t{file.data_pages} + 1);
  } else if (file.opens == 0) {
    destroy(scope, file);
  } else {
    // It is open and in no directory, so from now on it is changed under the grant.
    file.token = for_new_file(token_of_grant(scope.pages().grant()));
  }
}

void destroy(const WriteScope& scope, Node& file) {
  // First, so that readers who get here by name discard what they read.
  scope.call.client.nodes.forget(scope.call, file);
  FilePages(scope, file).remove_from(0, true);
  if (uint64_t& is_linked = scope.call.client.inode_page(file).is_linked; is_linked != 0)
    Change::commit_one(scope.medium(), is_linked, 0);  // the page is reused as if it were zero
  scope.pages().give_back_inode(page_of(file.inode));
}

}  // namespace arckfs_internal::libfs
