#include "corestate/superblock.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <bit>

#include "corestate/hash.h"
#include "corestate/mapping.h"

namespace arckfs_internal {
namespace {

// The most that one verdict says about a page. With room for that, settling never lacks space.
constexpr uint64_t kJournalRecordsPerPage = 5;

Status check_features(const arckfs_superblock& superblock) {
  if (superblock.version != ARCKFS_FORMAT_VERSION) {
    return Failure{EPROTONOSUPPORT,
                   "the pool has format version " + std::to_string(superblock.version) +
                       "; this ArckFS knows version " + std::to_string(ARCKFS_FORMAT_VERSION)};
  }
  if (const uint64_t unknown = superblock.incompatible | superblock.read_only_compatible) {
    return Failure{EPROTONOSUPPORT, "the pool uses an unknown feature (bit " +
                                        std::to_string(std::countr_zero(unknown)) +
                                        "); it needs a newer ArckFS"};
  }
  return kOk;
}

bool is_consistent(const arckfs_superblock& superblock) {
  const uint64_t bytes = pool_bytes(superblock);
  if (bytes < kMinPoolBytes || bytes % kHugePageBytes != 0) return false;
  const arckfs_geometry expected = plan_geometry(bytes / kPageBytes);
  return std::memcmp(&expected, &superblock.geometry, sizeof expected) == 0 &&
         superblock.persistence < kPersistenceNames.size();
}

}  // namespace

arckfs_geometry plan_geometry(PageNumber pages) {
  PageNumber next = ARCKFS_SUPERBLOCKS;
  const auto place = [&](uint64_t bytes) {
    return std::exchange(next, next + divide_up(bytes, kPageBytes));
  };
  arckfs_geometry plan{};
  plan.owner_bytes = sizeof(arckfs_owner);
  plan.inode_record_bytes = sizeof(arckfs_inode_record);
  plan.client_bytes = sizeof(arckfs_client_record);
  plan.lease_bytes = sizeof(arckfs_lease_record);
  plan.lease_count = std::min<uint32_t>(pages / 8, 1 << 16);
  plan.state = place(sizeof(arckfs_state));
  plan.clients = place(uint64_t{ARCKFS_MAX_CLIENTS} * plan.client_bytes);
  plan.leases = place(uint64_t{plan.lease_count} * plan.lease_bytes);
  plan.journal = place(pages * kJournalRecordsPerPage * sizeof(arckfs_journal_record));
  plan.journal_pages = next - plan.journal;

  plan.region_count = 1;
  arckfs_region& region = plan.regions[0];
  region.end = pages;
  region.bitmap_pages = divide_up(pages, kPageBytes * 8);
  region.bitmaps = place(ARCKFS_BITMAPS * kPageBytes * region.bitmap_pages);
  region.owners = place(uint64_t{pages} * plan.owner_bytes);
  region.inodes = place(uint64_t{pages} * plan.inode_record_bytes);
  region.usable = divide_up(next, 64) * 64;  // a whole word of each bitmap
  plan.root = region.usable;
  return plan;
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
  if (Status known = check_features(*best); !known.ok()) return known.failure();
  if (!is_consistent(*best)) return Failure{EUCLEAN, "the superblock describes an impossible pool"};
  if (medium_bytes < pool_bytes(*best)) {
    return Failure{EUCLEAN, "the pool is truncated: it has " + std::to_string(medium_bytes) +
                                " of its " + std::to_string(pool_bytes(*best)) + " bytes"};
  }
  return *best;
}

Result<std::unique_ptr<arckfs_superblock>> read_superblock(int fd) {
  struct stat info {};
  if (fstat(fd, &info) != 0) return system_failure("cannot examine the pool");
  const auto copies = std::make_unique<Superblocks>();
  if (S_ISREG(info.st_mode)) {
    if (pread(fd, copies.get(), sizeof *copies, 0) < 0)
      return system_failure("cannot read the pool");
  } else {
    // A DAX device can only be mapped. Its size is checked when all of it is.
    if (!is_dax_device(info)) return Failure{EMEDIUMTYPE, "not a regular file or a DAX device"};
    Result<Mapping> start = Mapping::of_pool(fd, kHugePageBytes, Mapping::kPlain);
    if (!start.ok()) return start.failure();
    std::memcpy(copies.get(), start->base(), sizeof *copies);
  }
  Result<arckfs_superblock> chosen =
      choose_superblock(*copies, S_ISREG(info.st_mode) ? info.st_size : kMaxPoolBytes);
  if (!chosen.ok()) return chosen.failure();
  return std::make_unique<arckfs_superblock>(*chosen);
}

}  // namespace arckfs_internal
