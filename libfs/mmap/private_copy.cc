#include "libfs/mmap/private_copy.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "libfs/base/no_cancel.h"
#include "libfs/client/probes.h"
#include "libfs/file/attributes.h"
#include "libfs/file/data.h"
#include "libfs/mmap/mapped_file.h"

namespace arckfs_internal::libfs {
namespace {

// The start of the next data or hole, or `end`.
off_t next_edge(arckfs_file* file, off_t from, off_t end, bool hole) {
  const int64_t edge =
      with_node(file, [&](Call& call, Node& node) { return seek_data(call, node, from, hole); });
  return edge == -ENXIO ? end : std::min(edge, end);
}

// Holes take no memory.
int fill_copy(int copy, arckfs_file* file, off_t offset, off_t bytes, bool sparse) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) > limit.rlim_cur) {
    return -ENODEV;  // rather than SIGXFSZ
  }
  if (bytes == 0) return 0;
  if (ftruncate(copy, bytes) != 0) return -errno;
  Result<Mapping> memory = Mapping::of_file(copy, bytes, 0);
  if (!memory.ok()) return -ENOMEM;
  const off_t end = offset + bytes;
  for (off_t at = offset; at < end;) {
    if (sparse) at = next_edge(file, at, end, false);
    const off_t stop = sparse && at >= 0 ? next_edge(file, at, end, true) : end;
    if (at < 0 || stop < 0) return static_cast<int>(std::min(at, stop));
    if (at >= stop) continue;
    const off_t skipped = at % kPageBytes;
    std::byte* const to = memory->base() + (at - offset);
    if (!populate(to - skipped, stop - at + skipped)) return -ENOMEM;
    const ssize_t step = with_node(file, [&](Call& call, Node& node) {
      const iovec part{to, std::min<size_t>(stop - at, kMostBytes)};
      return read_data(call, node, {&part, part.iov_len}, at);
    });
    if (step <= 0) return static_cast<int>(step);
    probe::read(*file->fs->client(), step);
    at += step;
  }
  return 0;
}

}  // namespace

int map_private_copy(Region& region, int flags) {
  arckfs_file* const file = region.file->file;
  struct stat info {};
  const auto describe = [&](Call& call, Node& node) { return get_attributes(call, node, info); };
  if (const int error = with_node(file, describe)) return error;
  const NoCancel no_cancel;
  const Descriptor copy(memfd_create("arckfs", MFD_CLOEXEC));
  if (!copy.valid()) return -ENOMEM;
  const Span span = region.span;
  const auto offset = static_cast<off_t>(region.offset);
  const off_t bytes = std::clamp<off_t>(info.st_size - offset, 0, static_cast<off_t>(span.bytes()));
  if (const int error = fill_copy(copy.get(), file, offset, bytes, bytes_in_holes(info) > 0)) {
    return error;
  }
  region.copied = true;
  region.is_view = false;
  return add_region(region, [&] {
    void* const start =
        mmap(span.start(), span.bytes(), region.protection, MAP_PRIVATE | flags, copy.get(), 0);
    return start == MAP_FAILED ? -errno : reinterpret_cast<intptr_t>(start);
  });
}

}  // namespace arckfs_internal::libfs
