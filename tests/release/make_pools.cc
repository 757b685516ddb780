// Makes the pools that every later release must open. Run it once for each new format, as root:
//
//     build/bin/make-released-pools tests/release/pools/format-N.tar.xz
//
// The archive has a pool as a power cut left it, the same as a second cut during recovery left it,
// and a listing of the original once it had finished its work undisturbed.
#include <sys/sysmacros.h>

#include <arckfs/mman.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "admin/badpages/bad_pages.h"
#include "admin/fsck/fsck.h"
#include "admin/grow/grow.h"
#include "admin/open/opening.h"
#include "admin/storage/map_storage.h"
#include "corestate/medium/medium.h"
#include "tests/release/listing.h"
#include "tests/support/command.h"
#include "tests/support/edits.h"

namespace arckfs_test {
namespace {

namespace fs = std::filesystem;
using arckfs_internal::Medium;
using arckfs_internal::Site;

constexpr int64_t kPage = ARCKFS_PAGE_BYTES;

// Text that says where it belongs, and so compresses well.
std::string prose(const std::string& subject, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += subject + ' ' + std::to_string(text.size() / 1000) + '\n';
  return text.substr(0, bytes);
}

std::string bytes_of(const fs::path& device) {
  return (std::ostringstream() << std::ifstream(device).rdbuf()).str();
}

void copy_devices(const fs::path& from, const fs::path& to) {
  fs::create_directory(to);
  for (const char* name : {"pool", "second"}) run({"cp", "--sparse=always", from / name, to});
}

// As a stray store would.
void damage_name(const fs::path& home, const std::string& name) {
  for (const char* device : {"pool", "second"}) {
    const size_t at = bytes_of(home / device).find(name);
    if (at == std::string::npos) continue;
    std::fstream(home / device).seekp(static_cast<off_t>(at)).put('/');
    return;
  }
  throw std::runtime_error("found no " + name);
}

struct FenceWatcher : arckfs_internal::Recorder {
  explicit FenceWatcher(std::function<void(Site)> told) : tell(std::move(told)) {
    Medium::next_recorder = this;
  }
  ~FenceWatcher() override { Medium::next_recorder = nullptr; }
  void stored(uint64_t, size_t) override {}
  void written_back(uint64_t, size_t, Site) override {}
  void fenced(Site site) override { tell(site); }

  std::function<void(Site)> tell;
};

// A process that makes a change, but waits for finish() once its redo log is durable.
class Interrupted {
 public:
  // A log with overflow pages takes two fences.
  Interrupted(const TempPool& pool, int fences, const std::function<void(const Client&)>& change)
      : child_([&] {
          const FenceWatcher watcher([&](Site site) {
            if (!std::string_view(site.file).ends_with("redo.cc") || --fences != 0) return;
            logged_.set();
            go_on_.wait();
          });
          change(Client(pool));
        }) {
    logged_.wait(child_);
  }
  void finish() {
    go_on_.set();
    child_.join();
  }

