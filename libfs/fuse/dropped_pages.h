// What a file held where the kernel has dropped its pages.
//
// Before Linux 6.16, dropping a page does not wait for a write-back that the kernel has begun, and
// nothing says whether there is one. It can arrive after another client has written the same page.
// Its stores are the bytes that differ from these, and are older than anything written since.
#pragma once

#include <arckfs/arckfs.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace arckfs_internal::mounted {

// write_back() throws its failures. While note() or write_back() runs, other clients must be kept
// from the file.
class DroppedPages {
 public:
  // `file` is open for reading.
  explicit DroppedPages(arck::File file) : file_(std::move(file)) {}

  void note(const std::set<uint64_t>& pages);
  // The kernel reads a page again only once its write-back has been answered.
  void forget(uint64_t first, uint64_t end);
  bool has_any(uint64_t first, uint64_t end);
  // Writes the kernel's bytes; of a dropped page, only the stores that nobody has overwritten.
  void write_back(const arck::File& writable, uint64_t offset, std::string_view bytes);

 private:
  std::string read_page(uint64_t page) const;
  void merge(const arck::File& writable, uint64_t offset, std::string_view bytes,
             std::string& before) const;

  const arck::File file_;
  std::mutex mutex_;
  // The file's last may be short. One that could not be read, as after poison, has no value.
  std::map<uint64_t, std::optional<std::string>> pages_;
};

}  // namespace arckfs_internal::mounted
