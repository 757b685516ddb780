// Walks the files, cutting out whatever the checks would refuse, and then rewrites the tables from
// what is left. The old table of owners only settles disputes: a page is never given to one file
// while the table credibly says that it is another's, so a repair exposes no page.
//
// It works in place, in an order that lets a second repair finish what a power cut interrupted.
#include "admin/fsck/repair.h"

#include <absl/container/flat_hash_set.h>

#include "admin/badpages/bad_pages.h"
#include "controller/hosted/platform.h"
#include "corestate/device/storage.h"
#include "verifier/settle/acceptance.h"
#include "verifier/settle/lost_and_found.h"

namespace arckfs_internal::admin {
namespace {

bool is_valid_mode(uint64_t mode) {
  arckfs_inode_head head{};
  head.mode = mode;
  return verifier::check_new_fields(head, mode & S_IFMT) == Rule::kNone;
}

class Repair {
 public:
  Repair(Pool& pool, arckfs_tables& tables, const FsckOptions& options,
         const verifier::Pages& poisoned)
      : pool_(pool), tables_(tables), options_(options), poisoned_(poisoned), owners_(pool.end()) {}

  // Returns the files that no name leads to.
  std::vector<InodeNumber> run() {
    take_inode(pool_.root(), pool_.root());
    walk();
    std::vector<InodeNumber> lost;
    for (const bool directories : {true, false}) {
      for (PageNumber page = pool_.first(); page < pool_.end(); ++page) {
        while (is_lost(page) && S_ISDIR(tables_.inodes[page].mode) == directories) {
          lost.push_back(directories ? highest_lost(inode_in(page)) : inode_in(page));
          take_inode(lost.back(), kNoInode);
          walk();
        }
      }
    }
    for (PageNumber page = pool_.first(); page < pool_.end(); ++page) {
      if (!taken(page) && (is_bad_page(tables_, page) || poisoned_.contains(page))) {
        owners_[page] = owner_of_bad_page(page);
      }
    }
    rewrite_tables();
    return lost;
  }

  // As the visitor of a file's index: keeps each page that the file may take, and cuts out the
  // rest.
  IndexPage* enter(PageNumber& pointer, Subtree) {
    if (!take(pointer, inode_, ARCKFS_INDEX)) {
      mend(pointer, kNoPage);
      return nullptr;
    }
    ++record_.metadata_pages;
    return &pool_.at<IndexPage>(pointer);
  }

  void entries(std::span<arckfs_entry> entries, PageIndex index) {
    for (arckfs_entry& entry : entries) {
      const PageNumber home = home_of(entry.pages);
      if (S_ISDIR(record_.mode)) {
        if (take(home, inode_, ARCKFS_DIRECTORY)) directory_pages_.push_back(home);
        if (index == slots_.size()) {
          slots_.push_back(&entry);
        } else if (entry.pages != 0 || entry.map != 0) {
          stranded_.push_back(&entry);
        }
      } else if (index < verifier::most_data_pages(record_.mode) &&
                 (entry.pages == ARCKFS_LOST_PAGE || take(home, inode_, ARCKFS_DATA))) {
        fold(entry);
        ++record_.data_pages;
        end_of_data_ = (index + 1) * kPageBytes;
      } else {
        mend(entry, {});
      }
      ++index;
    }
  }

 private:
  // Stores only what differs, since most of a damaged pool is sound.
  template <typename T>
  void mend(T& field, const std::type_identity_t<T>& value) {
    if (std::memcmp(&field, &value, sizeof value) != 0) pool_.copy(&field, &value, sizeof value);
  }

