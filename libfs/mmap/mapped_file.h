// A file that this process has mapped: its own open file, and its pin. Its mappings share one.
#pragma once

#include <memory>

#include "libfs/attachment/attachment.h"
#include "libfs/file/mapped.h"

namespace arckfs_internal::libfs {

// A lower bound: st_blocks also counts pages past the end, and that of the attributes.
inline int64_t bytes_in_holes(const struct stat& info) {
  return info.st_size - info.st_blocks * S_BLKSIZE;
}

class MappedFile {
 public:
  // Takes over `own`.
  explicit MappedFile(arckfs_file* own) : file(own) {}
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  // Gathers these pages into long runs if it can, fills their holes if asked, and pins the file. A
  // pin of a greater kind does for a lesser.
  int pin(arckfs_pin_kind kind, PageIndex first = 0, PageIndex end = 0, bool fill = false);
  // As find_mapped(), once the file is pinned. If `fill`, there are no holes among them. No run
  // lies on two devices.
  int locate(PageIndex first, PageIndex end, bool fill, std::vector<arckfs_extent>& runs);
  int sync(PageIndex first, PageIndex end) const;
  // Has what was stored to its pages move its times now, without making that durable.
  void note_stores() const;
  // Has the pin extend to the children of later forks, from their first instant. False if an
  // earlier fork has shared the open file without that.
  bool pin_for_children();
  bool can_pin_for_children() const {
    return !file->is_shared() || (load_once(file->own.holds) & ARCKFS_KEEPS_PAGES) != 0;
  }
  // In a forked child, which has no pin.
  void forget_pin();

  bool maps_on_fault() const { return (file->fs->options & ARCKFS_MAP_ON_FAULT) != 0; }

  arckfs_file* const file;
  std::atomic<bool> has_code = false;  // some part has been mapped to be executed

 private:
  int request(PageIndex first, PageIndex end, bool fill, uint32_t kind, uint32_t slot) const;

  RequestMutex mutex_;
  Pins::Slots slots_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint32_t> kind_ = 0;  // of its pin, once it has one
};

}  // namespace arckfs_internal::libfs
