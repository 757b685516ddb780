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

  found_ = find_settled(pool_, inode(), name_);
  if (found_.record.word.inode() != place_.inode) return -EAGAIN;
  if (!found_.record) return 0;
  const arckfs_inode_record* child = arckfs_inode(&tables_, place_.inode);
  if (child == nullptr ||
      !arckfs_owns(&tables_, inode(), ARCKFS_DIRECTORY, pool_.page_at(found_.record.line))) {
    return -EIO;
  }
  return arckfs_sticky_allows(&who, directory.mode, directory.uid, child->uid) ? 0 : -EPERM;
}

int DirectoryEdit::set(InodeNumber child, uint32_t leaving) {
  arckfs_name_line* line = found_.record.line;
  if (line == nullptr) {
    const Entry room = find_room();
    line = room.record.line;
    if (line == nullptr && !verdict_.ledger().reserve(kMostPagesToGrow, leaving)) return -ENOSPC;
    if (line == nullptr) line = grow(page_index_of(room.position));
    if (line == nullptr) return -EIO;
    spread_name(line, name_.text, [&](char* to, std::string_view part) {
      verdict_.store_bytes(to, part.data(), part.size());
    });
    if (IndexUpdate* update = index_update(room.position))
      update->insert(name_.text, room.position);
  }
  verdict_.store(line->word, CommitWord::make(name_, child, tables_.inodes[child].mode).bits);
  verdict_.touch(page().head);
  return 0;
}

void DirectoryEdit::erase() {
  for (size_t i = 0; i < found_.record.word.lines(); ++i) verdict_.store(found_.record.line[i], {});
  if (IndexUpdate* update = index_update(found_.position)) update->erase(found_);
  verdict_.touch(page().head);
}

IndexUpdate* DirectoryEdit::index_update(Position changed) {
  if (record().metadata_pages + kMostPagesToGrow <= ARCKFS_SMALL_METADATA_PAGES) return nullptr;
  IndexUpdate& update = verdict_.update_index_of(inode());
  update.note_page(page_index_of(changed));
  return &update;
}

Entry DirectoryEdit::find_room() const {
  const DirectoryView view(pool_, inode());
  const std::optional<NameIndex> names = NameIndex::of(pool_, inode());
  const size_t needed = lines_for(name_.text.size());
  const PageIndex pages = view.page_count();
  for (PageIndex end = pages; end != 0;) {
    const std::optional<PageIndex> index = names ? names->find_room(needed, end) : end - 1;
    if (!index) break;
    DirectoryPage* const lines = view.page(end = *index);
    const size_t line =
        lines != nullptr ? find_lines(free_lines(*lines), needed) : size_t{ARCKFS_PAGE_LINES};
    if (line < ARCKFS_PAGE_LINES &&
        arckfs_owns(&tables_, inode(), ARCKFS_DIRECTORY, pool_.page_at(lines))) {
      return {{&(*lines)[line], {}}, position_of(*index, line)};
    }
  }
  return {{}, position_of(pages, 0)};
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
