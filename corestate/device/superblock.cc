#include "corestate/device/superblock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <bit>

#include "corestate/base/hash.h"
#include "corestate/base/mapping.h"

namespace arckfs_internal::inline corestate {
namespace {

Status check_features(const arckfs_superblock& superblock) {
  if (superblock.version == 0 || superblock.version > ARCKFS_FORMAT_VERSION) {
    return Failure{EPROTONOSUPPORT, "the pool has format version " +
                                        std::to_string(superblock.version) +
                                        "; this ArckFS knows up to version " +
                                        std::to_string(ARCKFS_FORMAT_VERSION)};
  }
  return refuse_features(superblock.incompatible | superblock.read_only_compatible);
}

// Whether it is what extending its devices, in that order, would have made.
bool check_layout(arckfs_superblock& superblock) {
  arckfs_geometry& found = superblock.geometry;
  const auto expected = std::make_unique<arckfs_geometry>();
  for (uint32_t i = 0; i < std::min<uint32_t>(found.region_count, ARCKFS_MAX_REGIONS); ++i) {
    const arckfs_region& region = found.regions[i];
    const uint64_t bytes = (region.end - arckfs_region_start(&found, i)) * kPageBytes;
    if (!extend_geometry(*expected, region.device, region.offset + bytes)) return false;
  }
  if (!lay_out_tables(*expected)) return false;
  if (!is_current(superblock)) found = *expected;
  return std::memcmp(expected.get(), &found, sizeof found) == 0 &&
         superblock.persistence < kPersistenceNames.size();
}

// The kernel does the copying, and so meets any poison: a load here would raise SIGBUS.
Status copy_warily(void* to, const std::byte* from, size_t bytes) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return system_failure("cannot make a pipe");
  const Descriptor out(ends[0]);
  const Descriptor in(ends[1]);
  for (size_t done = 0; done < bytes; done += kPageBytes) {
    const auto count = static_cast<ssize_t>(std::min(bytes - done, kPageBytes));
    if (write(in.get(), from + done, count) != count ||
        read(out.get(), static_cast<std::byte*>(to) + done, count) != count) {
      return Failure{EIO, "cannot read the pool: it is poisoned"};
    }
  }
  return kOk;
}

}  // namespace

Status refuse_features(uint64_t unknown) {
  if (unknown == 0) return kOk;
  return Failure{EPROTONOSUPPORT, "the pool uses an unknown feature (bit " +
                                      std::to_string(std::countr_zero(unknown)) +
                                      "); it needs a newer ArckFS"};
}

uint64_t device_bytes(const arckfs_geometry& geometry, uint32_t device) {
  for (uint32_t i = geometry.region_count; i-- != 0;) {
    const arckfs_region& region = geometry.regions[i];
    if (region.device != device) continue;
    return region.offset + (region.end - arckfs_region_start(&geometry, i)) * kPageBytes;
  }
  return device != 0 ? kHugePageBytes : 0;
}

bool extend_geometry(arckfs_geometry& geometry, uint32_t device, uint64_t bytes) {
  const uint64_t offset = device_bytes(geometry, device);
  if (device > geometry.device_count || device >= ARCKFS_MAX_DEVICES || bytes <= offset ||
      bytes < kMinPoolBytes || bytes % kHugePageBytes != 0 ||
      bytes - offset > kMaxPoolBytes - geometry.pages * kPageBytes) {
    return false;
  }
  uint32_t& count = geometry.region_count;
  if (count == 0 || geometry.regions[count - 1].device != device) {
    if (count == ARCKFS_MAX_REGIONS) return false;
    geometry.regions[count++] = {0, device, offset};
  }
  geometry.device_count = std::max(geometry.device_count, device + 1);
  geometry.regions[count - 1].end = geometry.pages += (bytes - offset) / kPageBytes;
  return true;
}

bool lay_out_tables(arckfs_geometry& geometry) {
  if (geometry.region_count == 0) return false;
  const uint64_t pages = geometry.pages;
  geometry.owner_bytes = sizeof(arckfs_owner);
  geometry.inode_record_bytes = sizeof(arckfs_inode_record);
  geometry.client_bytes = sizeof(arckfs_client_record);
  geometry.lease_bytes = sizeof(arckfs_lease_record);
  geometry.lease_count =
      std::min<uint32_t>(pages / ARCKFS_PAGES_PER_LEASE, ARCKFS_MAX_WRITE_LEASES);
  geometry.bitmap_pages = divide_up(pages, kPageBytes * 8);
  geometry.root = ARCKFS_FIRST_USABLE;

  uint32_t next = pages;
  const auto prepend = [&](uint64_t bytes) { return next -= divide_up(bytes, kPageBytes); };
  geometry.inodes = prepend(pages * geometry.inode_record_bytes);
  geometry.owners = prepend(pages * geometry.owner_bytes);
  geometry.bitmaps = prepend(ARCKFS_BITMAPS * kPageBytes * geometry.bitmap_pages);
  // There is room for a client for each page. The backlog gets what the clients do not need.
  geometry.client_count = std::min<uint32_t>(pages, ARCKFS_MAX_CLIENTS);
  geometry.clients = prepend(pages * (geometry.client_bytes + ARCKFS_BACKLOG_RECORDS_PER_PAGE *
                                                                  sizeof(arckfs_journal_record)));
  geometry.backlog =
      next + divide_up(geometry.client_count * sizeof(arckfs_client_record), kPageBytes);
  geometry.backlog_pages = geometry.bitmaps - geometry.backlog;
  geometry.leases = prepend(uint64_t{geometry.lease_count} * geometry.lease_bytes);
  geometry.journal_pages = ARCKFS_JOURNAL_PAGES;
  geometry.journal = prepend(geometry.journal_pages * kPageBytes);
  geometry.state = prepend(sizeof(arckfs_state)) / 64 * 64;  // a whole word of each bitmap
  return geometry.state >= arckfs_region_start(&geometry, geometry.region_count - 1);
}

