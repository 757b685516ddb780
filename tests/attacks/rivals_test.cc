// Attacks on a client that is at work meanwhile.
#include <arckfs/zerocopy.h>
#include <gtest/gtest.h>

#include <arckfs/kvfs.hpp>

#include "corestate/base/hash.h"
#include "libfs/api/parts.h"
#include "libfs/mmap/mapped_file.h"
#include "tests/attacks/scene.h"

namespace arckfs_test {
namespace {

class Rivals : public testing::Test {
 protected:
  void TearDown() override {
    victim_.reset();
    attacker_.reset();
    EXPECT_EQ(stage_->fsck().problem_count, 0U);
    EXPECT_TRUE(stage_->state().rollbacks == 0 ||
                arckfs_rollback_of_age(&stage_->state(), 0)->uid == kAttacker);
  }

  Client& inside() const { return *attacker_->fs->client(); }
  arckfs_reply ask(const arckfs_request& request) const {
    arckfs_reply reply;
    std::ignore = Call(inside()).request(request, reply);
    return reply;
  }
  arckfs_reply grant(arckfs_grant_purpose purpose, uint32_t pages) const {
    arckfs_request request = new_request(ARCKFS_OP_GRANT);
    request.grant = {purpose, pages, pages, ARCKFS_ANYWHERE, 0};
    return ask(request);
  }
  arckfs_reply lease(const arckfs_handle& file, arckfs_lease_mode mode, uint64_t join = 0) const {
    arckfs_request request = new_request(ARCKFS_OP_LEASE);
    request.lease = {file, 0, 0, 0, join, mode, 0, 0};
    return ask(request);
  }
  arckfs_handle handle(const char* path) const {
    return attacker_->root.open(path, O_PATH).value().get()->own.file;
  }
  arckfs_inode_page& inode(const arckfs_handle& file) const {
    return inside().pool().inode_page(InodeNumber{file.inode});
  }
  uint32_t free_pages() const { return arckfs_free_pages(&stage_->tables()); }

