// The mode msync: what a fence syncs, and what follows when one fails.
#include "corestate/medium/file_sync.h"

#include <sys/syscall.h>

#include <fstream>
#include <thread>

#include "admin/grow/grow.h"
#include "admin/open/opening.h"
#include "corestate/views/redo.h"
#include "tests/dax/faults.h"
#include "tests/support/geometry.h"

namespace arckfs_test {
namespace {

using arckfs_internal::PageNumber;
// Sees each msync() of the verifier's code in this program, and returns an errno or zero.
std::function<int(std::byte* from, size_t bytes)> on_msync;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_msync && on_msync) {
    errno = on_msync(reinterpret_cast<std::byte*>(a), b);
    if (errno != 0) return -1;
  }
  return __real_syscall(number, a, b, c, d, e, f);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

using arckfs_internal::PageNumber;
class Msync : public FaultyPool {
 protected:
  using Pages = std::vector<std::pair<uint64_t, uint64_t>>;  // the first, and how many

  Msync() : FaultyPool({.bytes = 16 * kMiB, .persistence = Persistence::kMsync}) {}
  ~Msync() override { on_msync = nullptr; }

  // As a client maps it.
  std::unique_ptr<arckfs_internal::Pool> map() {
    const arckfs_internal::Descriptor fd(::open(pool.medium().c_str(), O_RDWR));
    mappings_.push_back(std::move(*arckfs_internal::Mapping::of_file(fd.get(), 16 * kMiB, 0)));
    return std::make_unique<arckfs_internal::Pool>(
        mappings_.back().base(), arckfs_internal::plan_geometry(16 * kMiB), Persistence::kMsync);
  }

  static Pages synced_by_fence(arckfs_internal::Pool& medium) {
    Pages pages;
    on_msync = [&](std::byte* from, size_t bytes) {
      pages.emplace_back(medium.page_at(from), bytes / ARCKFS_PAGE_BYTES);
      return 0;
    };
    medium.fence();
    on_msync = nullptr;
    return pages;
  }

  // All but the service record's page.
  std::string image() const {
    std::string bytes = (std::ostringstream() << std::ifstream(pool.medium()).rdbuf()).str();
    return bytes.erase(ARCKFS_LABEL_PAGE * ARCKFS_PAGE_BYTES, ARCKFS_PAGE_BYTES);
  }

  void SetUp() override {
    if (on_device()) GTEST_SKIP() << "it maps the pool's file";
  }

 private:
  std::vector<arckfs_internal::Mapping> mappings_;
};

TEST_F(Msync, AFenceSyncsWhatAnyThreadWroteBackAndNoMore) {
  const auto medium = map();
  medium->write_back(&medium->at(PageNumber{100}) + 4090, 10);
  std::thread([&] { medium->zero(&medium->at(PageNumber{2000}), 3 * ARCKFS_PAGE_BYTES); }).join();
  medium->store(medium->at<uint64_t>(PageNumber{110}), 0);
  EXPECT_EQ(synced_by_fence(*medium), (Pages{{100, 11}, {2000, 3}}));
  EXPECT_EQ(synced_by_fence(*medium), Pages{});

  for (const uint32_t page : {3500, 100, 1000, 1300, 2500, 1700}) {
    medium->write_back(&medium->at(PageNumber{page}), 1);
  }
  EXPECT_EQ(synced_by_fence(*medium), (Pages{{100, 1}, {1000, 701}, {2500, 1}, {3500, 1}}));
}

TEST_F(Msync, AfterAFailedFenceNoClientStoresAndEveryCallFails) {
  {
    const Client client(pool);
    const arck::File file = client.create("f", "text");
    const auto failing = map();
    const auto other = map();
    auto& word = failing->at<uint64_t>(PageNumber{3000});
    arckfs_internal::Change change(*failing);
    change.store(word, 1);
    change.store((&word)[1], 2);
    on_msync = [](std::byte*, size_t) { return EIO; };
    change.commit(PageNumber(3001));
    on_msync = nullptr;
    other->store(other->at<uint64_t>(PageNumber{3000}), 3);
    EXPECT_EQ(word, 0U);
    EXPECT_EQ(other->error(), EIO);

    const std::string before = image();
    char byte = 0;
    EXPECT_EQ(arckfs_pwrite(file.get(), "x", 1, 0), -EIO);
    EXPECT_EQ(arckfs_pread(file.get(), &byte, 1, 0), -EIO);
    EXPECT_EQ(arckfs_fsync(file.get()), -EIO);
    EXPECT_FAILS(client.root().unlink("f"), EIO);
    EXPECT_FALSE(arck::Pool::attach(pool.path()));
    EXPECT_TRUE(image() == before);
  }
  EXPECT_EQ(open(), "a write to its disk failed (Input/output error); run 'arckfs fsck --repair'");
  EXPECT_EQ(fsck().problem_count, 1U);
  EXPECT_TRUE(fsck(true).repaired);
  EXPECT_EQ(Client(pool).read("f"), "text");
}

TEST_F(Msync, AToolStoresNothingAfterWhicheverFenceFails) {
  Client(pool).create("f", "text");
  pool.expect_clean();
  const std::string original = (std::ostringstream() << std::ifstream(pool.medium()).rdbuf()).str();
  int failing = 0;
  for (;; ++failing) {
    std::string at_failure;
    on_msync = [&, left = failing](std::byte*, size_t) mutable {
      if (left-- != 0) return 0;
      at_failure = image();
      return ENOSPC;
    };
    const auto grown = arckfs_internal::admin::grow_pool(pool.medium(), {.bytes = 18 * kMiB});
    on_msync = nullptr;
    if (at_failure.empty()) break;
    ASSERT_FALSE(grown.ok()) << failing;
    EXPECT_TRUE(image() == at_failure) << failing;
    EXPECT_THAT(open(), testing::HasSubstr("failed (No space left on device)")) << failing;
    EXPECT_EQ(fsck(true).problem_count, 1U) << failing;
    EXPECT_EQ(Client(pool).read("f"), "text") << failing;
    pool.expect_clean();
    std::ofstream(pool.medium()) << original;
  }
  EXPECT_GT(failing, 10);
}

}  // namespace
}  // namespace arckfs_test
