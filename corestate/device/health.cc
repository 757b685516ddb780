#include "corestate/device/health.h"

#include <libpmem2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "corestate/base/hash.h"
#include "corestate/base/units.h"

namespace arckfs_internal::inline corestate {
namespace {

class Pmem2Source {
 public:
  explicit Pmem2Source(int fd) { pmem2_source_from_fd(&source_, fd); }
  Pmem2Source(const Pmem2Source&) = delete;
  ~Pmem2Source() {
    pmem2_badblock_context_delete(&list_);
    pmem2_source_delete(&source_);
  }

  // Each is null after a failure.
  pmem2_source* get() const { return source_; }
  pmem2_badblock_context* list() {
    if (list_ == nullptr && source_ != nullptr) pmem2_badblock_context_new(&list_, source_);
    return list_;
  }

 private:
  pmem2_source* source_ = nullptr;
  pmem2_badblock_context* list_ = nullptr;
};

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Anyone may read these lists, though not always what places a device in them.
bool lists_poison(const std::string& folder) {
  return std::ifstream(folder + "/badblocks").peek() != EOF;
}

// A partition's list is its disk's.
bool disk_lists_poison(const std::string& folder) {
  return lists_poison(folder) || lists_poison(folder + "/..");
}

// The device mapper and md name the disks that they are made of, and list no poison themselves.
bool poison_lies_beneath(const std::string& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator disk(folder + "/slaves", error), end; disk != end;
       disk.increment(error)) {
    if (disk_lists_poison(disk->path()) || poison_lies_beneath(disk->path())) return true;
  }
  return false;
}

bool sysfs_counts_shutdowns(const Device& device) {
  std::string dimm;
  std::getline(std::ifstream(device.region() + "/mapping0"), dimm, ',');
  const std::string folder = device.region() + "/../" + dimm;
  return exists(folder + "/nfit/dirty_shutdown") || exists(folder + "/papr/dirty_shutdown");
}

bool list_poison(Pmem2Source& source, std::vector<Blemish>& out) {
  if (source.list() == nullptr) return false;
  pmem2_badblock bad{};
  int result = 0;
  while ((result = pmem2_badblock_next(source.list(), &bad)) == 0) {
    const uint64_t offset = bad.offset & -kPageBytes;
    out.push_back({offset, divide_up(bad.offset + bad.length, kPageBytes) * kPageBytes - offset});
  }
  return result == PMEM2_E_NO_BAD_BLOCK_FOUND;
}

std::optional<Shutdowns> count_shutdowns(const pmem2_source* source) {
  uint64_t count = 0;
  std::array<char, 4096> id{};  // it is appended to
  size_t room = id.size();
  if (source == nullptr || pmem2_source_device_usc(source, &count) != 0 ||
      pmem2_source_device_id(source, id.data(), &room) != 0) {
    return {};
  }
  return Shutdowns{checksum(id.data(), std::strlen(id.data())) | 1, count};
}

}  // namespace

// For each question libpmem2 reads all of sysfs's NVDIMMs, so it is spared those with no answer.
Health health_of(int fd, const Device& device, Persistence mode) {
  const bool in_region = !device.region().empty();
  const bool unplaced = !in_region && (mode == Persistence::kFlush || mode == Persistence::kEadr);
  const bool suspected =
      in_region && (lists_poison(device.region()) || disk_lists_poison(device.folder()));
  Pmem2Source source(fd);
  Health health;
  if (unplaced || suspected) {
    const bool listed = list_poison(source, health.poison);
    // It does not know partitions, and finds nothing wrong with them.
    health.poison_is_hidden = suspected && (!listed || exists(device.folder() + "/partition"));
  }
  if (!device.folder().empty() && poison_lies_beneath(device.folder())) {
    health.poison_is_hidden = true;
  }
  if (unplaced || (in_region && sysfs_counts_shutdowns(device))) {
    health.shutdowns = count_shutdowns(source.get());
  }
  return health;
}

Status clear_poison(int fd, Blemish blemish) {
  Pmem2Source source(fd);
  const pmem2_badblock bad{blemish.offset, blemish.bytes};
  if (source.list() != nullptr && pmem2_badblock_clear(source.list(), &bad) == 0) return kOk;
  return Failure{EIO, "cannot clear the poison at byte " + std::to_string(blemish.offset) + ": " +
                          pmem2_errormsg()};
}

bool flush_deeply(int fd, void* from, size_t bytes) {
  const Pmem2Source source(fd);
  pmem2_map* map = nullptr;
  if (source.get() == nullptr ||
      pmem2_map_from_existing(&map, source.get(), from, bytes, PMEM2_GRANULARITY_CACHE_LINE) != 0) {
    return false;
  }
  const bool flushed = pmem2_deep_flush(map, from, bytes) == 0;
  pmem2_map_delete(&map);
  return flushed;
}

}  // namespace arckfs_internal::inline corestate
