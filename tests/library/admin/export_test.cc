// `arckfs export` gives each file as of one instant, while another process keeps changing it.
#include <gmock/gmock.h>

#include <arckfs/mman.hpp>
#include <filesystem>
#include <fstream>

#include "corestate/base/mapping.h"
#include "corestate/views/directory.h"
#include "tests/library/admin/scene.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

// Step n stamps one page with n, going round and round in a scattered order. So at any instant the
// pages have the last `pages` stamps.
struct Stamped {
  using Page = std::array<uint64_t, 512>;

  off_t offset_of(uint64_t step) const {
    return static_cast<off_t>(step * 7919 % pages * stride * sizeof(Page));
  }
  void stamp(const arck::File& file, uint64_t step) const {
    Page page;
    page.fill(step);
    file.pwrite(page.data(), sizeof page, offset_of(step)).value();
  }
  // In order, so that adjacent pages are adjacent in the pool too.
  void make(const TempPool& pool) const {
    const Client client(pool);
    const arck::File file = client.create("file");
    std::map<off_t, uint64_t> steps;
    for (uint64_t step = 0; step < pages; ++step) steps[offset_of(step)] = step;
    for (const auto& [offset, step] : steps) stamp(file, step);
  }
  // Returns its latest step.
  uint64_t expect_instant(const std::string& path, size_t words = Page().size()) const {
    std::ifstream copy(path, std::ios::binary);
    std::vector<uint64_t> stamps;
    for (uint64_t step = 0; step < pages; ++step) {
      Page page{};
      copy.seekg(offset_of(step)).read(reinterpret_cast<char*>(page.data()), sizeof page);
      if (!copy || page[0] % pages != step || page[0] != page[words - 1]) {
        ADD_FAILURE() << "the page at " << offset_of(step) << " is wrong";
        return 0;
      }
      stamps.push_back(page[0]);
    }
    const auto [oldest, newest] = std::ranges::minmax(stamps);
    EXPECT_EQ(newest - oldest, pages - 1);
    return newest;
  }

  uint64_t pages;
  uint64_t stride;
};

class LiveExport : public testing::Test {
 protected:
  void start(const Stamped& shape, const std::function<void(const arck::File&)>& change = {}) {
    shape.make(pool_);
    writer_.emplace([&] {
      const Client client(pool_);
      const arck::File file = client.open("file");
      if (change) change(file);
      for (*step_ = shape.pages;; ++*step_) shape.stamp(file, *step_);
    });
    wait_until([&] { return *step_ > shape.pages || !writer_->running(); });
  }

  // What it says, and then how it exits.
  std::string run_export(Arguments wrapper = {}, const char* option = "--freeze=false") const {
    std::filesystem::remove(copy_);
    wrapper.insert(wrapper.begin(), {"sh", "-c", R"("$@" 2>&1; echo "exit $?")", "sh"});
    return arckfs_says({"export", option, pool_.path(), "/file", copy_}, wrapper);
  }

  // Shortens the time for which a writer waits.
  void shorten_term() { service_.emplace(pool_.medium(), Arguments{"--lease-term", "0.1"}); }
  static Arguments slow_disk(int delay_us) {
    return {"strace", "-qq",
            "-o",     "/dev/null",
            "-e",     "trace=pwrite64",
            "-e",     "inject=pwrite64:delay_exit=" + std::to_string(delay_us)};
  }

  const TempPool pool_{{.bytes = 128 * kMiB}};
  const std::string copy_ = pool_.directory() + "/copy";
  Shared<std::atomic<uint64_t>> step_;
  std::optional<Verifier> service_;
  std::optional<Child> writer_;
};

TEST_F(LiveExport, IsOfOneInstant) {
  const Stamped shape{1500, 1};
  start(shape);
  for (uint64_t turn = scaled(on_device() ? 1 : 3, 100); turn != 0; --turn) {
    const uint64_t acknowledged = *step_ - 1;
    ASSERT_THAT(run_export(), EndsWith("exit 0\n"));
    EXPECT_GE(shape.expect_instant(copy_), acknowledged);
  }
  EXPECT_TRUE(writer_->running());
}

TEST_F(LiveExport, IsOfOneInstantWithMorePiecesThanPins) {
  const Stamped shape{5000, 3};
  start(shape);
  ASSERT_THAT(run_export(), EndsWith("exit 0\n"));
  shape.expect_instant(copy_);
  struct stat info {};
  ASSERT_EQ(stat(copy_.c_str(), &info), 0);
  EXPECT_EQ(info.st_blocks * 512, shape.pages * sizeof(Stamped::Page));
}

TEST_F(LiveExport, MayTakeLongerThanAWriterWouldWait) {
  if (on_device()) GTEST_SKIP() << "a short term would evict a writer that is being emulated";
  shorten_term();
  const Stamped shape{1100, 2};
  start(shape);
  ASSERT_THAT(run_export(slow_disk(300)), EndsWith("exit 0\n"));
  EXPECT_GT(*step_, shape.expect_instant(copy_) + 1);
}

TEST_F(LiveExport, IsRefusedRatherThanTornUnlessItMayFreezeTheWriter) {
  if (!long_run()) GTEST_SKIP() << "a refusal takes seconds; set ARCKFS_LONG=1";
  if (on_device()) GTEST_SKIP() << "a short term would evict a writer that is being emulated";
  shorten_term();
  const Stamped shape{5000, 3};
  start(shape);
  const std::string said = run_export(slow_disk(5000));
  EXPECT_THAT(said, HasSubstr("/file: it is being written"));
  EXPECT_THAT(said, EndsWith("exit 1\n"));
  EXPECT_FALSE(std::filesystem::exists(copy_));

  ASSERT_THAT(run_export(slow_disk(100), "--freeze"), EndsWith("exit 0\n"));
  shape.expect_instant(copy_);
}