  std::unique_ptr<Stage> stage_ = Scene::make_stage(Scene::pristine());
  std::unique_ptr<Visitor> victim_ = std::make_unique<Visitor>(*stage_, kVictim);
  std::unique_ptr<Visitor> attacker_ = std::make_unique<Visitor>(*stage_, kAttacker);
};

TEST_F(Rivals, SpendingTheReserveGetsNobodyElseRolledBack) {
  const arckfs_handle file = handle("other/file");
  ASSERT_EQ(lease(file, ARCKFS_WRITE).result, 0);
  const arck::File honest = victim_->root.open("victim/new", O_RDWR | O_CREAT).value();
  honest.fallocate(0, 0, 4 << 20).value();

  const arckfs_grant_reply taken = grant(ARCKFS_TO_OVERWRITE, free_pages()).grant;
  ASSERT_NE(taken.from_reserve, 0U);
  inode(file).direct[1].pages = taken.extents[0].first;
  attacker_.reset();
  stage_->reap();
  EXPECT_EQ(arckfs_rollback_of_age(&stage_->state(), 0)->rule,
            static_cast<uint32_t>(Rule::kReserveSpent));
  EXPECT_EQ(honest.commit().error(), 0);
}

TEST_F(Rivals, ABufferCannotKeepTheReserve) {
  const uint32_t before = free_pages();
  const arckfs_extent taken = grant(ARCKFS_TO_OVERWRITE, before).grant.extents[0];
  inside().control.pins[0] = arckfs_pin_word(ARCKFS_PIN_BUFFER, taken);
  inside().control.pins_used = 1;
  ASSERT_EQ(Call(inside()).surrender(), kDone);
  EXPECT_EQ(free_pages(), before);
}

TEST_F(Rivals, ABufferCannotKeepALog) {
  const uint32_t before = free_pages();
  inside().control.pins[0] =
      arckfs_pin_word(ARCKFS_PIN_BUFFER, grant(ARCKFS_TO_LOG, 1).grant.extents[0]);
  inside().control.pins_used = 1;
  ASSERT_EQ(Call(inside()).surrender(), kDone);
  EXPECT_EQ(free_pages(), before);
}

TEST_F(Rivals, LogsAreLimited) {
  uint32_t logs = 0;
  while (grant(ARCKFS_TO_LOG, 1).result == 0) ++logs;
  EXPECT_EQ(logs, 2U * ARCKFS_MAX_WORKERS);
}

TEST_F(Rivals, ADirectoryThatCannotBeSearchedDoesNotLeadToItsParent) {
  victim_->root.mkdir("public/box", 0700).value();
  victim_->root.mkdir("victim/papers", 0755).value();
  const arckfs_handle box = handle("public/box");
  victim_->root.rename("public/box", victim_->root, "victim/papers/box").value();
  const arckfs_reply reply = lease(box, ARCKFS_READ);
  ASSERT_EQ(reply.result, 0);
  EXPECT_EQ(lease(reply.lease.parent, ARCKFS_READ).result, -EKEYREJECTED);
}

TEST_F(Rivals, ANumberAloneDisturbsNoLease) {
  const arck::File directory = victim_->root.open("victim/inner", O_RDONLY).value();
  victim_->write("victim/inner/new", "text");
  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = ARCKFS_PRIV_RMDIR;
  request.privileged.from = {handle("mine"), directory.get()->node()->inode, 1, "x"};
  EXPECT_EQ(ask(request).result, -EAGAIN);
  EXPECT_EQ(victim_->fs->client()->leases.of(directory.get()->node()->token).mode(), ARCKFS_WRITE);
}

TEST_F(Rivals, OnlyItsParentsWriterClaimsADirectory) {
  const arckfs_handle root = handle(".");
  const arckfs_handle theirs = handle("public");
  const arckfs_handle own = handle("mine/full");
  const uint64_t writer = lease(handle("mine"), ARCKFS_WRITE).lease.token;
  EXPECT_EQ(lease(root, ARCKFS_CLAIM, writer).result, -EAGAIN);
  EXPECT_EQ(lease(theirs, ARCKFS_CLAIM, writer).result, -EAGAIN);
  EXPECT_EQ(lease(own, ARCKFS_CLAIM, writer).result, 0);
}

TEST_F(Rivals, AGuessDoesNotKeepADeletedFile) {
  const arckfs_handle secret = victim_->root.open("victim/secret", O_PATH).value().get()->own.file;
  inside().control.opens[9] = {secret.generation, secret.inode, 0, 0, 0, 0};
  victim_->root.unlink("victim/secret").value();
  victim_.reset();
  stage_->reap();
  EXPECT_EQ(arckfs_inode(&stage_->tables(), secret.inode), nullptr);
}

TEST_F(Rivals, AFirstLinkDoesNotKeepAForgedGroup) {
  const arck::File file = attacker_->root.open("mine", O_TMPFILE | O_RDWR).value();
  inode(file.get()->own.file).head.owner = join_halves(kAttacker, kVictim);
  EXPECT_EQ(file.link("", attacker_->root, "mine/forged", AT_EMPTY_PATH).error(), EXDEV);
  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);  // what the library would not ask for
  request.privileged.kind = ARCKFS_PRIV_FIRST_LINK;
  request.privileged.file = file.get()->own.file;
  request.privileged.to = {handle("mine"), 0, 6, "forged"};
  ASSERT_EQ(ask(request).result, 0);
  EXPECT_EQ(victim_->root.stat("mine/forged")->st_gid, kAttacker);
}

TEST_F(Rivals, AFirstLinkDoesNotReviveAnothersFile) {
  const arck::File open = victim_->root.open("public/scratch", O_RDWR | O_CREAT, 0666).value();
  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = ARCKFS_PRIV_FIRST_LINK;
  request.privileged.file = handle("public/scratch");
  request.privileged.to = {handle("mine"), 0, 1, "x"};
  victim_->root.unlink("public/scratch").value();
  EXPECT_EQ(ask(request).result, -ENOENT);
}

TEST_F(Rivals, AnExchangeMakesNoCycleAndRespectsAStickyDirectory) {
  attacker_->root.mkdir("mine/full/inner").value();
  ASSERT_EQ(Call(inside()).surrender(), kDone);
  const auto exchange = [&](const char* directory, const std::string& other) {
    const arckfs_handle file = handle((directory + ("/" + other)).c_str());
    arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
    request.privileged = {ARCKFS_PRIV_EXCHANGE,
                          0,
                          file,
                          {},
                          {handle("mine"), handle("mine/full").inode, 4, "full"},
                          {handle(directory), file.inode, static_cast<uint8_t>(other.size()), ""}};
    other.copy(request.privileged.to.name, other.size());
    return ask(request).result;
  };
  EXPECT_EQ(exchange("mine/full", "inner"), -EINVAL);
  EXPECT_EQ(exchange("shared", "theirs"), -EPERM);
  EXPECT_EQ(exchange("public", "notice"), -EACCES);
  EXPECT_EQ(exchange("other", "file"), 0);
}

TEST_F(Rivals, ABatchOrAViewIsNotLedIntoAnotherFile) {
  victim_->write("public/both", "abcd", 0, 0666);
  const arck::File file = victim_->root.open("public/both", O_RDWR).value();
  arck::View view = file.view(0, 4).value();
  const arckfs_handle secret = victim_->root.open("victim/secret", O_PATH).value().get()->own.file;
  const arckfs_handle both = handle("public/both");
  const auto mislead = [&] {
    ASSERT_EQ(lease(both, ARCKFS_WRITE).result, 0);
    inode(both).direct[0].pages |= join_halves(0, inode(secret).direct[0].pages);
  };
  mislead();
  view.data()[0] = 'A';
  EXPECT_EQ(view.msync().error(), 0);
  mislead();
  EXPECT_EQ(file.write_batch({{1, "B", 1}, {3, "D", 1}}).error(), 0);

  Tree after = victim_->tree();
  EXPECT_TRUE(after["/public/both"].ends_with("ABcD"));
  EXPECT_EQ(after["/victim/secret"], Scene::before().at("/victim/secret"));
  EXPECT_EQ(stage_->state().rollbacks, 2U);
}

TEST_F(Rivals, KvfsNeverFollowsAnIndexThatWasNotVerified) {
  const arck::Kv store = arck::Kv::open(victim_->root.open("other", O_PATH).value()).value();
  ASSERT_EQ(store.get("file").value(), "o");
  const arckfs_handle secret = victim_->root.open("victim/secret", O_PATH).value().get()->own.file;
  const arckfs_handle file = handle("other/file");
  ASSERT_EQ(lease(file, ARCKFS_WRITE).result, 0);
  inode(file).direct[0] = inode(secret).direct[0];
  EXPECT_EQ(store.get("file").value(), "o");
  EXPECT_EQ(stage_->state().rollbacks, 1U);
}

TEST_F(Rivals, FpfsForgetsAPathThroughADirectoryThatWasRolledBack) {
  ASSERT_TRUE(victim_->fs->resolver.start(*load_libfs("fpfs")).ok());
  ASSERT_EQ(victim_->root.stat("mine/full/file").error(), 0);
  attacker_->root.rename("mine/full", attacker_->root, "mine/kept").value();
  EXPECT_EQ(victim_->root.stat("mine/full/file").error(), ENOENT);

  attacker_->root.rename("mine/kept", attacker_->root, "mine/undone").value();
  inode(handle("mine")).spare[0] = 1;
  EXPECT_EQ(victim_->root.stat("mine/undone/file").error(), ENOENT);
  EXPECT_EQ(victim_->root.stat("mine/kept/file").error(), 0);
  EXPECT_EQ(stage_->state().rollbacks, 1U);
}

// The attacker may write the file, but must copy its pages first. Only an MMU stops a plain store.
class Snapshot : public Rivals {
 protected:
  void SetUp() override {
    const arck::File file = victim_->root.open("mine/small", O_RDONLY).value();
    ASSERT_EQ(arckfs_peek(file.get(), 0, kText.size(), &snapshot_), kText.size());
    file_ = handle("mine/small");
    ASSERT_EQ(inside().leases.of(Token{lease(file_, ARCKFS_WRITE).lease.token}).policy(),
              ARCKFS_COPY_FIRST);
  }

