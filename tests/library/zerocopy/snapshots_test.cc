// A snapshot is the file's own pages, never changes, and gives them back when it ends.
#include <arckfs/process.h>

#include <csignal>

#include "tests/library/users.h"
#include "tests/library/zerocopy/scene.h"

namespace arckfs_test {
namespace {

static_assert(!std::is_copy_constructible_v<arck::Snapshot> &&
              std::is_nothrow_move_assignable_v<arck::Snapshot>);

struct Snapshots : Scene {
  // Whether a store to the pool shows in the snapshot, whose first whole page starts at `at`.
  bool is_in_place(const arck::Snapshot& snapshot, size_t at = 0) const {
    const RawPool raw(pool);
    const std::vector<char*> pages = raw.find(snapshot.text().substr(at));
    if (pages.size() != 1) return false;
    const char byte = std::exchange(*pages[0], '\0');
    const bool shows = *static_cast<const volatile char*>(snapshot.data() + at) == '\0';
    *pages[0] = byte;
    return shows;
  }

  // Every other page is a hole, so each page is a piece.
  static std::string write_comb(const arck::File& file, int64_t teeth) {
    std::string text;
    for (int64_t i = 0; i < teeth; ++i) {
      const std::string tooth = pattern(i, kPage);
      write_at(file, 2 * i * kPage, tooth);
      text += tooth + std::string(kPage, '\0');
    }
    file.truncate(2 * teeth * kPage).value();
    return text;
  }