 private:
  Event logged_;
  Event go_on_;
  Child child_;
};

void lose_a_page(const TempPool& pool) {
  Client(pool).create("poisoned", prose("kept", kPage) + prose("LOST", kPage) + prose("kept", 99));
  auto storage = arckfs_internal::admin::open_out_of_service(pool.path());
  require(storage.ok(), "open");
  arckfs_internal::Pool memory(storage->base(), storage->geometry(), storage->persistence());
  const uint32_t page = bytes_of(pool.path()).find("LOST") / kPage;
  require(arckfs_internal::admin::mark_bad_untouched(memory, storage->geometry(),
                                                     {arckfs_internal::PageNumber{page}})
              .empty(),
          "retire");
}

void make_every_kind_of_file(const Client& client) {
  const arck::File& root = client.root();
  for (const char* path : {"kinds", "kinds/a", "kinds/a/b", "names", "data"}) client.mkdir(path);
  client.create("kinds/empty");
  client.create("kinds/linked", "has three names");
  root.link("kinds/linked", root, "kinds/a/second").value();
  root.link("kinds/linked", root, "kinds/a/b/third").value();
  root.symlink("linked", "kinds/short").value();
  root.symlink(prose("far", ARCKFS_SYMLINK_MAX), "kinds/long").value();
  root.mknod("kinds/fifo", S_IFIFO | 0644).value();
  root.mknod("kinds/socket", S_IFSOCK | 0755).value();
  root.mknod("kinds/character", S_IFCHR | 0600, makedev(1, 3)).value();
  root.mknod("kinds/block", S_IFBLK | 0660, makedev(4000, 1'000'000)).value();

  client.create("kinds/owned", "by another");
  root.chown("kinds/owned", 54321, 4'000'000'000).value();
  root.chmod("kinds/owned", 06755).value();
  root.chmod("kinds/a", 03777).value();
  root.setxattr("kinds/owned", "user.text", "value").value();
  root.setxattr("kinds/owned", "user.empty", "").value();
  root.setxattr("kinds/a", "user.bytes", std::string("\0\xff\n", 3)).value();
  root.utimens("kinds/owned", {1'000'000'000, 1}, {-86'400, 999'999'999}).value();

  for (size_t length = 1; length <= ARCKFS_NAME_MAX; length += length < 60 ? 1 : 13) {
    client.create("names/" + std::string(length, 'n'));
  }
  root.unlink("names/nn").value();
  client.create("names/\x01\n\xff not text");

  // Under the inode's own entries, a leaf, a branch, and a branch of branches.
  const arck::File sparse = client.create("data/sparse");
  for (const int64_t at : {int64_t{5}, 2 * kMiB - 3, kGiB, int64_t{ARCKFS_MAX_FILE_BYTES} - 100}) {
    write_at(sparse, at, prose("sparse", 100));
  }
  const arck::File punched = client.create("data/punched", prose("punched", 5 * kPage));
  punched.fallocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 100, 2 * kPage).value();
  punched.fallocate(FALLOC_FL_KEEP_SIZE, 0, 9 * kPage).value();
  client.create("data/striped", prose("striped", 5 * kMiB));
}

void roll_back_once(const TempPool& pool) {
  Client(pool).mkdir("rolled-back");
  const Client client(pool);
  client.create("rolled-back/salvaged", "is in lost+found");
  client.create("rolled-back/FIRST-VICTIM", "and so is this");
  damage_name(pool.directory(), "FIRST-VICTIM");
  require(client.open("rolled-back", O_RDONLY).commit().error() == EUCLEAN, "roll back");
  run({built("arckfs"), "run", "--pool", pool.path(), "--", "chmod", "-R", "a+rX",
       "/arckfs/lost+found"});
}

void prepare_for_work(const Client& client) {
  for (const char* path : {"work", "from", "to", "to/gone", "damaged", "renaming"})
    client.mkdir(path);
  for (const char* path : {"work/shadowed", "work/cut", "work/frozen", "work/mapped", "work/joint",
                           "work/patched", "work/orphan", "work/batch", "from/moved",
                           "from/unlinked", "renaming/old", "damaged/SECOND-VICTIM"}) {
    client.create(path, prose(fs::path(path).parent_path(), 3 * kPage));
  }
  client.create("work/batch", prose("batch", 300 * kPage));
  client.root().unlink("to/gone", AT_REMOVEDIR).value();
}

// Copies the pool to `to` while it has one of each kind of work that has not been settled.
void cut_power_at_work(const TempPool& pool, const fs::path& to) {
  Interrupted renaming(pool, 1, [](const Client& client) {
    client.root().rename("renaming/old", client.root(), "renaming/new").value();
  });
  Interrupted batching(pool, 2, [](const Client& client) {
    Edits edits;
    for (off_t page = 0; page < 300; ++page) edits.push_back({page * kPage + 7, "batched"});
    client.open("work/batch").write_batch(ranges_of(edits)).value();
  });
  const Client client(pool);
  const Client other(pool);
  const Client vandal(pool);
  const Client member(pool, 0, "group");
  const Client fellow(pool, 0, "group");

  const arck::File orphan = other.open("work/orphan");
  client.root().unlink("work/orphan").value();
  const arck::Snapshot snapshot = peek(other.open("work/frozen"));
  const arck::File frozen = client.open("work/frozen");
  frozen.truncate(kPage).value();
  frozen.commit().value();  // which retires two pages
  write_at(frozen, 10, "after the snapshot");
  const arck::Mapping mapping = arck::Mapping::map(other.open("work/mapped"), 0, kPage).value();
  std::string_view("stored").copy(mapping.data(), 6);
  mapping.msync().value();
  write_at(client.open("work/mapped"), 100, "written");
  write_at(member.open("work/joint"), 3 * kPage, prose("member", kPage));
  write_at(fellow.open("work/joint"), 4 * kPage, prose("fellow", kPage));
  write_at(client.open("work/shadowed"), kPage - 70, prose("shadow", 200));
  client.open("work/cut").truncate(10).value();
  patch_at(client, client.open("work/patched"), kPage, prose("patch", kPage + 9));
  const arck::Buffer unused = buffer_of(client, 0, "never patched in");

  client.root().rename("from/moved", client.root(), "to/moved").value();
  client.root().unlink("from/unlinked").value();
  client.mkdir("to/new");
  client.create("to/new/file", prose("new", 200 * kPage));
  client.root().setxattr("to/new/file", "user.new", "too").value();
  vandal.root().rename("damaged/SECOND-VICTIM", vandal.root(), "damaged/NO-SUCH-NAME").value();
  damage_name(pool.directory(), "NO-SUCH-NAME");

  copy_devices(pool.directory(), to);
  renaming.finish();
  batching.finish();
}

// Copies the pool to `to` when its recovery has committed a verdict, and applied none of it.
void cut_power_in_recovery(const fs::path& from, const fs::path& to) {
  const TempDirectory scratch;
  copy_devices(from, scratch.path());
  const std::string path = scratch.path() + "/pool";
  auto storage = arckfs_internal::admin::map_out_of_service(path);
  require(storage.ok(), "open");
  const auto& state =
      *reinterpret_cast<const arckfs_state*>(storage->base() + storage->geometry().state * kPage);
  const FenceWatcher watcher([&](Site) {
    if (state.journal != 0 && !fs::exists(to)) copy_devices(scratch.path(), to);
  });
  require(arckfs_internal::admin::check_memory(storage->base(), storage->superblock(),
                                               storage->persistence(), {})
              .ok(),
          "recover");
}

void make_archive(const fs::path& archive) {
  const TempDirectory out;
  const fs::path top = out.path();
  umask(022);
  TempPool pool({.bytes = 16 * kMiB, .persistence = Persistence::kFlush, .mode = 0666});
  lose_a_page(pool);
  require(arckfs_internal::admin::grow_pool(pool.path(), {.bytes = 20 * kMiB}).ok(), "grow");
  require(
      arckfs_internal::admin::grow_pool(pool.path(), {16 * kMiB, {pool.directory() + "/second"}})
          .ok(),
      "add a device");
  make_every_kind_of_file(Client(pool));
  roll_back_once(pool);
  prepare_for_work(Client(pool));
  cut_power_at_work(pool, top / "at-work");
  cut_power_in_recovery(top / "at-work", top / "in-recovery");
  pool.expect_rollbacks(2);
  std::ofstream(top / "listing") << listing_of(Client(pool));
  run({"tar", "--sparse", "--numeric-owner", "--use-compress-program=xz -9e", "-cf",
       fs::absolute(archive), "-C", top, "listing", "at-work", "in-recovery"});
}

}  // namespace
}  // namespace arckfs_test

int main(int argc, char** argv) try {
  if (argc != 2 || geteuid() != 0) throw std::runtime_error("usage, as root: ARCHIVE");
  arckfs_test::make_archive(argv[1]);
  return testing::UnitTest::GetInstance()->Failed() ? EXIT_FAILURE : EXIT_SUCCESS;
} catch (const std::exception& failure) {
  std::cerr << "make-released-pools: " << failure.what() << '\n';
  return EXIT_FAILURE;
}