  bool taken(PageNumber page) const { return owners_[page].role != ARCKFS_FREE; }
  bool has_record(PageNumber page) const {
    return arckfs_inode(&tables_, page) != nullptr && is_valid_mode(tables_.inodes[page].mode);
  }
  // A record that matches its page is kept though the table of owners has lost the inode. It then
  // decides the type, in the page and in each name, so a cut repair may leave those disagreeing.
  bool record_matches_page(InodeNumber inode) const {
    const arckfs_inode_record& record = tables_.inodes[inode];
    const arckfs_owner& old = tables_.owners[inode];
    // A client wrote this page, and the record is of the file that had it before.
    if (old.role == ARCKFS_GRANTED && old.owner != inode) return false;
    const uint64_t generation =
        inode == pool_.root() ? 0 : pool_.at<arckfs_inode_head>(page_of(inode)).generation;
    return record.generation == generation && is_valid_mode(record.mode);
  }
  // Whether the page is a live inode that no name has led to so far.
  bool is_lost(PageNumber page) const {
    if (!pool_.usable(page) || taken(page) || arckfs_inode(&tables_, page) == nullptr) return false;
    return has_record(page) && tables_.inodes[page].links != 0 && !is_destroyed(inode_in(page));
  }
  // Whether poison took the inode page. Nothing then says how long the file was, or where its pages
  // go.
  bool is_destroyed(InodeNumber inode) const {
    return poisoned_.contains(page_of(inode)) && is_still_filled(pool_, page_of(inode));
  }
  // Whether the page is unclaimed, and the old table does not credibly give it to another file.
  bool may_take(PageNumber page, InodeNumber inode) const {
    if (!pool_.usable(page) || taken(page) || is_bad_page(tables_, page)) return false;
    const arckfs_owner& old = tables_.owners[page];
    if (old.owner == inode) return true;
    if (old.role == ARCKFS_INODE)
      return page == page_of(inode);  // if so, the entry contradicts itself
    return old.role < ARCKFS_CHECKPOINT || old.role == ARCKFS_RETIRED || old.role == ARCKFS_BAD ||
           (old.role > ARCKFS_INODE && arckfs_inode(&tables_, old.owner) == nullptr);
  }
  bool take(PageNumber page, InodeNumber inode, arckfs_role role) {
    if (!may_take(page, inode)) return false;
    owners_[page] = {inode, 0, static_cast<uint8_t>(role), {}, 0};
    if (options_.progress && ++pages_taken_ % 4096 == 0) {
      options_.progress("repairing files", std::min(1.0, static_cast<double>(pages_taken_) /
                                                             tables_.set_bits[ARCKFS_MAP_USED]));
    }
    return true;
  }

  // The topmost lost ancestor of a lost directory, so that one name in lost+found saves its whole
  // tree.
  InodeNumber highest_lost(InodeNumber directory) const {
    absl::flat_hash_set<InodeNumber> passed;
    for (;;) {
      const InodeNumber parent{tables_.inodes[directory].parent};
      if (!is_lost(page_of(parent)) || !S_ISDIR(tables_.inodes[parent].mode) ||
          !passed.insert(directory).second) {
        return directory;
      }
      directory = parent;
    }
  }

  // Whether a record that names `inode` as of this type can be believed.
  bool is_inode(InodeNumber inode, mode_t type) const {
    if (!may_take(page_of(inode), inode) || is_destroyed(inode)) return false;
    if (has_record(page_of(inode))) return true;
    const arckfs_inode_head& head = pool_.at<arckfs_inode_head>(page_of(inode));
    return head.generation != 0 &&
           (record_matches_page(inode) || verifier::check_new_fields(head, type) == Rule::kNone);
  }

  // Stores to one line arrive in order, so a cut never leaves a valid mode beside a stale owner.
  void remake_record(arckfs_inode_record& record, const arckfs_inode_head& head,
                     InodeNumber parent) {
    pool_.fence();  // a name that was refused for want of this record is gone before it is there
    pool_.store(record.mode, 0);
    pool_.store(record.generation, head.generation);
    pool_.store(record.ctime_ns, 0);
    pool_.store(record.uid, low_half(head.owner));
    pool_.store(record.gid, high_half(head.owner));
    pool_.store(record.parent, parent);
    // The page holds the mode that the file was made with, which may since have been narrowed.
    pool_.store(record.mode, head.mode & (S_IFMT | S_IRWXU));
  }

