// A call that is stuck in a new file holds up only that file, wherever its set can be settled
// around it. Either way it then takes effect whole.
#include "tests/library/fixture.h"
#include "tests/library/users.h"
#include "tests/rig/insides.h"
#include "tests/support/stalls.h"

namespace arckfs_test {
namespace {

using Steps = std::function<void(const Client&)>;

// A process that runs `prepare`, and then stops after the first store that `call` makes under a
// file's lease, until it is released.
class Staller final : arckfs_internal::Recorder {
 public:
  Staller(const TempPool& pool, const Steps& prepare, const Steps& call,
          const std::optional<User>& user = {})
      : process_([&] {
          if (user) become(*user);
          arckfs_internal::Medium::next_recorder = this;
          const Client client(pool);
          prepare(client);
          control_ = &client.pool().get()->client()->control;
          call(client);
        }) {
    stuck_.wait(process_);
  }

  void finish() {
    released_.set();
    process_.join();
  }

 private:
  void stored(uint64_t, size_t) override {
    if (control_ == nullptr) return;
    for (const arckfs_worker& worker : std::span(control_->workers, control_->workers_used)) {
      if (worker.announced == 0 || worker.announced == ARCKFS_GRANT_SLOT + 1) continue;
      stuck_.set();
      released_.wait();
    }
  }
  void written_back(uint64_t, size_t, arckfs_internal::Site) override {}
  void fenced(arckfs_internal::Site) override {}

  const arckfs_control* control_ = nullptr;
  const Event stuck_;
  const Event released_;
  Child process_;
};

struct StuckCall : testing::Test {
  StuckCall() {
    const Client client(pool);
    client.mkdir("d");
    client.create("d/old", "old");
  }

  static void make_new_files(const Client& client) {
    client.create("d/sibling", "sibling");
    client.create("d/file", "first");
    for (const char* path : {"d/box", "d/crate"}) client.mkdir(path);
    client.create("d/box/inner", "inner");
  }
  static void and_remove_an_adopted_one(const Client& client) {
    make_new_files(client);
    client.root().unlink("d/old").value();
  }
  static void create_in_the_box(const Client& client) { client.create("d/box/late", "late"); }

  // A call that waited for the stuck one would never end, so a signal makes it fail.
  void use_the_directory(const Names& expected) const {
    const Ticker watchdog(std::chrono::seconds(60), 0);
    const Client client(pool);
    EXPECT_EQ(client.list("d"), expected);
    EXPECT_EQ(client.read("d/sibling"), "sibling");
    write_at(client.open("d/sibling"), 0, "S");
    client.create("d/rival", "rival");
    EXPECT_EQ(Client(pool).read("d/rival"), "rival");
  }

  void expect_to_wait_for(const std::string& path) const {
    const Client client(pool);
    const Ticker ticker(std::chrono::milliseconds(10), 0);
    EXPECT_EQ(error_name(error_of_wait([&] { return client.root().stat(path).error(); })), "EINTR")
        << path;
  }

  void expect_the_box_to_be_whole() const {
    const Client client(pool);
    EXPECT_EQ(client.list("d/box"), (Names{"inner", "late"}));
    EXPECT_EQ(client.read("d/box/inner"), "inner");
    EXPECT_EQ(client.read("d/box/late"), "late");
  }

  const TempPool pool{{.bytes = 64 * kMiB, .mode = 0666}};
  const Names all{"box", "crate", "file", "old", "sibling"};
  const std::string data = pattern(1, 20 * kKiB);
  const Steps write_the_file = [this](const Client& client) {
    write_at(client.open("d/file"), 2, data);
  };
};

TEST_F(StuckCall, InANewFileHoldsUpNeitherItsDirectoryNorItsSiblings) {
  Staller writer(pool, make_new_files, write_the_file);
  use_the_directory(all);
  EXPECT_EQ(Client(pool).read("d/box/inner"), "inner");
  expect_to_wait_for("d/file");
  writer.finish();
  EXPECT_EQ(Client(pool).read("d/file"), "fi" + data);
  EXPECT_EQ(Client(pool).read("d/sibling"), "Sibling");
}

TEST_F(StuckCall, InANewFileHoldsUpNoRemovalInItsSet) {
  Staller writer(pool, and_remove_an_adopted_one, write_the_file);
  use_the_directory({"box", "crate", "file", "sibling"});
  writer.finish();
  EXPECT_EQ(Client(pool).read("d/file"), "fi" + data);
}

TEST_F(StuckCall, InANewDirectoryHoldsUpNeitherItsParentNorItsSiblings) {
  Staller creator(pool, make_new_files, create_in_the_box);
  use_the_directory(all);
  EXPECT_EQ(Client(pool).read("d/file"), "first");
  expect_to_wait_for("d/box/inner");
  creator.finish();
  expect_the_box_to_be_whole();
}

TEST_F(StuckCall, BetweenTwoNewDirectoriesHoldsUpOnlyThose) {
  Staller mover(pool, make_new_files, [](const Client& client) {
    client.root().rename("d/box/inner", client.root(), "d/crate/moved").value();
  });
  use_the_directory(all);
  for (const char* path : {"d/box", "d/crate"}) expect_to_wait_for(path);
  mover.finish();
  EXPECT_EQ(Client(pool).list("d/box"), Names{});
  EXPECT_EQ(Client(pool).read("d/crate/moved"), "inner");
}

TEST_F(StuckCall, InANewDirectoryHoldsUpASetThatHasRemovedAnAdoptedFile) {
  Staller creator(pool, and_remove_an_adopted_one, create_in_the_box);
  expect_to_wait_for("d/sibling");
  creator.finish();
  use_the_directory({"box", "crate", "file", "sibling"});
  expect_the_box_to_be_whole();
}

TEST_F(StuckCall, InANewDirectoryHoldsUpASetThatMayGiveAnotherGroup) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  ASSERT_OK(Client(pool).root().chown("d", 0, kTeam));
  ASSERT_OK(Client(pool).root().chmod("d", 02777));
  Staller creator(pool, make_new_files, create_in_the_box, carol());
  expect_to_wait_for("d/sibling");
  creator.finish();
  use_the_directory(all);
  expect_the_box_to_be_whole();
  EXPECT_EQ(Client(pool).stat("d/box/late").st_gid, kTeam);
}

TEST_F(StuckCall, InANewSymbolicLinkHoldsUpItsSet) {
  const auto prepare = [](const Client& client) {
    make_new_files(client);
    ASSERT_EQ(arckfs_symlink("file", client.root().get(), "d/link"), 0);
  };
  Staller toucher(pool, prepare, [](const Client& client) {
    const std::array<timespec, 2> times{{{5, 0}, {7, 0}}};
    ASSERT_EQ(arckfs_utimens(client.root().get(), "d/link", times.data(), AT_SYMLINK_NOFOLLOW), 0);
  });
  expect_to_wait_for("d/sibling");
  toucher.finish();
  EXPECT_EQ(Client(pool).read("d/link"), "first");
  EXPECT_EQ(Client(pool).root().stat("d/link", AT_SYMLINK_NOFOLLOW)->st_mtim.tv_sec, 7);
}

}  // namespace
}  // namespace arckfs_test
