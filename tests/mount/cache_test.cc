// Write-backs that arrive after their pages were dropped, as they can before Linux 6.16, or after
// the controller has stopped waiting for them.
#include "frontends/fuse/cache.h"

#include <thread>

#include "libfs/attachment/attachment.h"
#include "tests/rig/rig.h"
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
    cache.fill(kInode, file, 0, 2 * kPage, [&](std::string_view read) { in_kernel = read; });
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
  cache.fill(kInode, file, 2 * kPage, kPage, [](std::string_view) {});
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

// The rig's controller enforces the lease term, and every request to it has waited for longer. The
// server has no watcher, and so is as slow as can be. The parameter is whether Linux is
// before 6.16.
struct PassedBy : testing::TestWithParam<bool> {
  PassedBy() {
    if (!GetParam()) cache.expect_no_late_write_backs();
    cache.expect_to_be_passed_by(2);
    write_at(file, 0, expected);
    cache.note_opened(kInode, file);
    cache.fill(kInode, file, 0, 2 * kPage, [&](std::string_view read) { in_kernel = read; });
  }
  ~PassedBy() override { cache.note_closed(kInode, file); }

  static arck::File open(const arck::Pool& pool) {
    return pool.root().value().open("f", O_RDWR | O_CREAT, 0666).value();
  }
  void write_back() {
    cache.write_back(kInode, file, 0, in_kernel,
                     [&](size_t written) { EXPECT_EQ(written, in_kernel.size()); });
  }

  arckfs_internal::Mapping memory = formatted_memory();
  std::unique_ptr<Rig> rig = std::move(*Rig::open({memory.base(), arckfs_internal::kMinPoolBytes}));
  arck::Pool server{rig->attach(1000, 1000, "")};
  arck::Pool rival{rig->attach(1001, 1001, "")};
  std::string expected = std::string(2 * kPage, '.');
  std::string in_kernel;
  arck::File file = open(server);
  arckfs_internal::mounted::Cache cache{server.get()};
};

INSTANTIATE_TEST_SUITE_P(Kernels, PassedBy, testing::Bool());

TEST_P(PassedBy, KeepsItsStoresAndWhatWasWrittenSince) {
  in_kernel.replace(10, 6, "mapped").replace(kPage - 2, 4, "both");
  write_at(open(rival), 14, "later");
  write_back();
  EXPECT_EQ(contents(open(rival)),
            expected.replace(10, 9, "mapplater").replace(kPage - 2, 4, "both"));
}

TEST_P(PassedBy, KeepsItsStoresIfTheOtherOnlyRead) {
  in_kernel.replace(10, 6, "mapped");
  EXPECT_EQ(contents(open(rival)), expected);
  write_back();
  EXPECT_EQ(contents(open(rival)), in_kernel);
}

TEST_P(PassedBy, CountsStoresFromItsLastWriteBack) {
  in_kernel.replace(0, 3, "one").replace(20, 3, "two");
  write_back();
  in_kernel.replace(0, 3, "...");
  write_at(open(rival), 20, "...");
  write_back();
  EXPECT_EQ(contents(open(rival)), expected);
}

TEST_P(PassedBy, DoesNotUndoATruncation) {
  in_kernel.replace(0, 6, "mapped").replace(kPage, 3, "cut");
  ASSERT_OK(open(rival).truncate(8));
  write_back();
  EXPECT_EQ(contents(open(rival)), "mapped..");
}

TEST_P(PassedBy, StillServesWrites) {
  write_at(open(rival), 0, "later");
  cache.go_round(nullptr, kInode, kPage, kPage + 4, [&] { write_at(file, kPage, "mine"); });
  in_kernel.replace(10, 6, "mapped").resize(GetParam() ? 2 * kPage : kPage);
  write_back();
  EXPECT_EQ(contents(open(rival)),
            expected.replace(0, 5, "later").replace(10, 6, "mapped").replace(kPage, 4, "mine"));
}

TEST_P(PassedBy, GivesUpACopyThatHasTooManyBases) {
  const uint64_t& pin = server.get()->client()->control.pins[0];
  const auto is_held = [&] { return (arckfs_internal::load_once(pin) & ARCKFS_COPY_HELD) != 0; };
  cache.fill(kInode, file, 2 * kPage, kPage, [](std::string_view) {});
  ASSERT_TRUE(is_held());
  const std::jthread watcher([this] { cache.watch(nullptr); });
  while (is_held()) std::this_thread::yield();
  cache.stop();
}

}  // namespace
}  // namespace arckfs_test