  // Mends a file's record and the head of its inode page, and queues the file for walk().
  void take_inode(InodeNumber inode, InodeNumber parent) {
    arckfs_inode_page& page = pool_.inode_page(inode);
    arckfs_inode_record& old = tables_.inodes[inode];
    const bool is_root = inode == pool_.root();
    if (!has_record(page_of(inode)) && !record_matches_page(inode))
      remake_record(old, page.head, parent);
    arckfs_inode_record record{
        old.generation, old.ctime_ns, old.mode, 0, old.uid, old.gid, 0, 0, 0, 0, {}};
    if (is_root) record.generation = 0;
    if (is_root && !S_ISDIR(record.mode)) record.mode = S_IFDIR | S_IRWXU;
    const mode_t type = record.mode & S_IFMT;
    record.links = S_ISDIR(type) ? 2 : 1;
    record.parent = S_ISDIR(type) ? parent : kNoInode;
    record.metadata_pages = 1;
    mend(tables_.inodes[inode], record);
    owners_[inode] = {inode, 0, ARCKFS_INODE, {}, 0};

    arckfs_inode_head head = page.head;
    head.generation = record.generation;
    if (!S_ISCHR(type) && !S_ISBLK(type)) head.device = 0;
    if (verifier::check_new_fields(head, type) != Rule::kNone) head.mode = record.mode;
    mend(page.head, head);
    mend(page.tally, 0);
    mend(page.name_index, 0);
    mend(page.is_linked, 0);
    mend(page.new_modes, {});
    mend(page.spare, {});
    pending_.push_back(inode);
  }

  // Mends each queued file. The names in a directory queue more.
  void walk() {
    while (!pending_.empty()) {
      inode_ = pending_.back();
      pending_.pop_back();
      record_ = tables_.inodes[inode_];
      slots_.clear();
      stranded_.clear();
      directory_pages_.clear();
      end_of_data_ = 0;

      arckfs_inode_page& page = pool_.inode_page(inode_);
      walk_index(pool_, page, *this);
      mend_xattrs(page.xattrs);
      if (verifier::check_fields(page, record_.mode) != Rule::kNone) {
        mend(page.head.size, S_ISREG(record_.mode) ? end_of_data_ : S_ISLNK(record_.mode) ? 1 : 0);
      }
      if (S_ISDIR(record_.mode)) mend_directory();
      mend(tables_.inodes[inode_], record_);
    }
  }

  void mend_xattrs(uint64_t& page) {
    if (!may_have_xattrs(record_.mode) ||
        (page != ARCKFS_LOST_PAGE &&
         (!pool_.usable(page) || !take(PageNumber(page), inode_, ARCKFS_DATA)))) {
      return mend(page, 0);
    }
    ++record_.data_pages;
  }

  // Unsettled work has shadows, if the tables were too damaged to settle it.
  void fold(arckfs_entry& entry) {
    PageNumber kept = home_of(entry.pages);
    if (const PageNumber shadow = shadow_of(entry.pages); may_take(shadow, inode_)) {
      if (verifier::must_keep_shadow(poisoned_, entry).value_or(false)) {
        std::swap(owners_[std::exchange(kept, shadow)], owners_[shadow]);
      }
      DataPage(pool_, entry).fold_into(pool_, &pool_.at(kept));
      pool_.fence();
    }
    mend(entry, {kept, 0});
  }

