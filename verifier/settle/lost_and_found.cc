#include "verifier/settle/lost_and_found.h"

#include <string>

#include "corestate/base/result.h"
#include "verifier/settle/directory_edit.h"

namespace arckfs_internal::verifier {
namespace {

constexpr std::string_view kName = "lost+found";
// On a pool that has no room for name indexes, adding a name reads the whole directory.
constexpr uint32_t kMostNames = 2000;
constexpr arckfs_credentials kRoot{};

}  // namespace

bool LostAndFound::prepare(uint32_t uid, uint32_t gid) {
  if (!has_room()) return false;
  if (directory_ != 0 && names_ < kMostNames && tables_.inodes[directory_].uid == uid) return true;
  Verdict verdict(ledger_);
  directory_ = inode_in(verdict.take_free_page());
  names_ = 0;
  make_directory(verdict, directory_, {S_IFDIR | S_IRWXU, uid, gid},
                 InodeNumber(tables_.state->pending_salvage));
  verdict.store(tables_.state->pending_salvage, directory_);
  verdict.commit();
  return has_room();
}

void LostAndFound::add(Verdict& verdict, InodeNumber inode, std::string_view old_name) {
  std::string text = std::to_string(inode);
  if (is_valid_name(old_name)) (text += '-') += old_name;
  ARCKFS_CHECK(name(verdict, directory_, text, inode) == 0);
  ++names_;
}

int LostAndFound::name(Verdict& verdict, InodeNumber directory, std::string_view name,
                       InodeNumber inode) {
  arckfs_place place{};
  place.directory.inode = directory;
  place.name_bytes = name.copy(place.name, sizeof place.name);
  DirectoryEdit edit(verdict, place);
  if (const int error = edit.open(kRoot)) return error;
  if (S_ISDIR(tables_.inodes[inode].mode)) {
    verdict.store(tables_.inodes[inode].parent, directory);
    verdict.add_links(directory, 1);
  }
  return edit.set(inode);
}

int LostAndFound::name_salvage(InodeNumber cleared, uint32_t& next) {
  const arckfs_inode_record* pending_salvage =
      arckfs_inode(&tables_, tables_.state->pending_salvage);
  const arckfs_inode_record* root = arckfs_inode(&tables_, pool_.root());
  if (pending_salvage == nullptr || root == nullptr || !S_ISDIR(pending_salvage->mode)) return -EIO;
  if (!has_room()) return -ENOSPC;

  Verdict verdict(ledger_);
  const Record found = DirectoryView(pool_, pool_.root()).find(Name(kName));
  if (!found) {
    const InodeNumber made = inode_in(verdict.take_free_page());
    make_directory(verdict, made, {S_IFDIR | 0755, root->uid, root->gid}, pool_.root());
    if (const int error = name(verdict, pool_.root(), kName, made)) return error;
    verdict.commit();
    next = made;
    return 0;
  }
  // If somebody has taken the name for a file, the root itself must do.
  const InodeNumber home = S_ISDIR(found.word.type()) ? found.word.inode() : pool_.root();
  if (home != pool_.root() && home != cleared) {
    next = home;
    return 0;
  }

  const auto moved = InodeNumber(tables_.state->pending_salvage);
  // Only damage can have left a directory both named and listed here, or listed in a loop.
  const auto names_it = [&](Record record) { return record.word.inode() == moved; };
  if (moved == home || !pool_.usable(home) || DirectoryView(pool_, home).find_if(names_it)) {
    return -EIO;
  }
  const std::string stem = (home == pool_.root() ? "lost+found-uid" : "uid") +
                           std::to_string(pending_salvage->uid) + "-" + std::to_string(moved);
  int error = name(verdict, home, stem, moved);
  for (uint64_t n = 1; error == -EAGAIN; ++n) {  // the name is taken
    error = name(verdict, home, stem + "." + std::to_string(n), moved);
  }
  if (error != 0) return error;
  verdict.store(tables_.state->pending_salvage, pending_salvage->parent);
  verdict.commit();
  return 0;
}

}  // namespace arckfs_internal::verifier