  void expect_unchanged_after_its_death(Rule verdict = Rule::kNone) {
    attacker_.reset();
    stage_->reap();
    EXPECT_EQ(arckfs_rollback_of_age(&stage_->state(), 0)->rule, static_cast<uint32_t>(verdict));
    EXPECT_TRUE(std::string_view(static_cast<const char*>(snapshot_), kText.size()) == kText);
  }

  const std::string kText = std::string(6000, 's');
  const void* snapshot_ = nullptr;
  arckfs_handle file_{};
};

TEST_F(Snapshot, IsNotFoldedInto) {
  for (arckfs_entry& entry : std::span(inode(file_).direct, 2)) {
    entry = {join_halves(entry.pages, grant(ARCKFS_TO_GROW, 1).grant.extents[0].first), 1};
  }
  expect_unchanged_after_its_death();
}

TEST_F(Snapshot, IsNotZeroedPastTheEndOrFreed) {
  inode(file_).head.size = 10;
  inode(file_).direct[1] = {};
  expect_unchanged_after_its_death();
}

TEST_F(Snapshot, AloneKeepsWhatADeadWriterCutOff) {
  inode(file_).head.size = kPageBytes;
  expect_unchanged_after_its_death();
  constexpr size_t kPagesLeft = 2;  // one of data, and one of extended attributes
  EXPECT_EQ(victim_->root.stat("mine/small")->st_blocks, kPagesLeft * kPageBytes / S_BLKSIZE);
}

TEST_F(Snapshot, IsNotWrittenByALog) {
  auto& log = inside().pool().at<arckfs_log_page>(
      PageNumber{grant(ARCKFS_TO_LOG, 1).grant.extents[0].first});
  log.used = 2;
  log.words[0] = uint64_t{8} << 48 | inode(file_).direct[0].pages * kPageBytes;
  log.checksum = checksum(&log.used, 24) | 1;
  expect_unchanged_after_its_death();
}

TEST_F(Snapshot, DoesNotLetAShadowKeepTheReserve) {
  arckfs_entry& entry = inode(file_).direct[0];
  entry.pages |= join_halves(0, grant(ARCKFS_TO_OVERWRITE, free_pages()).grant.extents[0].first);
  expect_unchanged_after_its_death(Rule::kReserveSpent);
}

// The victim has mapped a file that the attacker may write.
class Mapped : public Rivals {
 protected:
  void SetUp() override {
    mapped_.emplace(victim_->root.open("mine/small", O_RDONLY).value().release());
    ASSERT_EQ(mapped_->pin(ARCKFS_PIN_MAPPING), 0);
    ASSERT_EQ(mapped_->locate(0, 1, true, runs_), 0);
    file_ = handle("mine/small");
  }
  void TearDown() override {
    mapped_.reset();
    Rivals::TearDown();
  }