  // Moves a directory's pages down, so that no hole hides the names after it.
  void close_holes() {
    for (; directory_pages_.size() > slots_.size(); directory_pages_.pop_back()) {
      owners_[directory_pages_.back()] = {};
    }
    record_.metadata_pages += directory_pages_.size();
    for (size_t i = 0; i < slots_.size(); ++i) {
      const PageNumber page = i < directory_pages_.size() ? directory_pages_[i] : kNoPage;
      const bool moves = page != 0 && page != home_of(slots_[i]->pages);
      mend(*slots_[i], {page, 0});
      if (moves) pool_.fence();  // it is in its new entry before it leaves the old
    }
    for (arckfs_entry* entry : stranded_) mend(*entry, {});
  }

  void mend_directory() {
    close_holes();
    absl::flat_hash_set<std::string> names;
    for (const PageNumber number : directory_pages_) {
      DirectoryPage& page = pool_.at<DirectoryPage>(number);
      for (size_t line = 0, covered = 0; line < page.size(); ++line) {
        const Record record = record_at(page[line]);
        if (record.word.bits == 0) continue;
        const CommitWord word = line >= covered ? follow(record, names) : CommitWord{};
        mend(page[line].word, word.bits);
        if (word.bits != 0) covered = line + word.lines();
      }
    }
  }

  // The word that the record should have, which is zero if it must go.
  CommitWord follow(Record record, absl::flat_hash_set<std::string>& names) {
    if (!record.fits()) return {};
    NameBuffer buffer;
    const Name name(record.name(buffer));
    const InodeNumber child = record.word.inode();
    if (!is_valid_name(name.text) || !record.word.may_name(name) || !pool_.usable(child) ||
        names.contains(std::string(name.text))) {
      return {};
    }
    arckfs_inode_record& file = tables_.inodes[child];
    if (owners_[child].role == ARCKFS_INODE) {
      if (S_ISDIR(file.mode) || file.links == ARCKFS_LINK_MAX) return {};
      mend(file.links, file.links + 1);
    } else if (is_inode(child, record.word.type())) {
      take_inode(child, inode_);
      if (S_ISDIR(file.mode)) ++record_.links;
    } else {
      return {};
    }
    names.emplace(name.text);
    return CommitWord::make(name, child, file.mode);
  }

  void mend_owner(PageNumber page) {
    mend(tables_.owners[page].owner, owners_[page].owner);  // before the role gives it weight
    mend(tables_.owners[page], owners_[page]);
  }

  void rewrite_tables() {
    pool_.fence();  // nothing points to a page by the time that it has no owner
    // An inode's entry makes the old entries that name it credible, so those go first.
    for (PageNumber page = pool_.first(); page < pool_.end(); ++page) {
      if (owners_[page].role == ARCKFS_INDEX || owners_[page].role == ARCKFS_DIRECTORY) {
        owners_[page].checksum = page_checksum(&pool_.at(page));
      }
      if (owners_[page].role != ARCKFS_INODE) mend_owner(page);
    }
    pool_.fence();
    for (uint32_t first = pool_.first(); first < pool_.end(); first += 64) {
      uint64_t used = 0;
      for (PageNumber page{first}; page < first + 64; ++page) {
        mend_owner(page);
        if (!taken(page)) mend(pool_.at<std::array<uint64_t, kPageBytes / 8>>(page), {});
        used |= uint64_t{taken(page)} << page % 64;
      }
      for (int map = 0; map < ARCKFS_BITMAPS; ++map) {
        mend(tables_.bitmaps[map][first / 64], map == ARCKFS_MAP_USED ? used : 0);
      }
      if (options_.progress && first % 4096 == 0) {
        options_.progress("rewriting tables", static_cast<double>(first) / uint32_t{pool_.end()});
      }
    }
    pool_.fence();
  }

  Pool& pool_;
  arckfs_tables& tables_;
  const FsckOptions& options_;
  const verifier::Pages& poisoned_;
  std::vector<arckfs_owner> owners_;  // the new table
  uint64_t pages_taken_ = 0;
  std::vector<InodeNumber> pending_;

