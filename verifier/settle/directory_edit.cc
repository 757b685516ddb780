#include "verifier/settle/directory_edit.h"

namespace arckfs_internal {

void make_directory(Pool& pool, arckfs_tables& tables, Verdict& verdict, InodeNumber inode,
                    const arckfs_ownership& ownership, InodeNumber parent) {
  const int64_t now = file_time_ns();
  arckfs_inode_record record{};
  // No client has the serial number zero. The root's handle needs no proof, and has no generation.
  record.generation = inode == pool.root() ? 0 : low_half(arckfs_random());
  record.ctime_ns = now;
  record.mode = ownership.mode;
  record.links = 2;
  record.uid = ownership.uid;
  record.gid = ownership.gid;
  record.metadata_pages = 1;
  record.parent = parent;
  pool.copy(&tables.inodes[inode], &record, sizeof record);
  verdict.own(inode, ARCKFS_INODE, inode);
  verdict.store(
      pool.at<arckfs_inode_head>(inode),
      {0, now, now, now, record.generation, join_halves(record.uid, record.gid), record.mode, 0});
}

int DirectoryEdit::open(const arckfs_credentials& who) {
  if (arckfs_inode(&tables_, inode()) == nullptr || !S_ISDIR(record().mode) ||
      !is_valid_name(name_.text)) {
    return -EINVAL;
  }
  if (record().links == 0) return -ENOENT;
  const arckfs_ownership directory = ownership_of(record());
  if (!arckfs_may_change_names(arckfs_allowed_by(&who, &directory))) return -EACCES;

  found_ = DirectoryView(pool_, inode()).find(name_);
  if (found_.word.inode() != place_.inode) return -EAGAIN;
  if (!found_) return 0;
  const arckfs_inode_record* child = arckfs_inode(&tables_, place_.inode);
  if (child == nullptr ||
      !arckfs_owns(&tables_, inode(), ARCKFS_DIRECTORY, pool_.page_of(found_.line))) {
    return -EIO;
  }
  return arckfs_sticky_allows(&who, directory.mode, directory.uid, child->uid) ? 0 : -EPERM;
}

int DirectoryEdit::set(InodeNumber child, bool may_grow) {
  arckfs_name_line* line = found_.line;
  if (line == nullptr) {
    PageIndex pages = 0;
    line = find_room(pages);
    if (line == nullptr && !may_grow) return -ENOSPC;
    if (line == nullptr) line = grow(pages);
    if (line == nullptr) return -EIO;
    spread_name(line, name_.text, [&](char* to, std::string_view part) {
      verdict_.store_bytes(to, part.data(), part.size());
    });
  }
  verdict_.store(line->word, CommitWord::make(name_, child, tables_.inodes[child].mode).bits);
  touch();
  return 0;
}

void DirectoryEdit::erase() {
  for (size_t i = 0; i < found_.word.lines(); ++i) verdict_.store(found_.line[i], {});
  touch();
}

arckfs_name_line* DirectoryEdit::find_room(PageIndex& pages) const {
  const DirectoryView view(pool_, inode());
  for (; DirectoryPage* page = view.page(pages); ++pages) {
    const size_t line = find_lines(free_lines(*page), lines_for(name_.text.size()));
    if (line < page->size() &&
        arckfs_owns(&tables_, inode(), ARCKFS_DIRECTORY, pool_.page_of(page))) {
      return &(*page)[line];
    }
  }
  return nullptr;
}

// The page goes at the end, so it is the first in any index page that it needs.
arckfs_name_line* DirectoryEdit::grow(PageIndex index) {
  const Run run = run_at(pool_, pool_.at<arckfs_inode_page>(inode()), index);
  const auto* pointer =
      run.entries != nullptr ? reinterpret_cast<const uint32_t*>(&run.entries->pages) : run.missing;
  if (*pointer != 0 || tables_.owners[pool_.page_of(pointer)].owner != inode()) return nullptr;
  verdict_.count_metadata(record(), run.missing_height + 1);
  for (int height = run.missing_height;; --height) {
    const PageNumber page = verdict_.take_free_page();
    verdict_.own(page, height == 0 ? ARCKFS_DIRECTORY : ARCKFS_INDEX, inode());
    verdict_.store(*pointer, page);
    if (height == 0) return &pool_.at<arckfs_name_line>(page);
    pointer = &pool_.at<uint32_t>(page);
  }
}

void DirectoryEdit::touch() {
  const arckfs_inode_head& head = pool_.at<arckfs_inode_page>(inode()).head;
  const int64_t now = file_time_ns();
  verdict_.store(head.mtime_ns, now);
  verdict_.store(head.ctime_ns, now);
}

}  // namespace arckfs_internal
