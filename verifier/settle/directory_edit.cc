#include "verifier/settle/directory_edit.h"

namespace arckfs_internal::verifier {

constexpr uint32_t kMostPagesToGrow = 4;  // one of names, and one at each level of the index

arckfs_inode_record new_record(const arckfs_inode_head& head, InodeNumber parent) {
  arckfs_inode_record record{};
  record.generation = head.generation;
  record.ctime_ns = head.ctime_ns;
  record.mode = head.mode;
  record.links = S_ISDIR(head.mode) ? 2 : 1;
  record.uid = low_half(head.owner);
  record.gid = high_half(head.owner);
  record.metadata_pages = 1;
  record.parent = S_ISDIR(head.mode) ? parent : kNoInode;
  return record;
}

void make_directory(Verdict& verdict, InodeNumber inode, const arckfs_ownership& ownership,
                    InodeNumber parent) {
  Pool& pool = verdict.ledger().pool();
  const int64_t now = file_time_ns();
  // No client has the serial number zero. The root's handle needs no proof, and has no generation.
  const uint64_t generation = inode == pool.root() ? 0 : low_half(arckfs_random());
  const uint64_t owner = join_halves(ownership.uid, ownership.gid);
  const arckfs_inode_head head{0, now, now, now, generation, owner, ownership.mode, 0};
  const arckfs_inode_record record = new_record(head, parent);
  pool.copy(&verdict.ledger().tables().inodes[inode], &record, sizeof record);
  verdict.own(page_of(inode), ARCKFS_INODE, inode);
  verdict.store(pool.at<arckfs_inode_head>(page_of(inode)), head);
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
      !arckfs_owns(&tables_, inode(), ARCKFS_DIRECTORY, pool_.page_at(found_.line))) {
    return -EIO;
  }
  return arckfs_sticky_allows(&who, directory.mode, directory.uid, child->uid) ? 0 : -EPERM;
}

int DirectoryEdit::set(InodeNumber child, uint32_t leaving) {
  arckfs_name_line* line = found_.line;
  if (line == nullptr) {
    PageIndex pages = 0;
    line = find_room(pages);
    if (line == nullptr && !verdict_.ledger().reserve(kMostPagesToGrow, leaving)) return -ENOSPC;
    if (line == nullptr) line = grow(pages);
    if (line == nullptr) return -EIO;
    spread_name(line, name_.text, [&](char* to, std::string_view part) {
      verdict_.store_bytes(to, part.data(), part.size());
    });
  }
  verdict_.store(line->word, CommitWord::make(name_, child, tables_.inodes[child].mode).bits);
  verdict_.touch(page().head);
  return 0;
}

void DirectoryEdit::erase() {
  for (size_t i = 0; i < found_.word.lines(); ++i) verdict_.store(found_.line[i], {});
  verdict_.touch(page().head);
}

arckfs_name_line* DirectoryEdit::find_room(PageIndex& pages) const {
  const DirectoryView view(pool_, inode());
  for (; DirectoryPage* lines = view.page(pages); ++pages) {
    const size_t line = find_lines(free_lines(*lines), lines_for(name_.text.size()));
    if (line < lines->size() &&
        arckfs_owns(&tables_, inode(), ARCKFS_DIRECTORY, pool_.page_at(lines))) {
      return &(*lines)[line];
    }
  }
  return nullptr;
}

arckfs_name_line* DirectoryEdit::grow(PageIndex index) {
  const Run run = run_at(pool_, page(), index);
  const auto* pointer = run.entries != nullptr
                            ? reinterpret_cast<const PageNumber*>(&run.entries->pages)
                            : run.missing;
  if (*pointer != 0 || tables_.owners[pool_.page_at(pointer)].owner != inode()) return nullptr;
  verdict_.count_metadata(record(), run.missing_height + 1);
  const auto add_index_page = [&](const PageNumber& to) {
    return verdict_.add_page(inode(), ARCKFS_INDEX, to);
  };
  const arckfs_entry& entry = *extend_index(pool_, run, add_index_page).entries;
  return &pool_.at<arckfs_name_line>(verdict_.add_page(inode(), ARCKFS_DIRECTORY, entry.pages));
}

}  // namespace arckfs_internal::verifier
