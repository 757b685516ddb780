// Keeps a large directory's name index in step with its verified names.
//
// The verdict that changes the names marks the index as incomplete. The index is then changed in
// place, and marked as complete again. So a crash leaves one that is right, or one that nobody uses
// and that the directory's next verdict rebuilds. If the pool has no room, there is none.
#pragma once

#include <functional>
#include <vector>

#include "corestate/views/name_index.h"
#include "verifier/settle/ledger.h"

namespace arckfs_internal::verifier {

// Calls visit(page) for each page of a directory's index that the table of owners confirms.
void for_each_page_of_index(const Pool& pool, const arckfs_tables& tables, InodeNumber directory,
                            const std::function<void(PageNumber)>& visit);

class IndexUpdate {
 public:
  IndexUpdate(Ledger& ledger, InodeNumber directory);

  InodeNumber directory() const { return directory_; }
  // Null if the directory has no index.
  arckfs_name_index* root() const;

  // These list what the verdict does. A name that is replaced in its record needs no mention.
  void insert(std::string_view name, Position position) { list(inserted_, name, position); }
  void insert(const Entry& entry) { list(inserted_, entry); }
  void erase(const Entry& entry) { list(erased_, entry); }
  void note_page(PageIndex index) { pages_.push_back(index); }

  // After the verdict. Nobody has a lease on the directory.
  void carry_out();

 private:
  void list(std::vector<uint64_t>& slots, std::string_view name, Position position);
  void list(std::vector<uint64_t>& slots, const Entry& entry);

  // Each of these is false if the index must be rebuilt instead.
  bool edit();
  bool fill_slot(uint64_t value);
  bool empty_slot(uint64_t value);
  template <typename T>
  bool set(T* at, T value);

  void rebuild();
  // Frees the index, and gives the directory one of zeros with that many pages, if there is room.
  void replace_pages(uint32_t slot_pages, uint32_t room_pages);
  void mark_complete(uint32_t names);

  Ledger& ledger_;
  Pool& pool_;
  const InodeNumber directory_;
  std::optional<NameIndex> index_;  // if it was complete before the verdict
  std::vector<uint64_t> inserted_;
  std::vector<uint64_t> erased_;
  std::vector<PageIndex> pages_;
};

}  // namespace arckfs_internal::verifier
