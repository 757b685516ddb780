#include "tests/dax/faults.h"

#include <libpmem2.h>

#include <map>

#include "admin/open/opening.h"
#include "controller/rendezvous/stop.h"

struct pmem2_badblock_context {
  int fd;
  std::set<uint64_t> left;
};

namespace arckfs_test {
namespace {

constexpr uint64_t kPageSize = 4096;

std::map<ino_t, Faults> faults_by_file;
// The addresses at which a page of a file has been made to fault.
std::map<char*, std::pair<const Faults*, uint64_t>> traps;

Faults& faults_of(int fd) {
  struct stat info {};
  return faults_by_file[fstat(fd, &info) == 0 ? info.st_ino : 0];
}

int descriptor_of(const pmem2_source* source) {
  int fd = -1;
  pmem2_source_get_fd(source, &fd);
  return fd;
}

}  // namespace

FaultyPool::~FaultyPool() { faults_by_file.clear(); }

Faults& FaultyPool::faults(const std::string& file) {
  EXPECT_TRUE(arckfs_internal::controller::stop_verifier(pool.medium()).ok());
  return faults_of(arckfs_internal::Descriptor(::open(file.c_str(), O_RDONLY)).get());
}

std::string FaultyPool::open(bool stops) const {
  auto storage = arckfs_internal::admin::open_out_of_service(pool.medium());
  if (!storage.ok()) return storage.failure().cause;
  if (stops) {
    EXPECT_TRUE(arckfs_internal::admin::close_storage(*storage).ok());
  }
  return "";
}

arckfs_internal::admin::FsckReport FaultyPool::fsck(bool repair) const {
  auto report = arckfs_internal::admin::check_pool(pool.medium(), {repair});
  if (!report.ok()) throw std::runtime_error(report.failure().cause);
  return *report;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {

void* __real_mmap(void* at, size_t bytes, int protection, int flags, int fd, off_t offset);
int __real_munmap(void* at, size_t bytes);
ssize_t __real_pread(int fd, void* to, size_t bytes, off_t offset);

void* __wrap_mmap(void* at, size_t bytes, int protection, int flags, int fd, off_t offset) {
  void* const start = __real_mmap(at, bytes, protection, flags, fd, offset);
  if (start == MAP_FAILED || fd < 0) return start;
  const Faults& faults = faults_of(fd);
  for (const uint64_t page : faults.poisoned) {
    if (page * kPageSize - offset >= bytes) continue;
    char* const trap = static_cast<char*>(start) + (page * kPageSize - offset);
    require(mprotect(trap, kPageSize, PROT_NONE) == 0, "mprotect");
    traps[trap] = {&faults, page};
  }
  return start;
}

int __wrap_munmap(void* at, size_t bytes) {
  char* const start = static_cast<char*>(at);
  traps.erase(traps.lower_bound(start), traps.lower_bound(start + bytes));
  return __real_munmap(at, bytes);
}

ssize_t __wrap_pread(int fd, void* to, size_t bytes, off_t offset) {
  const std::set<uint64_t>& poisoned = faults_of(fd).poisoned;
  const auto next = poisoned.lower_bound(offset / kPageSize);
  if (next == poisoned.end() || *next * kPageSize >= offset + bytes) {
    return __real_pread(fd, to, bytes, offset);
  }
  errno = EIO;
  return -1;
}

int __wrap_pmem2_badblock_context_new(pmem2_badblock_context** out, const pmem2_source* source) {
  const int fd = descriptor_of(source);
  *out = new pmem2_badblock_context{fd, faults_of(fd).poisoned};
  return 0;
}

void __wrap_pmem2_badblock_context_delete(pmem2_badblock_context** list) {
  delete std::exchange(*list, nullptr);
}

// One sector of each, as a DAX device reports it.
int __wrap_pmem2_badblock_next(pmem2_badblock_context* list, pmem2_badblock* out) {
  if (list->left.empty()) return PMEM2_E_NO_BAD_BLOCK_FOUND;
  *out = {list->left.extract(list->left.begin()).value() * kPageSize + 1536, 512};
  return 0;
}

int __wrap_pmem2_badblock_clear(pmem2_badblock_context* list, const pmem2_badblock* bad) {
  Faults& faults = faults_of(list->fd);
  if (!faults.can_clear) return PMEM2_E_NOSUPP;
  for (uint64_t at = bad->offset; at < bad->offset + bad->length; at += kPageSize) {
    faults.poisoned.erase(at / kPageSize);
    const std::string junk = pattern(at, kPageSize);
    require(pwrite(list->fd, junk.data(), kPageSize, static_cast<off_t>(at)) > 0, "pwrite");
    for (const auto& [trap, page] : traps) {
      if (page.first != &faults || page.second != at / kPageSize) continue;
      require(mprotect(trap, kPageSize, PROT_READ | PROT_WRITE) == 0, "mprotect");
    }
  }
  return 0;
}

int __wrap_pmem2_source_device_usc(const pmem2_source* source, uint64_t* out) {
  const std::optional<uint64_t> count = faults_of(descriptor_of(source)).unsafe_shutdowns;
  *out = count.value_or(0);
  return count ? 0 : PMEM2_E_NOSUPP;
}

int __wrap_pmem2_source_device_id(const pmem2_source* source, char* id, size_t* room) {
  std::strncat(id, faults_of(descriptor_of(source)).id.c_str(), *room - 1);
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace arckfs_test
