#include "libfs/fuse/dropped_pages.h"

#include "libfs/posix/handles.h"

namespace arckfs_internal::mounted {
namespace {

void write_whole(const arck::File& file, uint64_t offset, std::string_view bytes) {
  if (file.pwrite(bytes.data(), bytes.size(), static_cast<off_t>(offset)).value() != bytes.size()) {
    throw std::system_error(ENOSPC, std::generic_category());
  }
}

}  // namespace

std::string DroppedPages::read_page(uint64_t page) const {
  std::string bytes(kPageBytes, '\0');
  bytes.resize(
      file_.pread(bytes.data(), kPageBytes, static_cast<off_t>(page * kPageBytes)).value());
  return bytes;
}

void DroppedPages::note(const std::set<uint64_t>& pages) {
  const std::lock_guard lock(mutex_);
  for (const uint64_t page : pages) {
    try {
      pages_[page] = read_page(page);
    } catch (const std::system_error&) {
      pages_[page].reset();
    }
  }
}

void DroppedPages::forget(uint64_t first, uint64_t end) {
  const std::lock_guard lock(mutex_);
  pages_.erase(pages_.lower_bound(first), pages_.lower_bound(end));
}

bool DroppedPages::has_any(uint64_t first, uint64_t end) {
  const std::lock_guard lock(mutex_);
  return pages_.lower_bound(first) != pages_.lower_bound(end);
}

// `bytes` are within one page. What has been cut off since stays so.
void DroppedPages::merge(const arck::File& writable, uint64_t offset, std::string_view bytes,
                         std::string& before) const {
  const size_t start = offset % kPageBytes;
  std::string now = read_page(offset / kPageBytes);
  const size_t end = std::min({start + bytes.size(), before.size(), now.size()});
  for (size_t at = start; at < end; ++at) {
    const size_t run = at;
    for (; at < end && bytes[at - start] != before[at] && now[at] == before[at]; ++at) {
      before[at] = bytes[at - start];
    }
    if (at != run) write_whole(writable, offset - start + run, bytes.substr(run - start, at - run));
  }
}

void DroppedPages::write_back(const arck::File& writable, uint64_t offset, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kPageBytes - offset % kPageBytes);
    const auto dropped = pages_.find(offset / kPageBytes);
    if (dropped == pages_.end()) {
      write_whole(writable, offset, part);
    } else if (std::optional<std::string>& before = dropped->second) {
      merge(writable, offset, part, *before);
    } else {
      throw std::system_error(EIO, std::generic_category());
    }
    offset += part.size();
    bytes.remove_prefix(part.size());
  }
}

}  // namespace arckfs_internal::mounted
