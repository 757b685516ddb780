#include "frontends/fuse/base_pages.h"

#include "corestate/views/pool.h"
#include "libfs/internal.h"

namespace arckfs_internal::mounted {
namespace {

// Calls visit(page, offset in the page, part) for the part of the bytes in each page.
template <typename Visit>
void for_each_part(uint64_t offset, std::string_view bytes, Visit visit) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kPageBytes - offset % kPageBytes);
    visit(offset / kPageBytes, offset % kPageBytes, part);
    offset += part.size();
    bytes.remove_prefix(part.size());
  }
}

}  // namespace

void BasePages::note_read(uint64_t first, uint64_t end, std::string_view bytes) {
  const Guard lock(mutex_);
  for (uint64_t page = first; page < end; ++page) {
    std::string whole(kPageBytes, '\0');
    bytes.remove_prefix(bytes.copy(whole.data(), kPageBytes));
    pages_[page] = {std::move(whole), false};
  }
}

void BasePages::note_dropped(const std::set<uint64_t>& pages) {
  for (const uint64_t page : pages) {
    std::optional<std::string> bytes;
    if (!has_any(page, page + 1)) {
      bytes.emplace(kPageBytes, '\0');
      if (!file_.pread(bytes->data(), kPageBytes, static_cast<off_t>(page * kPageBytes))) {
        bytes.reset();
      }
    }
    const Guard lock(mutex_);
    pages_.try_emplace(page, Base{std::move(bytes)}).first->second.dropped = true;
  }
}

void BasePages::forget(uint64_t first, uint64_t end) {
  const Guard lock(mutex_);
  pages_.erase(pages_.lower_bound(first), pages_.lower_bound(end));
}

void BasePages::forget_dropped() {
  const Guard lock(mutex_);
  std::erase_if(pages_, [](const auto& page) { return page.second.dropped; });
}

bool BasePages::has_any(uint64_t first, uint64_t end) {
  const Guard lock(mutex_);
  return pages_.lower_bound(first) != pages_.lower_bound(end);
}

bool BasePages::has_any_dropped(uint64_t offset, size_t bytes) {
  const Guard lock(mutex_);
  return std::any_of(pages_.lower_bound(offset / kPageBytes),
                     pages_.lower_bound(divide_up(offset + bytes, kPageBytes)),
                     [](const auto& page) { return page.second.dropped; });
}

// Puts the stores in `file_bytes`, which the file has at that offset. False if a base is lacking.
bool BasePages::merge(uint64_t offset, std::string_view bytes, bool passed_by,
                      std::string& file_bytes) {
  const Guard lock(mutex_);
  bool merged = true;
  for_each_part(offset, bytes,
                [&](uint64_t page, size_t start, auto part) ABSL_NO_THREAD_SAFETY_ANALYSIS {
                  char* const now = &file_bytes[page * kPageBytes + start - offset];
                  const auto found = pages_.find(page);
                  const Base none;
                  const Base& base = found != pages_.end() ? found->second : none;
                  if (!passed_by && !base.dropped) {
                    part.copy(now, part.size());
                  } else if (base.bytes) {
                    for (size_t at = 0; at < part.size(); ++at) {
                      if (now[at] == (*base.bytes)[start + at]) now[at] = part[at];
                    }
                  } else {
                    merged = false;
                  }
                });
  return merged;
}

void BasePages::note_written(uint64_t offset, std::string_view bytes) {
  const Guard lock(mutex_);
  for_each_part(offset, bytes,
                [&](uint64_t page, size_t start, auto part) ABSL_NO_THREAD_SAFETY_ANALYSIS {
                  const auto found = pages_.find(page);
                  if (found == pages_.end()) return;
                  if (std::optional<std::string>& base = found->second.bytes) {
                    base->replace(start, part.size(), part);
                  }
                });
}

// The server is passed by before the other client gets its lease. So under a lease of the server's
// own, is_passed_by() tells of every write that the file can show.
int BasePages::write_back(const arck::File& writable, uint64_t offset, std::string_view bytes,
                          const std::function<bool()>& is_passed_by) {
  bool passed_by = false;
  const auto must_merge = [&] {
    passed_by = is_passed_by();
    return passed_by || has_any_dropped(offset, bytes.size());
  };
  const int error = libfs::write_or_merge(
      writable.get(), offset, bytes, must_merge,
      [&](std::string& now) { return merge(offset, bytes.substr(0, now.size()), passed_by, now); });
  if (error == 0) note_written(offset, bytes);
  return error;
}

}  // namespace arckfs_internal::mounted