  int map(const arckfs_handle& file, arckfs_pin_kind kind, uint32_t pages = 1) const {
    arckfs_request request = new_request(ARCKFS_OP_MAP);
    request.map = {file, {0, pages}, kind, 0, 1};
    inside().control.pins_used = 1;
    return ask(request).result;
  }
  uint8_t role_after_its_death() {
    attacker_.reset();
    stage_->reap();
    return stage_->tables().owners[runs_[0].first].role;
  }

  std::optional<MappedFile> mapped_;
  std::vector<arckfs_extent> runs_;
  arckfs_handle file_{};
};

TEST_F(Mapped, KeepsAPageThatItsWriterDropsFromBeingReused) {
  ASSERT_EQ(lease(file_, ARCKFS_WRITE).result, 0);
  inode(file_).direct[0] = {};
  EXPECT_EQ(role_after_its_death(), ARCKFS_RETIRED);
  mapped_.reset();
  stage_->reap();
  EXPECT_EQ(stage_->tables().owners[runs_[0].first].role, ARCKFS_FREE);
}

TEST_F(Mapped, IsNotMovedByAShadow) {
  ASSERT_EQ(lease(file_, ARCKFS_WRITE).result, 0);
  arckfs_entry& entry = inode(file_).direct[0];
  entry = {join_halves(entry.pages, grant(ARCKFS_TO_GROW, 1).grant.extents[0].first), ~0ULL};
  EXPECT_EQ(role_after_its_death(), ARCKFS_DATA);
}

TEST_F(Mapped, NeedsTheAccessThatItGives) {
  victim_->root.chmod("victim", 0711).value();
  EXPECT_EQ(map(handle("victim/secret"), ARCKFS_PIN_MAPPING), -EACCES);
  EXPECT_EQ(map(handle("victim/secret"), ARCKFS_PIN_COPY), -EACCES);
  EXPECT_EQ(map(handle("public/notice"), ARCKFS_PIN_WRITABLE_MAPPING), -EACCES);
  EXPECT_EQ(map(handle("public/notice"), ARCKFS_PIN_WRITABLE_COPY), -EACCES);
  EXPECT_EQ(map(handle("mine"), ARCKFS_PIN_WRITABLE_MAPPING), -ENODEV);
  EXPECT_EQ(map(file_, ARCKFS_PIN_BUFFER), -EINVAL);
  EXPECT_EQ(map(file_, ARCKFS_PIN_MAPPING, ~0U), -EINVAL);
  EXPECT_EQ(map(file_, ARCKFS_PIN_WRITABLE_COPY), -EBUSY);
  EXPECT_EQ(map(handle("public/notice"), ARCKFS_PIN_MAPPING), 0);
}

TEST_F(Mapped, AForgedPinCountsForNothing) {
  const arck::File notice = victim_->root.open("public/notice", O_RDWR).value();
  const InodeNumber number = notice.get()->node()->inode;
  inside().control.pins[0] = arckfs_pin_word(ARCKFS_PIN_WRITABLE_MAPPING, {number, 1});
  inside().control.pins_used = 1;
  ASSERT_EQ(lease(handle("public/notice"), ARCKFS_READ).result, 0);
  ASSERT_EQ(Call(inside()).surrender(true), kDone);
  notice.pwrite("x", 1, 0).value();
  EXPECT_FALSE(victim_->fs->client()->leases.of(notice.get()->node()->token).is_mapped());
}

TEST_F(Mapped, ACopyThatIsNeverGivenUpIsPassedBy) {
  ASSERT_EQ(map(handle("public/notice"), ARCKFS_PIN_COPY), 0);
  victim_->write("public/notice", "new");
  EXPECT_EQ(inside().control.pins[0] & (ARCKFS_COPY_HELD | ARCKFS_COPY_WANTED), ARCKFS_COPY_WANTED);
  EXPECT_EQ(lease(handle("public/notice"), ARCKFS_WRITE).result, -EACCES);
}

TEST_F(Mapped, AWritableCopyThatWasPassedByIsToldAndMayStillWrite) {
  mapped_.reset();
  ASSERT_EQ(map(file_, ARCKFS_PIN_WRITABLE_COPY), 0);
  EXPECT_EQ(lease(file_, ARCKFS_WRITE).result, 0);
  victim_->tree();
  EXPECT_EQ(inside().control.pins[0] & ARCKFS_COPY_HELD, 0U);
  EXPECT_EQ(lease(file_, ARCKFS_WRITE).result, 0);
}

// Both users have a trust group, of the same name.
class Groups : public Rivals {
 protected:
  void SetUp() override {
    victim_ = std::make_unique<Visitor>(*stage_, kVictim, "team");
    attacker_ = std::make_unique<Visitor>(*stage_, kAttacker, "team");
    accomplice_.emplace(*stage_, kAttacker, "team");
  }
  void TearDown() override {
    accomplice_.reset();
    Rivals::TearDown();
  }