uint64_t superblock_checksum(const arckfs_superblock& superblock) {
  return checksum(&superblock.version, sizeof superblock - offsetof(arckfs_superblock, version));
}

bool is_intact(const arckfs_superblock& superblock) {
  return superblock.magic == ARCKFS_MAGIC && superblock.checksum == superblock_checksum(superblock);
}

// The kernel numbers its own anonymous devices from the bottom of this range.
dev_t st_dev_of(const arckfs_superblock& superblock) {
  const uint8_t* const uuid = superblock.uuid;
  return makedev(0, 0x80000 | (uuid[0] & 7) << 16 | uuid[1] << 8 | uuid[2]);
}

Result<arckfs_superblock> choose_superblock(const Superblocks& copies, uint64_t medium_bytes) {
  const arckfs_superblock* best = nullptr;
  for (const arckfs_superblock& copy : copies) {
    if (is_intact(copy) && (best == nullptr || copy.sequence > best->sequence)) best = &copy;
  }
  if (best == nullptr) {
    if (copies[0].magic != ARCKFS_MAGIC && copies[1].magic != ARCKFS_MAGIC) {
      return Failure{EMEDIUMTYPE, "not an ArckFS pool"};
    }
    if (medium_bytes < kMinPoolBytes) return Failure{EUCLEAN, "the pool is truncated"};
    return Failure{EUCLEAN, "both copies of the superblock are damaged"};
  }
  RETURN_IF_FAILED(check_features(*best));
  Result<arckfs_superblock> chosen = *best;
  if (!check_layout(*chosen))
    return Failure{EUCLEAN, "the superblock describes an impossible pool"};
  if (const uint64_t bytes = device_bytes(best->geometry, 0); medium_bytes < bytes) {
    return Failure{EUCLEAN, "the pool is truncated: it has " + std::to_string(medium_bytes) +
                                " of its " + std::to_string(bytes) + " bytes"};
  }
  return chosen;
}

Status read_pages(int fd, PageNumber first, void* to, size_t bytes) {
  struct stat info {};
  if (fstat(fd, &info) != 0) return system_failure("cannot examine the pool");
  if (S_ISREG(info.st_mode)) {
    const auto offset = static_cast<off_t>(first * kPageBytes);
    return pread(fd, to, bytes, offset) >= 0 ? Status(kOk) : system_failure("cannot read the pool");
  }
  // A DAX device can only be mapped. Its size is checked when all of it is.
  if (!is_dax_device(info)) return Failure{EMEDIUMTYPE, "not a regular file or a DAX device"};
  Mapping start = VALUE_OR_RETURN(Mapping::of_pool(fd, kHugePageBytes, Mapping::kPlain));
  return copy_warily(to, start.base() + first * kPageBytes, bytes);
}

Result<std::unique_ptr<arckfs_superblock>> read_superblock(int fd) {
  struct Start {
    Superblocks copies;
    arckfs_label label;
  };
  static_assert(offsetof(Start, label) == kLabelPage * kPageBytes);
  struct stat info {};
  if (fstat(fd, &info) != 0) return system_failure("cannot examine the pool");
  const auto start = std::make_unique<Start>();
  if (Status read = read_pages(fd, kNoPage, start.get(), sizeof *start); !read.ok()) {
    const auto read_copy = [&](PageNumber page) {
      if (read_pages(fd, page, &start->copies[page], kPageBytes).ok()) return 1;
      start->copies[page].magic = 0;
      return 0;
    };
    // One that is poisoned counts as damaged.
    if (read.failure().code != EIO || read_copy(PageNumber{0}) + read_copy(PageNumber{1}) == 0)
      return read.failure();
  }
  Result<arckfs_superblock> chosen =
      choose_superblock(start->copies, S_ISREG(info.st_mode) ? info.st_size : kMaxPoolBytes);
  if (chosen.ok()) return std::make_unique<arckfs_superblock>(*chosen);
  if (start->label.magic != ARCKFS_MAGIC || start->label.device == 0) return chosen.failure();
  return Failure{EMEDIUMTYPE, "this is device " + std::to_string(start->label.device + 1) +
                                  " of a pool, which is named by its first"};
}

}  // namespace arckfs_internal::inline corestate
