// Atomic mappings. A view is a private copy, beside a baseline that holds what it was when last
// synced.
#include "libfs/api/parts.h"
#include "libfs/file/data.h"

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

struct arckfs_view {
  // The view is at the same offset in its page as its bytes are in the file's.
  std::byte* data() const { return memory.base() + offset % kPageBytes; }

  arckfs_file* file;
  uint64_t offset;
  size_t bytes;
  Mapping memory;
  Mapping baseline;
};

namespace {

// Other threads may be storing to the view, so what has changed is copied before it is written.
std::vector<arckfs_range> find_changes(const arckfs_view& view, std::vector<std::byte>& copies) {
  const auto differs = [&](size_t at, uint64_t unit, size_t& count) {
    count = std::min(unit - (view.offset + at) % unit, view.bytes - at);
    return std::memcmp(view.data() + at, view.baseline.base() + at, count) != 0;
  };
  std::vector<arckfs_range> ranges;
  for (size_t page = 0, page_bytes = 0; page < view.bytes; page += page_bytes) {
    if (!differs(page, kPageBytes, page_bytes)) continue;
    for (size_t at = page, count = 0; at < page + page_bytes; at += count) {
      if (!differs(at, kLineBytes, count)) continue;
      const auto offset = static_cast<off_t>(view.offset + at);
      if (ranges.empty() ||
          ranges.back().offset + static_cast<off_t>(ranges.back().bytes) != offset) {
        ranges.push_back({offset, nullptr, 0});
      }
      ranges.back().bytes += count;
      copies.insert(copies.end(), view.data() + at, view.data() + at + count);
    }
  }
  const std::byte* copy = copies.data();
  for (arckfs_range& range : ranges) range.from = std::exchange(copy, copy + range.bytes);
  return ranges;
}

}  // namespace

int arckfs_view_map(arckfs_file* file, off_t offset, size_t bytes, arckfs_view** out) {
  if (file == nullptr || !file->readable || !file->writable) return -EBADF;
  if (out == nullptr) return -EFAULT;
  if (offset < 0 || bytes == 0 || bytes > kMostBytes || (file->status() & O_APPEND) != 0) {
    return -EINVAL;
  }
  std::unique_ptr<arckfs_view> view(new arckfs_view{file, static_cast<uint64_t>(offset), bytes,
                                                    Mapping::of_zeros(offset % kPageBytes + bytes),
                                                    Mapping::of_zeros(bytes)});
  if (view->memory.base() == nullptr || view->baseline.base() == nullptr) return -ENOMEM;
  const ssize_t found = arckfs_pread(file, view->baseline.base(), bytes, offset);
  if (found != static_cast<ssize_t>(bytes)) return found < 0 ? static_cast<int>(found) : -ENXIO;
  std::memcpy(view->data(), view->baseline.base(), bytes);
  *out = view.release();
  return 0;
}

void* arckfs_view_data(const arckfs_view* view) { return view != nullptr ? view->data() : nullptr; }

int arckfs_view_msync(arckfs_view* view) {
  if (view == nullptr) return -EINVAL;
  std::vector<std::byte> copies;
  const std::vector<arckfs_range> ranges = find_changes(*view, copies);
  const int error = arckfs_write_batch(view->file, ranges.data(), ranges.size(), ARCKFS_KEEP_SIZE);
  if (error != 0) return error;
  for (const arckfs_range& range : ranges) {
    std::memcpy(view->baseline.base() + (range.offset - view->offset), range.from, range.bytes);
  }
  return 0;
}

void arckfs_view_unmap(arckfs_view* view) { delete view; }
