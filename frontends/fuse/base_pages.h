// What the kernel's cached pages held before mappings stored to them.
//
// A write-back can arrive after another client has written the same page. The controller may have
// passed a slow server by; and before Linux 6.16, dropping a page does not wait for a write-back
// that the kernel has begun. Its stores are then the bytes that differ from the page's base, and
// count as older than anything that the other client wrote.
#pragma once

#include <arckfs/arckfs.hpp>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "corestate/base/mutex.h"

namespace arckfs_internal::mounted {

class BasePages {
 public:
  // `file` is open for reading.
  explicit BasePages(arck::File file) : file_(std::move(file)) {}

  // The kernel is about to be given these bytes, from the start of page `first` up to page `end`.
  void note_read(uint64_t first, uint64_t end, std::string_view bytes);
  // A page that has no base yet takes it from the file, which no other client may have written.
  void note_dropped(const std::set<uint64_t>& pages);
  // Forgets the bases of pages that the kernel reads again, which it does only once their
  // write-back has been answered.
  void forget(uint64_t first, uint64_t end);
  void forget_dropped();
  bool has_any(uint64_t first, uint64_t end);

  // Writes the kernel's bytes atomically. Of a dropped page, and of every page if is_passed_by(),
  // it writes only the stores that nobody has overwritten or cut off. Returns 0 or an error.
  int write_back(const arck::File& writable, uint64_t offset, std::string_view bytes,
                 const std::function<bool()>& is_passed_by);

 private:
  struct Base {
    // A whole page, with zeros past the file's end. None if it could not be read, as after poison.
    std::optional<std::string> bytes;
    bool dropped = false;
  };

  bool has_any_dropped(uint64_t offset, size_t bytes);
  bool merge(uint64_t offset, std::string_view bytes, bool passed_by, std::string& file_bytes);
  void note_written(uint64_t offset, std::string_view bytes);

  const arck::File file_;
  Mutex mutex_;  // never held across a call on the file
  std::map<uint64_t, Base> pages_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace arckfs_internal::mounted
