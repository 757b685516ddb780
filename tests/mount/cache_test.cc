// Write-backs that arrive after their pages were dropped, as they can before Linux 6.16.
#include "libfs/fuse/cache.h"

#include <thread>

#include "tests/support/client.h"

namespace arckfs_test {
namespace {

constexpr fuse_ino_t kInode = 2;
constexpr size_t kPage = 4096;

// The server has no session, so what it asks the kernel to drop counts as dropped at once.
struct LateWriteBack : testing::Test {
  LateWriteBack() {
    cache.note_opened(kInode, file);
    read_into_kernel();
  }
  ~LateWriteBack() override {
    cache.stop();
    watcher.join();
    cache.note_closed(kInode, file);
  }

  void read_into_kernel() {
    cache.fill(kInode, file, 0, 2 * kPage, [&] { in_kernel = read_at(file, 0, 2 * kPage); });
  }
  void write_back() {
    cache.write_back(kInode, file, 0, in_kernel,
                     [&](size_t written) { EXPECT_EQ(written, in_kernel.size()); });
  }

  TempPool pool;
  Client server{pool};
  Client rival{pool};
  std::string expected = std::string(2 * kPage, '.');
  std::string in_kernel;
  arck::File file = server.create("f", expected);
  arckfs_internal::mounted::Cache cache{server.pool().get()};
  std::thread watcher{[this] { cache.watch(nullptr); }};
};

TEST_F(LateWriteBack, KeepsItsStoresAndWhatWasWrittenSince) {
  in_kernel.replace(10, 6, "mapped").replace(kPage - 2, 4, "both");
  write_at(rival.open("f"), 14, "later");
  write_back();
  EXPECT_EQ(rival.read("f"), expected.replace(10, 9, "mapplater").replace(kPage - 2, 4, "both"));
}

TEST_F(LateWriteBack, OverwritesNothingOnceTheCopyIsHeldAgain) {
  in_kernel.replace(0, 6, "mapped");
  write_at(rival.open("f"), 100, "later");
  cache.fill(kInode, file, 2 * kPage, kPage, [] {});
  write_back();
  EXPECT_EQ(rival.read("f"), expected.replace(0, 6, "mapped").replace(100, 5, "later"));
}

TEST_F(LateWriteBack, DoesNotUndoATruncation) {
  in_kernel.replace(0, 6, "mapped").replace(kPage, 3, "cut");
  ASSERT_OK(rival.open("f").truncate(8));
  write_back();
  EXPECT_EQ(rival.read("f"), "mapped..");
}

TEST_F(LateWriteBack, APageThatIsReadAgainIsWrittenWhole) {
  write_at(rival.open("f"), 0, "later");
  read_into_kernel();
  in_kernel.replace(0, 6, "mapped");
  write_back();
  EXPECT_EQ(rival.read("f"), expected.replace(0, 6, "mapped"));
}

}  // namespace
}  // namespace arckfs_test