TEST_F(LiveExport, FreezesOnlyThatFileAndOnlyWhileItLives) {
  start({5000, 3});
  Arguments command = slow_disk(20'000);
  command.insert(command.end(), {"--daemonize", built("arckfs"), "export", "--freeze", pool_.path(),
                                 "/file", copy_});
  Child exporter(command, STDERR_FILENO);
  status_with_waits(pool_, 1);
  Client(pool_).create("other");
  EXPECT_TRUE(exporter.running());
  const uint64_t frozen_at = *step_;
  exporter.kill();
  wait_until([&] { return *step_ > frozen_at + 1; });
}

TEST_F(LiveExport, OfAMappedFileIsOfOneInstantOrRefused) {
  const Stamped shape{256, 1};
  const Event rest;
  const Event resting;
  start(shape, [&](const arck::File& file) {
    const arck::Mapping mapping = arck::Mapping::map(file, 0, kMiB).value();
    for (*step_ = shape.pages; !rest.is_set(); ++*step_) {
      std::atomic_ref(*reinterpret_cast<uint64_t*>(mapping.data() + shape.offset_of(*step_))) =
          *step_;
    }
    for (resting.set();;) pause();
  });
  // The process that stores may not be running just then.
  if (const std::string said = run_export(); said.ends_with("exit 0\n")) {
    shape.expect_instant(copy_, 1);
  } else {
    EXPECT_THAT(said, HasSubstr("kept changing through a mapping"));
    EXPECT_FALSE(std::filesystem::exists(copy_));
  }
  rest.set();
  resting.wait(*writer_);
  ASSERT_THAT(run_export(), EndsWith("exit 0\n"));
  EXPECT_EQ(shape.expect_instant(copy_, 1), *step_ - 1);
}

TEST(Export, FollowsNoLinkThatIsSwappedIntoThePool) {
  const TempPool pool;
  const Event swapping;
  Child swapper([&] {
    const Client client(pool);
    for (const char* directory : {"tree", "tree/dir", "outside"}) client.mkdir(directory);
    client.create("outside/file", "SECRET");
    client.create("tree/dir/file", "public");
    client.create("tree/file", "public");
    const arck::File tree = client.open("tree", O_PATH);
    tree.symlink("/outside", "dir.link").value();
    tree.symlink("/outside/file", "file.link").value();
    for (;; swapping.set()) {
      tree.rename("dir", tree, "dir.link", RENAME_EXCHANGE).value();
      tree.rename("file", tree, "file.link", RENAME_EXCHANGE).value();
    }
  });
  swapping.wait(swapper);
  const TempDirectory out;
  for (int turn = 0; turn < 10; ++turn) {
    arckfs_says({"export", pool.path(), "/tree", out.path() + "/" + std::to_string(turn)},
                {"sh", "-c", R"("$@" 2>&1 || test $? = 3)", "sh"});
  }
  EXPECT_THAT(run({"grep", "-rh", "", out.path()}), testing::Each("public"));
}

TEST(Export, LeavesOutOnlyWhatIsDamaged) {
  if (on_device()) GTEST_SKIP() << "it edits the pool's file";
  using namespace arckfs_internal;         // NOLINT(google-build-using-namespace)
  using namespace arckfs_internal::admin;  // NOLINT(google-build-using-namespace)
  const TempPool pool;
  std::map<std::string, ino_t> inodes;
  {
    const Client client(pool);
    client.mkdir("tree");
    client.create("escaped", "outside");
    client.create("tree/0123456789");
    write_at(client.create("tree/index"), kMiB, "far");
    client.create("tree/attributes", "kept");
    client.root().symlink("target", "tree/link").value();
    for (const char* name : {"", "/index", "/attributes", "/link"}) {
      inodes[name] =
          client.root().stat(std::string("tree") + name, AT_SYMLINK_NOFOLLOW).value().st_ino;
    }
  }
  pool.expect_clean();
  const Descriptor file(open(pool.medium().c_str(), O_RDWR));
  Result<Mapping> memory = Mapping::of_file(file.get(), 64 * kMiB, 0);
  const std::span bytes(memory->base(), memory->bytes());
  const std::vector before(bytes.begin(), bytes.end());
  const auto inode = [&](const char* name) -> arckfs_inode_page& {
    return reinterpret_cast<arckfs_inode_page&>(bytes[inodes[name] * kPageBytes]);
  };
  const auto first_page = [&](const char* name) {
    return &bytes[inode(name).direct[0].pages * kPageBytes];
  };
  arckfs_name_line& line = *reinterpret_cast<arckfs_name_line*>(first_page(""));
  const Name forged("../escaped");
  forged.text.copy(line.name, sizeof line.name);
  line.word = CommitWord::make(forged, CommitWord{line.word}.inode(), S_IFREG).bits;
  inode("/index").subtrees[0] = 1;
  inode("/attributes").xattrs = ARCKFS_LOST_PAGE;
  *first_page("/link") = {};

  const TempDirectory out;
  const std::string said = arckfs_says({"export", pool.path(), "/tree", out.path() + "/copy"},
                                       {"sh", "-c", R"("$@" 2>&1; echo "exit $?")", "sh"});
  for (const char* part : {"a name in it is damaged", "/tree/index", "lost with their page",
                           "its target is damaged", "exit 3"}) {
    EXPECT_THAT(said, HasSubstr(part));
  }
  EXPECT_EQ(run({"find", out.path(), "!", "-type", "d", "-printf", "%P %s\n"}),
            Names{"copy/attributes 4"});
  arckfs_says({"stop", pool.path()});
  std::ranges::copy(before, bytes.begin());
}

}  // namespace
}  // namespace arckfs_test
