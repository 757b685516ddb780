// A cursor reads what its name leads to now, or says that it is stale.
#include <arckfs/process.h>

#include "tests/library/users.h"
#include "tests/library/zerocopy/scene.h"

namespace arckfs_test {
namespace {

struct Cursors : Scene {
  // On a new file "f".
  arckfs_cursor fresh_cursor(bool adopted) const {
    if (one.exists("f")) one.root().unlink("f").value();
    one.create("f", original);
    if (adopted) two.read("f");
    const arckfs_cursor cursor = cursor_on(one, "f");
    EXPECT_BYTES(read_through(one, cursor).value(), original);
    return cursor;
  }

  uint64_t epoch() const { return arckfs_path_epoch(one.pool().get()); }

  const std::string original = pattern(1, 5 * kPage + 1001);
};

TEST_F(Cursors, CopyAsMuchAsTheyCoverTheFileHasAndFits) {
  // With a shadow, a hole, and pages on both sides of the direct entries' end.
  const Edits edits{{0, original}, {70, "shadow"}, {500 * kKiB, pattern(2, 40 * kKiB + 1)}};
  const std::string text = edited("", edits);
  const arck::File file = one.create("f");
  for (const auto& [offset, data] : edits) write_at(file, offset, data);
  for (const off_t offset : {0L, kPage, 100 * kPage, 496 * kKiB, 536 * kKiB, kMiB}) {
    const arckfs_cursor cursor = cursor_on(one, "f", offset);
    EXPECT_EQ(cursor.file.inode, file.stat()->st_ino);
    const std::string rest = text.substr(std::min<size_t>(offset, text.size()));
    for (const size_t room : {0, 1, 5000, 40'000}) {
      std::string found(room + 1, '?');
      const std::string copied = rest.substr(0, std::min<size_t>(room, ARCKFS_CURSOR_BYTES));
      const std::string expected = edited(found, {{0, copied}});
      off_t size = -1;
      EXPECT_EQ(arckfs_cursor_read(one.pool().get(), &cursor, found.data(), room, &size),
                std::ssize(copied));
      EXPECT_EQ(size, std::ssize(text));
      EXPECT_BYTES(found, expected) << room << " at " << offset;
    }
  }
}

TEST_F(Cursors, StayGoodWhileTheFileIsOnlyRead) {
  const arckfs_cursor cursor = fresh_cursor(true);
  EXPECT_BYTES(one.read("f"), original);
  EXPECT_BYTES(two.read("f"), original);
  EXPECT_BYTES(read_through(one, cursor).value(), original);
}

TEST_F(Cursors, GoStaleWhenAnyoneChangesTheFileOrTakesItsName) {
  std::vector<Change> changes = changes_of_data();
  for (const Change& change : changes_of_name()) changes.push_back(change);
  for (const auto& [name, make] : changes) {
    for (const bool adopted : {false, true}) {
      for (const Client* changer : {&one, &two}) {
        SCOPED_TRACE(name + std::string(adopted ? ", adopted" : ", new") +
                     (changer == &one ? ", by its holder" : ", by another"));
        const arckfs_cursor cursor = fresh_cursor(adopted);
        make(*changer);
        EXPECT_FAILS(read_through(one, cursor), ESTALE);
        if (!one.exists("f")) continue;
        EXPECT_BYTES(read_through(one, cursor_on(one, "f")).value(), one.read("f"));
        EXPECT_FAILS(read_through(one, cursor), ESTALE);
      }
    }
  }
}

TEST_F(Cursors, GoStaleWhenOneOfTwoNamesIsTaken) {
  for (const Client* changer : {&one, &two}) {
    fresh_cursor(true);
    ASSERT_OK(one.root().link("f", one.root(), "twin"));
    const arckfs_cursor cursor = cursor_on(one, "twin");
    ASSERT_OK(changer->root().unlink("twin"));
    EXPECT_FAILS(read_through(one, cursor), ESTALE);
  }
}

TEST_F(Cursors, GoStaleWhenTheFileGrowsIntoTheirRange) {
  const arck::File file = one.create("f", "text");
  const arckfs_cursor cursor = cursor_on(one, "f", kMiB);
  ASSERT_OK(file.truncate(2 * kMiB));
  EXPECT_FAILS(read_through(one, cursor), ESTALE);
}

// The size that a read returns would be wrong.
TEST_F(Cursors, GoStaleWhenTheFileChangesFarFromThem) {
  const arck::File file = one.create("f", pattern(1, kMiB));
  const arckfs_cursor cursor = cursor_on(one, "f");
  write_at(file, kMiB, "more");
  EXPECT_FAILS(read_through(one, cursor), ESTALE);
}

TEST_F(Cursors, GoStaleWhenTheModeOrOwnerChanges) {
  for (const bool adopted : {false, true}) {
    for (const Client* changer : {&one, &two}) {
      arckfs_cursor cursor = fresh_cursor(adopted);
      ASSERT_OK(changer->root().chmod("f", 0400));
      EXPECT_FAILS(read_through(one, cursor), ESTALE) << adopted;
      if (!is_root()) continue;
      cursor = fresh_cursor(adopted);
      ASSERT_OK(changer->root().chown("f", alice().uid, alice().gid));
      EXPECT_FAILS(read_through(one, cursor), ESTALE) << adopted;
    }
  }
}

// Settling moves lines from shadows to homes, and frees pages.
TEST_F(Cursors, NeverReadPagesThatSettlingTookAway) {
  const std::vector<std::function<void()>> ways{[&] { one.open("f").commit().value(); },
                                                [&] { two.read("f"); },
                                                [&] { peek(one.open("f")); },
                                                [&] { room(two); },
                                                [&] { in_child([] {}); },
                                                [&] { replace_verifier(); }};
  const Edits edits{{70, "a few lines"}, {kPage, pattern(2, kPage - 64)}};
  for (const auto& settle : ways) {
    for (const bool adopted : {false, true}) {
      fresh_cursor(adopted);
      ASSERT_OK(one.open("f").write_batch(ranges_of(edits)));
      const arckfs_cursor cursor = cursor_on(one, "f");
      settle();
      const auto found = read_through(one, cursor);
      if (found.error() == ESTALE) continue;
      EXPECT_BYTES(found.value(), edited(original, edits));
    }
  }
}

TEST_F(Cursors, GoStaleInARollback) {
  const arckfs_cursor cursor = fresh_cursor(true);
  roll_back(two.open("f"));
  EXPECT_FAILS(read_through(one, cursor), ESTALE);
}

TEST_F(Cursors, GoStaleWhenThePathEpochMoves) {
  const std::vector<Change> changes{
      {"rename", [](const Client& c) { c.root().rename("d", c.root(), "e").value(); }},
      {"move", [](const Client& c) { c.root().rename("e/sub", c.root(), "sub").value(); }},
      {"chmod", [](const Client& c) { c.root().chmod("e", 0700).value(); }},
      {"replace", [](const Client& c) { c.root().rename("sub", c.root(), "e").value(); }},
      {"unlink a link", [](const Client& c) { c.root().unlink("link").value(); }},
      {"rmdir", [](const Client& c) { c.root().unlink("e", AT_REMOVEDIR).value(); }}};
  for (const Client* changer : {&one, &two}) {
    one.mkdir("d");
    one.mkdir("d/sub");
    ASSERT_OK(one.root().symlink("e", "link"));
    for (const auto& [name, make] : changes) {
      SCOPED_TRACE(name + std::string(changer == &one ? ", by its holder" : ", by another"));
      const arckfs_cursor cursor = fresh_cursor(false);
      for (const char* path : {"d/sub/.", "e/sub/.", "sub/.", "link/."}) one.exists(path);
      const uint64_t before = epoch();
      make(*changer);
      EXPECT_NE(epoch(), before);
      EXPECT_FAILS(read_through(one, cursor), ESTALE);
    }
  }
}

TEST_F(Cursors, ThePathEpochIgnoresRegularFiles) {
  one.mkdir("d");
  one.create("d/first");
  const uint64_t before = epoch();
  EXPECT_NE(before, 0U);
  one.create("f", "text");
  ASSERT_OK(one.root().rename("f", one.root(), "d/first"));
  ASSERT_OK(one.root().unlink("d/first"));
  EXPECT_EQ(epoch(), before);
}

TEST_F(Cursors, AreStaleInAForkedChildAndAfterAChangeOfUser) {
  const arckfs_cursor inherited = fresh_cursor(true);
  const uint64_t parents = epoch();
  in_child([&] {
    EXPECT_FAILS(read_through(one, inherited), ESTALE);
    const arckfs_cursor own = cursor_on(one, "f");
    EXPECT_FAILS(read_through(one, inherited), ESTALE);
    EXPECT_BYTES(read_through(one, own).value(), original);
    const uint64_t childs = epoch();
    EXPECT_NE(childs, parents);
    if (!is_root()) return;
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(one.pool().get()), 0);
    EXPECT_NE(epoch(), childs);
    EXPECT_FAILS(read_through(one, own), ESTALE);
  });
}

TEST_F(Cursors, ThatAreZeroOrAnotherAttachmentsAreStale) {
  EXPECT_FAILS(read_through(one, {}), ESTALE);
  const arckfs_cursor cursor = fresh_cursor(true);
  EXPECT_FAILS(read_through(two, cursor), ESTALE);
}

TEST_F(Cursors, RefuseBadArguments) {
  one.create("f", original);
  const auto find = [&](const char* name, off_t offset) {
    arckfs_cursor cursor{};
    return outcome(
        arckfs_cursor_find(one.pool().get(), node_of(one.root()), name, offset, &cursor));
  };
  EXPECT_FAILS(find("missing", 0), ENOENT);
  EXPECT_FAILS(find("f", 1), EINVAL);
  EXPECT_FAILS(find("f", -kPage), EINVAL);
  EXPECT_EQ(read_through(one, cursor_on(one, "f", INT64_MAX - kPage + 1)).value(), "");
}

}  // namespace
}  // namespace arckfs_test
