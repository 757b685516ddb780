// Changes to the names of one settled directory, as part of a verdict.
#pragma once

#include "controller/abi/attributes.h"
#include "corestate/views/name_index.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {

inline arckfs_ownership ownership_of(const arckfs_inode_record& record) {
  return {record.mode, record.uid, record.gid};
}

// The record of a file that has one name, in `parent`, and no page but its inode's.
arckfs_inode_record new_record(const arckfs_inode_head& head, InodeNumber parent);

// Adds to the verdict an empty directory with no name yet, in the free page `inode`. Its record is
// written at once.
void make_directory(Verdict& verdict, InodeNumber inode, const arckfs_ownership& ownership,
                    InodeNumber parent);

// Changes one name. Nobody holds a write lease on its directory. Call open() first.
class DirectoryEdit {
 public:
  DirectoryEdit(Verdict& verdict, const arckfs_place& place)
      : pool_(verdict.ledger().pool()),
        tables_(verdict.ledger().tables()),
        verdict_(verdict),
        place_(place),
        name_({place.name, place.name_bytes}) {}

  // Checks that `who` may change the name, and that it leads where the client saw it lead.
  int open(const arckfs_credentials& who);

  InodeNumber inode() const { return InodeNumber{place_.directory.inode}; }
  const arckfs_inode_record& record() const { return tables_.inodes[inode()]; }

  // Makes the name, or leads it to another file. ENOSPC if that needs pages, and would leave fewer
  // than `leaving` free.
  int set(InodeNumber child, uint32_t leaving = 0);
  // Removes the name, which exists.
  void erase();

 private:
  // Free lines for the name; or none, and then the position is that of the directory's end.
  Entry find_room() const;
  // Adds a page at the directory's end, and returns its first line. Null if the index is damaged.
  arckfs_name_line* grow(PageIndex index);
  // Null unless the directory has a name index, or may be about to need one.
  IndexUpdate* index_update(Position changed);
  arckfs_inode_page& page() const { return pool_.inode_page(inode()); }

  const Pool& pool_;
  const arckfs_tables& tables_;
  Verdict& verdict_;
  const arckfs_place& place_;
  const Name name_;
  Entry found_;
};

}  // namespace arckfs_internal::verifier