  static PageNumber page_of(const Visitor& holder) {
    arckfs_request request = new_request(ARCKFS_OP_GRANT);
    request.grant = {ARCKFS_TO_GROW, 1, 1, ARCKFS_ANYWHERE, 0};
    arckfs_reply reply;
    std::ignore = Call(*holder.fs->client()).request(request, reply);
    return PageNumber{reply.grant.extents[0].first};
  }
  Rule verdict_on(const char* path, size_t index, PageNumber page) {
    const arckfs_handle file = handle(path);
    const uint64_t token = lease(file, ARCKFS_WRITE).lease.token;
    inode(file).direct[index].pages = page;
    return Call(inside()).settle(Token{token}).ok()
               ? Rule::kNone
               : static_cast<Rule>(arckfs_rollback_of_age(&stage_->state(), 0)->rule);
  }

  std::optional<Visitor> accomplice_;
};

TEST_F(Groups, OnlyAMembersPageMayGoInAFileAndNoneInADirectory) {
  EXPECT_EQ(verdict_on("mine/small", 5, page_of(*accomplice_)), Rule::kNone);
  EXPECT_EQ(verdict_on("mine/full", 1, page_of(*accomplice_)), Rule::kForeignPage);
  EXPECT_EQ(verdict_on("mine/small", 6, page_of(*victim_)), Rule::kForeignPage);
  EXPECT_EQ(accomplice_->root.commit().error(), EUCLEAN);
  EXPECT_EQ(victim_->root.commit().error(), 0);
}

TEST_F(Groups, AnotherUserGetsNoSeat) {
  victim_->write("public/notice", "unverified");
  const uint64_t before = stage_->state().verifications;
  const uint64_t token = lease(handle("public/notice"), ARCKFS_READ).lease.token;
  EXPECT_EQ(inside().leases.of(Token{token}).holder(), ARCKFS_ONE_CLIENT);
  EXPECT_GT(stage_->state().verifications, before);
}

TEST_F(Groups, ALogReachesNoOtherGroup) {
  victim_->write("public/notice", "intact");
  const arck::File notice = victim_->root.open("public/notice", O_RDONLY).value();
  auto& log = inside().pool().at<arckfs_log_page>(
      PageNumber{grant(ARCKFS_TO_LOG, 1).grant.extents[0].first});
  log.used = 2;
  log.words[0] = ARCKFS_LOG_ZEROS | uint64_t{8} << 48 | notice.get()->node()->inode * kPageBytes;
  log.checksum = checksum(&log.used, 24) | 1;
  attacker_.reset();
  stage_->reap();
  EXPECT_NE(notice.stat()->st_size, 0);
}

TEST_F(Groups, AMemberThatKeepsALockIsEvictedAndLosesIt) {
  const arck::File file = attacker_->root.open("mine/small", O_RDWR).value();
  accomplice_->write("mine/small", "by the first");
  file.pwrite("B", 1, 0).value();
  Node& node = *file.get()->node();
  Call stuck(inside());
  const auto outcome = FileScope::under(stuck, node, node.token, [&](const FileScope& scope) {
    stuck.range_lock(node, 0, 1).lock();
    while (!scope.evicted()) static_cast<void>(victim_->root.stat("mine/small"));
    accomplice_->write("mine/small", "by the last");
    EXPECT_NE(victim_->tree().at("/mine/small").find("by the last"), std::string::npos);
    return kDone;
  });
  EXPECT_EQ(outcome, kRetry);
}

}  // namespace
}  // namespace arckfs_test