  // Of the file being walked.
  InodeNumber inode_ = kNoInode;
  arckfs_inode_record record_{};
  uint64_t end_of_data_ = 0;
  std::vector<arckfs_entry*> slots_;  // a directory's entries, up to the first missing index page
  std::vector<arckfs_entry*> stranded_;  // those in use beyond that
  std::vector<PageNumber> directory_pages_;
};

// Empties the tables of clients and leases. Recovery has finished with those if it could. What it
// could not settle is taken as it stands.
void forget_clients(Pool& pool, const arckfs_geometry& geometry) {
  arckfs_state& state = pool.at<arckfs_state>(PageNumber{geometry.state});
  pool.store(state.pending_salvage, 0);
  pool.store(state.backlog_done, 0);
  pool.store(state.backlog, 0);
  pool.zero(&pool.at(PageNumber{geometry.leases}),
            (geometry.backlog - geometry.leases) * kPageBytes);
}

// Replaces the secret and the last serial number, which poison took. With those as zeros, a client
// could forge a handle, or pass for an old file's creator.
void renew_state(Pool& pool, const arckfs_tables& tables) {
  uint64_t last_serial = 0;
  for (PageNumber page = pool.first(); page < pool.end(); ++page) {
    if (const arckfs_inode_record* record = arckfs_inode(&tables, page)) {
      last_serial = std::max<uint64_t>(last_serial, high_half(record->generation));
    }
  }
  pool.store(tables.state->last_serial, last_serial);
  for (uint64_t& half : tables.state->secret) pool.store(half, arckfs_random());
}

}  // namespace

Result<uint64_t> repair(std::byte* base, const arckfs_superblock& superblock, Persistence mode,
                        const FsckOptions& options, const verifier::Pages& poisoned) {
  Pool pool(base, superblock.geometry, mode);
  uint64_t& journal = pool.at<arckfs_state>(PageNumber{superblock.geometry.state}).journal;
  pool.store(journal, ARCKFS_JOURNAL_REPAIRING);
  pool.fence();
  for (arckfs_superblock& copy : *reinterpret_cast<Superblocks*>(base)) {
    if (!is_intact(copy)) pool.copy(&copy, &superblock, sizeof copy);
  }
  forget_clients(pool, superblock.geometry);
  arckfs_tables tables{};
  const auto open_tables = [&] {
    return arckfs_tables_open(&tables, controller::as_medium(pool), base, &superblock.geometry);
  };
  ARCKFS_CHECK(open_tables() == -EUCLEAN);  // it finds the tables, and refuses the journal
  std::vector<InodeNumber> lost = Repair(pool, tables, options, poisoned).run();
  if (poisoned.contains(PageNumber{superblock.geometry.state})) renew_state(pool, tables);
  pool.store(journal, 0);
  ARCKFS_CHECK(open_tables() == 0);  // which makes that durable

  // A lost file may have been behind a directory that hid it, so it goes to its owner alone.
  std::ranges::sort(lost, {}, [&](InodeNumber inode) { return tables.inodes[inode].uid; });
  verifier::SoleLedger ledger(pool, tables);
  verifier::LostAndFound lost_and_found(ledger);
  for (const InodeNumber inode : lost) {
    if (!lost_and_found.prepare(tables.inodes[inode].uid, tables.inodes[inode].gid)) {
      return Failure{ENOSPC, "cannot repair: there is no room to name the lost files"};
    }
    verifier::Verdict verdict(ledger);
    lost_and_found.add(verdict, inode);
    verdict.commit();
  }
  for (PageNumber page = pool.first(); page < pool.end(); ++page) {
    const arckfs_inode_record* const file = arckfs_inode(&tables, page);
    if (file != nullptr && S_ISDIR(file->mode))
      verifier::IndexUpdate(ledger, inode_in(page)).carry_out();
  }
  if (pool.failed()) return write_failure(pool.error());
  return lost.size();
}

}  // namespace arckfs_internal::admin
