#include "verifier/settle/acceptance.h"

#include "verifier/settle/directory_edit.h"

namespace arckfs_internal::verifier {

std::optional<bool> must_keep_shadow(const Pages& poisoned, const arckfs_entry& entry) {
  if (poisoned.empty()) return {};
  const bool home = poisoned.contains(home_of(entry.pages));
  if (home && ~entry.map != 0) return false;
  if (poisoned.contains(shadow_of(entry.pages))) return entry.map != 0;
  return home ? std::optional(true) : std::nullopt;
}

Acceptance::Acceptance(Ledger& ledger, PageSet& seen, uint32_t client,
                       const arckfs_credentials& who, const Pages& poisoned)
    : pool_(ledger.pool()),
      tables_(ledger.tables()),
      poisoned_(poisoned),
      source_{pool_, tables_, client, seen, &marked_},
      writer_{tables_.clients[client].serial, who, {}},
      verdict_(ledger) {}

void Acceptance::forget_pages() {
  for (const PageNumber page : std::exchange(marked_, {})) source_.seen.erase(page);
}

Rule Acceptance::check_set(std::span<const uint32_t> records, const arckfs_unfinished& unfinished) {
  for (const uint32_t lease : records) {
    const arckfs_inode_record& record = tables_.inodes[tables_.leases[lease].inode];
    if (tables_.leases[lease].terms == ARCKFS_PERMIT_TERMS)
      permits_[InodeNumber{tables_.leases[lease].inode}] = false;
    if (S_ISDIR(record.mode) && (record.mode & S_ISGID) != 0) {
      writer_.inherited_gids.push_back(record.gid);
    }
  }
  for (const uint32_t lease : records) {
    if (tables_.leases[lease].terms != ARCKFS_PERMIT_TERMS)
      ARCKFS_ALSO(check_leased(tables_.leases[lease]));
  }
  // In the order of their names, which is mostly that of their pages. The list grows meanwhile.
  for (size_t next = 0; next < newcomers_.size();)
    ARCKFS_ALSO(check_newcomer(newcomers_[next++], unfinished));
  ARCKFS_ALSO(check_link_changes(tables_, links_, permits_, culprit_));
  accept_links();
  return Rule::kNone;
}

Rule Acceptance::check_newcomer(Newcomer file, const arckfs_unfinished& unfinished) {
  const InodeNumber inode = file.word.inode();
  if (const auto known = linked_.find(inode); known != linked_.end()) {
    culprit_ = inode;
    if (++known->second.more_names >= ARCKFS_LINK_MAX) return Rule::kExtraName;
    return check_same_type(file.word, known->second.type);
  }
  const bool is_unfinished =
      std::ranges::count(std::span(unfinished.inodes, unfinished.count), inode) != 0;
  ARCKFS_ALSO(is_unfinished ? check_unfinished(file, unfinished) : check_new(file));
  if (file_.is_linked && !S_ISDIR(file_.type)) linked_[inode] = {file_.type, 0};
  return Rule::kNone;
}

// A file that has lost a name, or been linked, may have one in an unfinished directory. And a new
// file there may have its group from a directory that will not be in that one's set.
bool Acceptance::depends_on_unfinished() const {
  const auto is_foreign = [&](uint32_t gid) {
    return writer_.who.uid != 0 && gid != writer_.who.gid;
  };
  return has_unfinished_directory_ &&
         (!permits_.empty() || !linked_.empty() ||
          std::ranges::any_of(links_, [](const auto& file) { return file.second < 0; }) ||
          std::ranges::any_of(writer_.inherited_gids, is_foreign));
}

// A new file may have the group of a set-group-ID directory, but this one's directory is not known.
// So any group is let pass. That is harmless: the file can never get a name, and so never be run.
Rule Acceptance::check_orphan(const arckfs_opened& file) {
  const arckfs_inode_head head = pool_.inode_page(InodeNumber{file.inode}).head;
  if (head.generation != file.generation) return Rule::kForgedGeneration;
  writer_.inherited_gids.push_back(high_half(head.owner));
  ARCKFS_ALSO(check_new({CommitWord::make({}, InodeNumber{file.inode}, head.mode), kNoInode}));
  if (!file_.names_gained.empty()) return Rule::kDirectoryRemoved;
  verdict_.set_links(InodeNumber{file.inode}, 0);
  return Rule::kNone;
}

// Here too the directory is not known, and any group passes the check. But this file gets a name,
// so it loses its set-ID bits, and a group that its creator could not have given it.
Rule Acceptance::check_stray(CommitWord word) {
  const InodeNumber inode = word.inode();
  writer_.inherited_gids.push_back(high_half(pool_.at<arckfs_inode_head>(page_of(inode)).owner));
  ARCKFS_ALSO(check_new({word, kNoInode}));
  const arckfs_inode_record& record = tables_.inodes[inode];
  if (!arckfs_may_set_gid(&writer_.who, record.gid)) verdict_.store(record.gid, writer_.who.gid);
  verdict_.store(record.mode, record.mode & ~(S_ISUID | S_ISGID));
  return Rule::kNone;
}

Rule Acceptance::check_leased(const arckfs_lease_record& lease) {
  const InodeNumber inode{lease.inode};
  policy_ = arckfs_policy_in(lease.terms);
  source_.holder = arckfs_holder_in(lease.terms);
  // Another set's verdict may change the links and the change time of a file that is no directory.
  const arckfs_inode_record& stored = tables_.inodes[inode];
  arckfs_inode_record record = stored;
  const auto* before =
      pool_.find<arckfs_inode_page>(PageNumber{arckfs_checkpoint_of(&tables_, inode)});
  culprit_ = inode;
  if (before == nullptr) return Rule::kForeignPage;  // the tables themselves are damaged
  file_.reset(inode, record.mode);
  ARCKFS_ALSO(check_file(source_, before, file_));
  ARCKFS_ALSO(check_fixed_fields(before->head, file_.head));
  if (before->xattrs != file_.xattrs) ARCKFS_ALSO(check_xattr_change(writer_, record));
  for (const auto& [lost, position] : file_.names_lost) {
    if (const arckfs_inode_record* child = arckfs_inode(&tables_, lost.word.inode())) {
      ARCKFS_ALSO(check_removal(writer_, record, *child));
      --links_[lost.word.inode()];
    }
  }
  ARCKFS_ALSO(check_reserve(tables_, file_, policy_));
  ARCKFS_ALSO(follow_names(record));
  ARCKFS_ALSO(accept_new_modes());
  accept_pages(record);
  if (S_ISREG(record.mode)) note_truncated(before->head.size, record);
  verdict_.store(stored.data_pages, record.data_pages);
  verdict_.store(stored.metadata_pages, record.metadata_pages);
  if (S_ISDIR(record.mode)) verdict_.store(stored.links, record.links);
  return Rule::kNone;
}

Rule Acceptance::accept_new_modes() {
  for (const uint64_t entry : file_.new_modes) {
    ARCKFS_ALSO(check_new_mode(permits_, entry));
    const InodeNumber inode{low_half(entry)};
    if (arckfs_inode(&tables_, inode) == nullptr) continue;
    const uint32_t& mode = tables_.inodes[inode].mode;
    verdict_.store(mode, (mode & S_IFMT) | high_half(entry));
    links_.try_emplace(inode);  // so that its change time moves
  }
  if (!file_.new_modes.empty()) verdict_.store(pool_.inode_page(file_.inode).new_modes, {});
  return Rule::kNone;
}

arckfs_inode_record Acceptance::record_for(const arckfs_inode_head& head,
                                           InodeNumber parent) const {
  arckfs_inode_record record = new_record(head, parent);
  if (!S_ISDIR(record.mode) && (record.mode & S_IXGRP) != 0 &&
      !arckfs_may_set_gid(&writer_.who, record.gid)) {
    record.mode &= ~S_ISGID;
  }
  return record;
}

// A thread may be storing to the file meanwhile, so only what can never change is read.
Rule Acceptance::check_unfinished(Newcomer file, const arckfs_unfinished& unfinished) {
  const InodeNumber inode = file.word.inode();
  ARCKFS_ALSO(check_gained_page(source_, inode, page_of(inode), ARCKFS_INODE));
  arckfs_inode_head head = pool_.inode_page(inode).head;
  head.size = 0;
  ARCKFS_ALSO(check_new_fields(head, file.word.type()));
  ARCKFS_ALSO(check_creator(writer_, head));
  file_.reset(inode, file.word.type());
  ARCKFS_ALSO(check_reserve(tables_, file_, ARCKFS_SHADOW));
  if (!S_ISREG(head.mode) && !S_ISDIR(head.mode)) return Rule::kBadType;  // it cannot be empty
  has_unfinished_directory_ |= S_ISDIR(head.mode);
  file_.is_linked = load_once(pool_.inode_page(inode).is_linked) != 0;

  const arckfs_inode_record record = record_for(head, file.parent);
  pool_.copy(&tables_.inodes[inode], &record, sizeof record);
  pool_.write_back(&pool_.inode_page(inode).head, sizeof head);
  const PageNumber copy = verdict_.take_free_page();
  verdict_.store(pool_.at<arckfs_inode_head>(copy), head);
  verdict_.own(copy, ARCKFS_CHECKPOINT, inode);
  verdict_.own(page_of(inode), ARCKFS_INODE, inode, copy);
  verdict_.store(tables_.leases[unfinished.records[unfinished_]],
                 {inode, copy, static_cast<uint16_t>(*source_.client),
                  unfinished.slots[unfinished_], unfinished.slots[0], ARCKFS_SHADOW});
  ++unfinished_;
  return Rule::kNone;
}

Rule Acceptance::check_new(Newcomer file) {
  const InodeNumber inode = file.word.inode();
  culprit_ = inode;
  ARCKFS_ALSO(check_gained_page(source_, inode, page_of(inode), ARCKFS_INODE));
  file_.reset(inode, file.word.type());
  ARCKFS_ALSO(check_file(source_, nullptr, file_));
  ARCKFS_ALSO(check_creator(writer_, file_.head));

  arckfs_inode_record record = record_for(file_.head, file.parent);
  ARCKFS_ALSO(check_reserve(tables_, file_, policy_));
  ARCKFS_ALSO(follow_names(record));
  verdict_.own(page_of(inode), ARCKFS_INODE, inode);
  pool_.write_back(&pool_.inode_page(inode), kPageBytes);
  accept_pages(record);
  pool_.copy(&tables_.inodes[inode], &record, sizeof record);
  return Rule::kNone;
}

Rule Acceptance::follow_names(arckfs_inode_record& directory) {
  for (const auto& [gained, position] : file_.names_gained) {
    const InodeNumber child = gained.word.inode();
    if (arckfs_inode(&tables_, child) != nullptr) {
      ARCKFS_ALSO(check_target(tables_, file_.inode, gained.word));
      ++links_[child];
      continue;
    }
    ARCKFS_ALSO(check_new_inode(source_, child));
    newcomers_.push_back({gained.word, file_.inode});
    if (S_ISDIR(gained.word.type())) ++directory.links;
  }
  return Rule::kNone;
}

void Acceptance::accept_pages(arckfs_inode_record& record) {
  for (const Difference::Gained& gained : file_.gained) {
    verdict_.own(gained.page, gained.role, file_.inode);
    if (gained.role != ARCKFS_DATA) {
      // What was checked is what the cache holds. The medium might hold anything.
      pool_.write_back(&pool_.at(gained.page), kPageBytes);
    }
  }
  std::vector<PageNumber> new_homes;
  for (const Difference::Shadowed& shadowed : file_.shadowed) fold(shadowed, new_homes);
  // In the order of the tables, whose lines are then written back once each.
  std::ranges::sort(new_homes);
  std::ranges::sort(file_.lost);
  for (const PageNumber page : new_homes) verdict_.own(page, ARCKFS_DATA, file_.inode);
  for (const PageNumber page : file_.lost) lose(page);

  for (const Difference::Lines& page : file_.directory) {
    if (page.now != nullptr) note_dead_names(*page.now);
  }
  // A page that was granted may hold another file's data past this one's end.
  const PageIndex last = file_.head.size / kPageBytes;
  for (const Difference::Gained& gained : file_.gained) {
    if (gained.role == ARCKFS_DATA && gained.index >= last && gained.index < kMaxFilePages) {
      note_slack(gained.page, gained.index);
    }
  }

  verdict_.store(pool_.inode_page(file_.inode).tally, 0);
  if (file_.is_linked) verdict_.store(pool_.inode_page(file_.inode).is_linked, 0);
  record.data_pages += file_.data_pages;
  record.metadata_pages += file_.metadata_pages;
  for (const Difference::Changed& changed : file_.changed)
    verdict_.sum(changed.page, changed.before);
  if (S_ISDIR(record.mode)) note_names(record);
}

void Acceptance::note_names(const arckfs_inode_record& directory) {
  if (!arckfs_is_large(&directory) && pool_.inode_page(file_.inode).name_index == 0) return;
  if (file_.directory.empty() && NameIndex::of(pool_, file_.inode)) return;
  IndexUpdate& update = verdict_.update_index_of(file_.inode);
  for (const Entry& lost : file_.names_lost) update.erase(lost);
  for (const Entry& gained : file_.names_gained) update.insert(gained);
  for (const Difference::Lines& page : file_.directory) update.note_page(page.index);
}

// The lease's policy covers only the data pages that the file had when the lease began.
arckfs_data_policy Acceptance::policy_for(PageNumber page) const {
  const bool covered =
      policy_ != ARCKFS_SHADOW && arckfs_owns(&tables_, file_.inode, ARCKFS_DATA, page);
  return covered ? policy_ : ARCKFS_SHADOW;
}

void Acceptance::lose(PageNumber page) {
  const arckfs_data_policy policy = policy_for(page);
  if (policy == ARCKFS_SHADOW) return verdict_.free(page);
  verdict_.own(page, ARCKFS_RETIRED, file_.inode, policy == ARCKFS_IN_PLACE ? 1 : 0);
}

// A snapshot's home page must not change, and a mapping's must stay. Otherwise the copy with more
// of the current lines is kept, so that fewer are copied.
void Acceptance::fold(const Difference::Shadowed& shadowed, std::vector<PageNumber>& new_homes) {
  const DataPage page(pool_, shadowed.entry.pages, shadowed.entry.map);
  const bool whole = (shadowed.index + 1) * kPageBytes <= file_.head.size;
  const arckfs_data_policy policy = policy_for(home_of(shadowed.entry.pages));
  const bool mostly_shadow = whole && std::popcount(page.map) > ARCKFS_PAGE_LINES / 2;
  const bool swap =
      must_keep_shadow(poisoned_, shadowed.entry)
          .value_or(policy == ARCKFS_COPY_FIRST || (policy == ARCKFS_SHADOW && mostly_shadow));
  std::byte* const kept = swap ? page.shadow : page.home;
  folds_.emplace_back(page, kept);
  if (!whole) note_slack(pool_.page_at(kept), shadowed.index);
  if (swap) new_homes.push_back(pool_.page_at(kept));
  verdict_.store(*shadowed.where, {pool_.page_at(kept), 0});
  file_.lost.push_back(pool_.page_at(swap ? page.home : page.shadow));
}

void Acceptance::note_slack(PageNumber home, PageIndex index) {
  const uint64_t start = index * kPageBytes;
  const uint64_t used = std::min(kPageBytes, std::max(file_.head.size, start) - start);
  if (used != kPageBytes) slack_.emplace_back(&pool_.at(home) + used, kPageBytes - used);
}

// Whoever may read a directory maps whole pages of it, and must not find the names that it has
// lost.
void Acceptance::note_dead_names(DirectoryPage& page) {
  size_t left = 0;  // of the name that the line continues
  for (arckfs_name_line& line : page) {
    if (line.word != 0) left = CommitWord{line.word}.name_bytes();
    const size_t used = std::min(left, sizeof line.name);
    left -= used;
    if (is_all_zero(line.name + used, sizeof line.name - used)) continue;
    const std::span all = std::as_writable_bytes(std::span(&line, 1));
    slack_.push_back(used != 0 ? all.subspan(sizeof line.word + used) : all);
  }
}

// Whoever may read a file maps whole pages of it, and must not find what was cut off. A snapshot's
// pages cannot be zeroed: an honest writer has replaced the last one, but may have died with more
// to cut.
void Acceptance::note_truncated(uint64_t size_before, arckfs_inode_record& record) {
  const uint64_t size = file_.head.size;
  const auto note = [&](PageIndex index, const arckfs_entry& entry) {
    const PageNumber home = home_of(entry.pages);
    if (entry.pages == ARCKFS_LOST_PAGE && index * kPageBytes >= size) {
      verdict_.store(entry, {});
      --record.data_pages;
    }
    if (entry.pages != home || !arckfs_owns(&tables_, file_.inode, ARCKFS_DATA, home)) return true;
    const size_t used = index == size / kPageBytes ? size % kPageBytes : 0;
    if (is_all_zero(&pool_.at(home) + used, kPageBytes - used)) return true;
    if (policy_ != ARCKFS_COPY_FIRST) {
      note_slack(home, index);
    } else if (used == 0) {
      verdict_.store(entry, {});
      lose(home);
      --record.data_pages;
    }
    return true;
  };
  const uint64_t longest = std::min<uint64_t>(std::max(size, size_before), ARCKFS_MAX_FILE_BYTES);
  for_each_entry(pool_, pool_.inode_page(file_.inode), size / kPageBytes,
                 divide_up(longest, kPageBytes), note);
}

void Acceptance::commit() {
  forget_pages();
  // Which lines are current, which names live, and where a file ends may so far be known to the
  // cache alone.
  if (!folds_.empty() || !slack_.empty()) pool_.fence();
  for (const auto& [page, kept] : folds_) page.fold_into(pool_, kept);
  for (const std::span<std::byte> slack : slack_) pool_.zero(slack.data(), slack.size());
  verdict_.commit();
}

void Acceptance::accept_links() {
  for (const auto& [inode, change] : links_) {
    const arckfs_inode_record& record = tables_.inodes[inode];
    verdict_.store(record.ctime_ns, file_time_ns());
    if (S_ISDIR(record.mode)) continue;  // it has only been renamed
    verdict_.add_links(inode, change);
  }
  for (const auto& [inode, file] : linked_) {
    // Its record means nothing until the verdict.
    if (file.more_names != 0) pool_.store(tables_.inodes[inode].links, 1 + file.more_names);
  }
}

}  // namespace arckfs_internal::verifier
