#include "frontends/fuse/base_pages.h"

#include "libfs/api/parts.h"
#include "libfs/file/locked_file.h"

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
  const std::lock_guard lock(mutex_);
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
    const std::lock_guard lock(mutex_);
    pages_.try_emplace(page, Base{std::move(bytes)}).first->second.dropped = true;
  }
}

void BasePages::forget(uint64_t first, uint64_t end) {
  const std::lock_guard lock(mutex_);
  pages_.erase(pages_.lower_bound(first), pages_.lower_bound(end));
}

void BasePages::forget_dropped() {
  const std::lock_guard lock(mutex_);
  std::erase_if(pages_, [](const auto& page) { return page.second.dropped; });
}

bool BasePages::has_any(uint64_t first, uint64_t end) {
  const std::lock_guard lock(mutex_);
  return pages_.lower_bound(first) != pages_.lower_bound(end);
}

bool BasePages::has_any_dropped(uint64_t offset, size_t bytes) {
  const std::lock_guard lock(mutex_);
  return std::any_of(pages_.lower_bound(offset / kPageBytes),
                     pages_.lower_bound(divide_up(offset + bytes, kPageBytes)),
                     [](const auto& page) { return page.second.dropped; });
}

// Puts the stores in `file_bytes`, which the file has at that offset. False if a base is lacking.
bool BasePages::merge(uint64_t offset, std::string_view bytes, bool passed_by,
                      std::string& file_bytes) {
  const std::lock_guard lock(mutex_);
  bool merged = true;
  for_each_part(offset, bytes, [&](uint64_t page, size_t start, std::string_view part) {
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
  const std::lock_guard lock(mutex_);
  for_each_part(offset, bytes, [&](uint64_t page, size_t start, std::string_view part) {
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
  const auto attempt = [&](const FileScope& scope, uint64_t size) {
    const auto write = [&](std::string_view data) {
      const iovec part{const_cast<char*>(data.data()), data.size()};
      Buffers from(&part, data.size());
      return data.empty() ? kDone : write_range(scope, size, from, offset);
    };
    const bool passed_by = is_passed_by();
    if (!passed_by && !has_any_dropped(offset, bytes.size())) return write(bytes);
    const std::string_view kept = bytes.substr(0, size - std::min(offset, size));
    std::string merged(kept.size(), '\0');
    const iovec part{merged.data(), merged.size()};
    const bool readable =
        copy_out(scope.call.pool, scope.inode, {&part, kept.size()}, offset, offset + kept.size());
    return readable && merge(offset, kept, passed_by, merged) ? write(merged) : fail(EIO);
  };
  const int error = with_node(writable.get(), [&](Call& call, Node& node) {
    return with_file_locked(call, node, offset, offset + bytes.size(), Space::kWrites, attempt);
  });
  if (error == 0) note_written(offset, bytes);
  return error;
}

}  // namespace arckfs_internal::mounted