  const std::string original = pattern(1, 5 * kPage + 1001);
  const std::string large = pattern(2, 4 * kMiB);
};

TEST_F(Snapshots, HoldWhatAReadWouldAtAnyOffset) {
  const std::string text = pattern(1, 2 * kMiB + 77);
  one.create("f", text);
  for (const Client* client : {&one, &two}) {
    const arck::File file = client->open("f", O_RDONLY);
    for (const off_t offset : {0L, 1L, kPage - 1, kPage, 512 * kKiB - 3, 2 * kMiB + 76}) {
      for (const size_t bytes : {1L, 64L, kPage, kPage + 1, kMiB + 5, SSIZE_MAX}) {
        EXPECT_BYTES(peek(file, offset, bytes).text(), text.substr(offset, bytes))
            << bytes << " at " << offset;
      }
    }
    EXPECT_EQ(file.lseek(0, SEEK_CUR).value(), 0);
  }
}

TEST_F(Snapshots, AreNullAtTheEndOfTheFile) {
  const arck::File file = one.create("f", "text");
  for (const auto& [offset, bytes] : {std::pair<off_t, size_t>{4, 1}, {kGiB, 100}, {1, 0}}) {
    const void* out = &file;
    EXPECT_EQ(arckfs_peek(file.get(), offset, bytes, &out), 0);
    EXPECT_EQ(out, nullptr);
  }
}

TEST_F(Snapshots, ShowOverwritesThatWereStillInShadows) {
  const arck::File file = one.create("f", original);
  const Edits edits{{70, pattern(2, 100)}, {kPage - 5, pattern(3, 2 * kPage)}, {100, "again"}};
  for (const auto& [offset, data] : edits) write_at(file, offset, data);
  EXPECT_BYTES(peek(file).text(), edited(original, edits));
}

TEST_F(Snapshots, ShowHolesAsZerosEvenOnceTheyAreFilled) {
  const arck::File file = one.create("f");
  const Edits edits{{kPage + 5, "near"}, {3 * kMiB, pattern(1, kPage + 1)}};
  ASSERT_OK(file.write_batch(ranges_of(edits), 5 * kMiB));
  const arck::Snapshot whole = peek(file);
  const arck::Snapshot hole = peek(file, kMiB + 1, 3 * kPage);
  write_at(two.open("f"), 0, large);
  EXPECT_BYTES(whole.text(), edited("", edits, 5 * kMiB));
  EXPECT_BYTES(hole.text(), std::string(3 * kPage, '\0'));
}

TEST_F(Snapshots, ReachTheFarEndOfTheLargestFile) {
  const off_t offset = 16 * kKiB * kGiB - 4 * kPage;
  const arck::File file = one.create("f");
  write_at(file, offset, pattern(1, 3 * kPage));
  const arck::Snapshot snapshot = peek(file, offset - 10);
  for (const int seed : {2, 3}) write_at(file, offset, pattern(seed, 3 * kPage));
  EXPECT_BYTES(snapshot.text(), std::string(10, '\0') + pattern(1, 3 * kPage));
}

TEST_F(Snapshots, AreNoCopy) {
  const arck::File file = one.create("f", large);
  EXPECT_TRUE(is_in_place(peek(file)));
  EXPECT_TRUE(is_in_place(peek(two.open("f", O_RDONLY), 100, 2 * kPage), kPage - 100));
  const int64_t before = room(two);
  const arck::Snapshot snapshot = peek(file);
  EXPECT_GT(room(two), before - 64 * kKiB);
}

TEST_F(Snapshots, JoinScatteredPagesWithoutACopy) {
  const arck::File file = one.create("f");
  const std::string text = pattern(1, 16 * kPage);
  for (off_t at = 15 * kPage; at >= 0; at -= kPage) write_at(file, at, text.substr(at, kPage));
  const arck::Snapshot snapshot = peek(file, 1);
  EXPECT_BYTES(snapshot.text(), text.substr(1));
  EXPECT_TRUE(is_in_place(snapshot, 9 * kPage - 1));
}

TEST_F(Snapshots, OfVeryManyPiecesAreACopyThatBehavesTheSame) {
  const arck::File file = one.create("f");
  const std::string text = write_comb(file, 2500);
  arck::Snapshot snapshot = peek(file, 1);
  EXPECT_FALSE(is_in_place(snapshot, 2 * kPage - 1));
  EXPECT_EQ(signal_from_store(snapshot.data()), SIGSEGV);
  two.create("f", "new");
  EXPECT_BYTES(snapshot.text(), text.substr(1));
  EXPECT_EQ(arckfs_unpeek(snapshot.release()), 0);
}

TEST_F(Snapshots, FaultOnAStore) {
  const arck::File file = one.create("f");
  const std::string text = write_comb(file, 3);
  for (const size_t bytes : {size_t{10}, size_t{kPage}, text.size()}) {
    const arck::Snapshot snapshot = peek(file, 0, bytes);
    write_at(file, 0, text);  // so that the client may write the file
    for (const size_t at : {size_t{0}, bytes / 2, bytes - 1}) {
      EXPECT_EQ(signal_from_store(snapshot.data() + at), SIGSEGV) << at << " of " << bytes;
    }
    EXPECT_BYTES(snapshot.text(), text.substr(0, bytes));
  }
  EXPECT_BYTES(two.read("f"), text);
}

TEST_F(Snapshots, AreUnchangedByWhateverAnyoneDoesToTheFile) {
  std::vector<Change> changes = changes_of_data();
  for (const Change& change : changes_of_name()) changes.push_back(change);
  for (const auto& [name, make] : changes) {
    for (const Client* changer : {&one, &two}) {
      SCOPED_TRACE(name + std::string(changer == &one ? ", by its holder" : ", by another"));
      // The change has the same effect as it has without a snapshot.
      const auto result = [&] { return one.exists("f") ? one.read("f") : "no file"; };
      one.create("f", original);
      make(*changer);
      const std::string expected = result();

      const arck::Snapshot whole = peek(one.create("f", original));
      const arck::Snapshot part = peek(one.open("f"), kPage + 50, 100);
      make(*changer);
      changer->create("reuse", pattern(9, 64 * kPage));
      EXPECT_BYTES(whole.text(), original);
      EXPECT_BYTES(result(), expected);
      ASSERT_OK(changer->root().unlink("reuse"));
      ASSERT_OK(changer->root().commit());
      EXPECT_BYTES(whole.text(), original);
      EXPECT_BYTES(part.text(), original.substr(kPage + 50, 100));
    }
  }
}

TEST_F(Snapshots, OfEachVersionLiveSideBySide) {
  const std::array files{one.create("f", original), two.open("f")};
  std::vector<std::pair<arck::Snapshot, std::string>> versions;
  std::string text = original;
  for (int i = 0; i < 24; ++i) {
    versions.emplace_back(peek(files.at(i % 2)), text);
    const Edit edit{i * 900, pattern(i + 10, 1500)};
    write_at(files.at(i / 2 % 2), edit.offset, edit.data);
    text = edited(text, {edit});
    if (i % 3 == 2) versions.erase(versions.begin() + i / 3);
  }
  room(one);
  for (const auto& [snapshot, expected] : versions) EXPECT_BYTES(snapshot.text(), expected);
  EXPECT_BYTES(two.read("f"), text);
}

TEST_F(Snapshots, OfTheSameBytesEndOneAtATime) {
  const arck::File file = one.create("f", original);
  arck::Snapshot first = peek(file);
  const arck::Snapshot second = peek(file);
  two.create("f");
  first = {};
  room(two);
  EXPECT_BYTES(second.text(), original);
}

TEST_F(Snapshots, MayBeVeryMany) {
  const arck::File file = one.create("f", large);
  std::vector<arck::Snapshot> snapshots(on_device() ? 300 : 10'000);
  for (size_t i = 0; i < snapshots.size(); ++i) snapshots[i] = peek(file, i * 401, 100);
  two.create("f");
  room(two);
  for (size_t i = 0; i < snapshots.size(); ++i) {
    ASSERT_EQ(snapshots[i].text(), large.substr(i * 401, 100)) << i;
  }
}

TEST_F(Snapshots, AreUnchangedByARollback) {
  for (const Client* offender : {&one, &two}) {
    const arck::Snapshot snapshot = peek(one.create("f", original));
    const arck::File file = offender->open("f");
    for (const int seed : {2, 3}) write_at(file, 10, pattern(seed, 3 * kPage));
    ASSERT_OK(file.truncate(kPage + 1));
    roll_back(file);
    EXPECT_BYTES(snapshot.text(), original);
    for (const int seed : {4, 5}) write_at(offender->open("f"), 0, pattern(seed, 6 * kPage));
    room(two);
    EXPECT_BYTES(snapshot.text(), original);
  }
}

TEST_F(Snapshots, AreUnchangedAcrossARestartOfTheVerifier) {
  const int64_t empty = room(two);
  arck::Snapshot removed = peek(one.create("removed", large));
  arck::Snapshot idle = peek(one.create("idle", original));
  arck::Snapshot written = peek(one.create("written", original));
  ASSERT_OK(two.root().unlink("removed"));
  ASSERT_OK(two.root().commit());
  write_at(two.open("written"), 0, pattern(3, 3 * kPage));

  replace_verifier();
  for (const char* path : {"idle", "written"}) {
    for (const int seed : {4, 5}) write_at(two.open(path), 0, pattern(seed, 6 * kPage));
  }
  room(two);
  EXPECT_BYTES(removed.text(), large);
  EXPECT_BYTES(idle.text(), original);
  EXPECT_BYTES(written.text(), original);
  removed = {};
  EXPECT_GT(room(two), empty - kMiB);
}

TEST_F(Snapshots, AreUnchangedByAWriterThatIsKilled) {
  const arck::Snapshot snapshot = peek(one.create("f", original));
  const Event written;
  Child writer([&] {
    const arck::File file = two.open("f");
    for (const int seed : {2, 3}) write_at(file, 0, pattern(seed, 6 * kPage));
    written.set();
    pause();
  });
  written.wait(writer);
  writer.kill();
  EXPECT_BYTES(one.read("f"), pattern(3, 6 * kPage));
  room(one);
  EXPECT_BYTES(snapshot.text(), original);
}

TEST_F(Snapshots, KeepTheirPagesUntilUnpeekedOrDetachedOrKilled) {
  const int64_t empty = room(two);
  const auto expect_kept_until = [&](const std::function<void()>& end) {
    EXPECT_LT(room(two), empty - 3 * kMiB);
    end();
    EXPECT_GT(room(two), empty - 256 * kKiB);
  };

  arck::Snapshot snapshot = peek(one.create("f", large));
  ASSERT_OK(two.root().unlink("f"));
  expect_kept_until([&] { snapshot = {}; });

  std::optional<Client> holder(pool);
  const void* ended = peek(holder->create("f", large)).release();
  ASSERT_OK(two.open("f").truncate(0));
  expect_kept_until([&] { holder.reset(); });
  EXPECT_EQ(arckfs_unpeek(ended), -EINVAL);

  const Event taken;
  Child child([&] {
    const arck::Snapshot own = peek(one.create("f", large));
    taken.set();
    pause();
  });
  taken.wait(child);
  ASSERT_OK(two.root().unlink("f"));
  expect_kept_until([&] { child.kill(); });
}

TEST_F(Snapshots, OfATruncatedFileKeepOnlyThePagesThatTheyCover) {
  const int64_t empty = room(two);
  const arck::Snapshot snapshot = peek(one.create("f", large), kMiB, kPage);
  ASSERT_OK(two.open("f").truncate(0));
  EXPECT_GT(room(two), empty - 256 * kKiB);
  EXPECT_BYTES(snapshot.text(), large.substr(kMiB, kPage));
}

TEST_F(Snapshots, TakenOneAfterAnotherLoseNoSpace) {
  const arck::File file = one.create("f", pattern(0, kMiB));
  for (int i = 1; i <= 40; ++i) {
    const arck::Snapshot snapshot = peek(file);
    write_at(file, 0, pattern(i, kMiB));
    EXPECT_BYTES(snapshot.text(), pattern(i - 1, kMiB));
  }
}

TEST_F(Snapshots, CanBeTakenInAFullPoolAndThenMakeWritesFailCleanly) {
  const arck::File file = one.create("f", large);
  fill(two, "ballast");
  arck::Snapshot snapshot = peek(file);
  std::string expected = large;
  int error = 0;
  for (off_t at = 0; at < 4 * kMiB && error == 0; at += 256 * kKiB) {
    const Edit edit{at, pattern(at + 3, 256 * kKiB)};
    error = file.pwrite(edit.data.data(), edit.data.size(), at).error();
    if (error == 0) expected = edited(expected, {edit});
  }
  EXPECT_EQ(error_name(error), "ENOSPC");
  EXPECT_BYTES(two.read("f"), expected);
  EXPECT_BYTES(snapshot.text(), large);

  snapshot = {};
  for (off_t at = 0; at < 4 * kMiB; at += kMiB) write_at(file, at, pattern(1, kMiB));
}

TEST_F(Snapshots, LeaveAFullPoolUsableForOtherFiles) {
  const arck::File file = one.create("f", large);
  const arck::File other = two.create("other", pattern(3, kMiB));
  fill(two, "ballast");
  const arck::Snapshot snapshot = peek(file);
  off_t at = 0;
  while (at < 4 * kMiB && file.pwrite(original.data(), 4 * kPage, at)) at += 4 * kPage;
  EXPECT_LT(at, 4 * kMiB);
  EXPECT_OK(other.pwrite(large.data(), kMiB, 0));
  EXPECT_OK(file.truncate(kPage));  // cutting a page in two would need a copy of it
  EXPECT_OK(two.root().unlink("ballast"));
  EXPECT_BYTES(snapshot.text(), large);
}

TEST_F(Snapshots, AreNotAForkedChilds) {
  const int64_t empty = room(two);
  const arck::File file = one.create("f", large);
  arck::Snapshot snapshot = peek(file);
  const Event done;
  Child child([&] {
    EXPECT_EQ(arckfs_unpeek(snapshot.release()), -EINVAL);
    EXPECT_BYTES(peek(file).text(), large);
    ASSERT_OK(file.truncate(0));
    ASSERT_FALSE(HasFailure());
    done.set();
    pause();
  });
  done.wait(child);
  room(two);
  EXPECT_BYTES(snapshot.text(), large);
  snapshot = {};
  EXPECT_GT(room(two), empty - 256 * kKiB);
}

TEST_F(Snapshots, OutlastTheRightToRead) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  in_child([&] {
    const Client client(pool);
    const arck::Snapshot snapshot = peek(client.create("f", original));
    ASSERT_OK(client.root().chmod("f", 0600));
    ASSERT_OK(client.root().chmod("/", 0777));
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    EXPECT_FAILS(client.root().open("f", O_RDONLY), EACCES);
    ASSERT_OK(client.root().unlink("f"));
    room(client);
    EXPECT_BYTES(snapshot.text(), original);
  });
}

TEST_F(Snapshots, RefuseWhatAReadRefuses) {
  const arck::File file = one.create("f", original);
  EXPECT_FAILS(arck::Snapshot::peek(one.open("f", O_WRONLY), 0, 1), EBADF);
  EXPECT_FAILS(arck::Snapshot::peek(one.open("f", O_PATH), 0, 1), EBADF);
  EXPECT_FAILS(arck::Snapshot::peek(arck::File(), 0, 1), EBADF);
  EXPECT_FAILS(arck::Snapshot::peek(one.root(), 0, 1), EISDIR);
  EXPECT_FAILS(arck::Snapshot::peek(file, -1, 1), EINVAL);
}

// So many pages that the client wants to settle before it has got the rest.
TEST(FrozenFile, TakesAVeryLargeWrite) {
  if (on_device()) GTEST_SKIP() << "it takes too long under emulation";
  const TempPool pool({.bytes = 256 * kMiB});
  const Client client(pool);
  const std::string data(65 * kMiB, 'x');
  const arck::File file = client.create("f", "kept");
  ASSERT_OK(file.fallocate(0, 0, kPage + std::ssize(data)));
  const arck::Snapshot snapshot = arck::Snapshot::peek(file, 0, 4).value();
  write_at(file, kPage, data);
  EXPECT_EQ(snapshot.text(), "kept");
  EXPECT_EQ(read_at(file, kPage + std::ssize(data) - 1, 2), "x");
}

TEST_F(Snapshots, AreAllThatUnpeekTakes) {
  arck::Snapshot snapshot = peek(one.create("f", original), 5);
  const arck::Buffer buffer = buffer_of(one, 0, "text");
  EXPECT_EQ(arckfs_unpeek(nullptr), 0);
  for (const void* other : std::initializer_list<const void*>{
           snapshot.data() + 1, snapshot.data() - 5, original.data(), buffer.data()}) {
    EXPECT_EQ(arckfs_unpeek(other), -EINVAL);
  }
  EXPECT_BYTES(snapshot.text(), original.substr(5));
  const void* data = snapshot.release();
  EXPECT_EQ(snapshot.size(), 0U);
  EXPECT_EQ(arckfs_unpeek(data), 0);
  EXPECT_EQ(arckfs_unpeek(data), -EINVAL);
}

}  // namespace
}  // namespace arckfs_test
