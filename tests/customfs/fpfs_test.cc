// A path that FPFS remembers gives what the library's own walk would, whatever has happened since.
#include <arckfs/process.h>

#include "tests/customfs/scene.h"
#include "tests/library/users.h"

namespace arckfs_test {
namespace {

constexpr const char* kDeep = "a/b/c/d/file";
constexpr std::array kAncestors{"a", "a/b", "a/b/c", "a/b/c/d"};

struct Fpfs : testing::Test {
  void SetUp() override { plant(client, "first"); }

  static void plant(const Client& planter, const std::string& text) {
    for (const char* directory : kAncestors) {
      if (!planter.exists(directory)) planter.mkdir(directory);
    }
    planter.create(kDeep, text);
  }

  // Twice, so that the second is from the table.
  static std::string seen(const arck::File& from, const std::string& path) {
    std::string first = file_at(from, path);
    EXPECT_EQ(file_at(from, path), first) << path;
    return first;
  }
  std::string seen(const std::string& path) const { return seen(client.root(), path); }

  // In a child. She keeps the attachment, since she may not be able to reach the plug-in's file.
  void become_alice() const {
    become(alice());
    EXPECT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
  }

  TempPool pool{{.bytes = 64 * kMiB, .mode = 0666}};
  Client client = client_on("fpfs", pool);
};

enum class Changer { kItself, kAnother };

struct FpfsAfter : Fpfs, testing::WithParamInterface<Changer> {
  Client another{pool};
  const Client& changer = GetParam() == Changer::kItself ? client : another;
  const arck::File& root = changer.root();
};

INSTANTIATE_TEST_SUITE_P(By, FpfsAfter, testing::Values(Changer::kItself, Changer::kAnother),
                         named({"Itself", "Another"}));

TEST_P(FpfsAfter, ARenameOfAnyAncestor) {
  std::string text = "first";
  int moves = 0;
  for (const std::string ancestor : kAncestors) {
    // In its own directory, and to the root.
    for (const std::string& stem : {ancestor, std::string("moved")}) {
      const std::string aside = stem + std::to_string(++moves);
      ASSERT_EQ(seen(kDeep), text);
      ASSERT_OK(root.rename(ancestor, root, aside));
      EXPECT_EQ(seen(kDeep), "ENOENT") << aside;
      EXPECT_EQ(seen(aside + (kDeep + ancestor.size())), text);
      plant(changer, text = aside);
    }
  }
}

TEST_P(FpfsAfter, ARemovalOfAnyAncestor) {
  for (size_t kept = 0; kept < kAncestors.size(); ++kept) {
    plant(changer, std::to_string(kept));
    ASSERT_EQ(seen(kDeep), std::to_string(kept));
    ASSERT_OK(root.unlink(kDeep));
    for (size_t i = kAncestors.size(); i-- > kept;) {
      ASSERT_EQ(seen(kDeep), "ENOENT");
      ASSERT_OK(root.unlink(kAncestors.at(i), AT_REMOVEDIR));
    }
    changer.create(kAncestors.at(kept));
    EXPECT_EQ(seen(kDeep), "ENOTDIR");
    ASSERT_OK(root.unlink(kAncestors.at(kept)));
  }
}

TEST_P(FpfsAfter, ADirectoryIsRenamedOverAnother) {
  changer.mkdir("empty");
  ASSERT_EQ(seen("empty/file"), "ENOENT");
  ASSERT_OK(root.rename("a/b/c/d", root, "empty"));
  EXPECT_EQ(seen("empty/file"), "first");
}

TEST_P(FpfsAfter, ASymbolicLinkIsReplacedOrRemoved) {
  changer.mkdir("a/other");
  changer.create("a/other/file", "second");
  ASSERT_OK(root.symlink("b/c/d", "a/link"));
  ASSERT_OK(root.symlink("/a/other", "next"));
  ASSERT_EQ(seen("a/link/file"), "first");
  ASSERT_OK(root.rename("next", root, "a/link"));
  ASSERT_EQ(seen("a/link/file"), "second");
  ASSERT_OK(root.rename("a/link", root, "link"));
  EXPECT_EQ(seen("a/link/file"), "ENOENT");
  ASSERT_EQ(seen("link/file"), "second");
  changer.create("plain");
  ASSERT_OK(root.rename("plain", root, "link"));
  EXPECT_EQ(seen("link/file"), "ENOTDIR");

  ASSERT_OK(root.symlink("a/other", "last"));
  ASSERT_EQ(seen("last/file"), "second");
  ASSERT_OK(root.unlink("last"));
  EXPECT_EQ(seen("last/file"), "ENOENT");
}

TEST_P(FpfsAfter, TheStartOfAPathWithDotDotIsMoved) {
  changer.create("a/b/mark", "in b");
  changer.create("a/mark", "in a");
  const arck::File start = client.open("a/b/c", O_PATH);
  ASSERT_EQ(seen(start, "../mark"), "in b");
  ASSERT_OK(root.rename("a/b/c", root, "a/c"));
  EXPECT_EQ(seen(start, "../mark"), "in a");
}

TEST_P(FpfsAfter, AChmodOfAnyAncestor) {
  ASSERT_OK(root.chmod("/", 0777));
  in_child([&] {
    if (is_root()) become_alice();
    const Client second(pool);
    const arck::File& owner = GetParam() == Changer::kItself ? client.root() : second.root();
    for (const char* directory : {"p", "p/q", "p/q/r"}) client.mkdir(directory);
    client.create("p/q/r/file", "text");
    for (const char* ancestor : {"p", "p/q", "p/q/r"}) {
      ASSERT_EQ(seen("p/q/r/file"), "text");
      ASSERT_OK(owner.chmod(ancestor, 0600));
      EXPECT_EQ(seen("p/q/r/file"), "EACCES") << ancestor;
      ASSERT_OK(owner.chmod(ancestor, 0700));
    }
  });
}

TEST_F(Fpfs, AChownByAnotherUserShutsAPath) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  ASSERT_OK(client.root().chown("a/b", alice().uid, alice().gid));
  ASSERT_OK(client.root().chmod("a/b", 0700));
  const Event looked;
  const Event changed;
  Child user([&] {
    become_alice();
    EXPECT_EQ(seen(kDeep), "first");
    looked.set();
    changed.wait();
    EXPECT_EQ(seen(kDeep), "EACCES");
  });
  looked.wait(user);
  ASSERT_OK(client.root().chown("a/b", bob().uid, bob().gid));
  changed.set();
  user.join();
}

TEST_F(Fpfs, AChangeOfUserShutsAPath) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  ASSERT_OK(client.root().chmod("a/b", 0700));
  in_child([&] {
    ASSERT_EQ(seen(kDeep), "first");
    become_alice();
    EXPECT_EQ(seen(kDeep), "EACCES");
  });
}

TEST_F(Fpfs, AForkedChildAndItsParentSeeEachOthersRenames) {
  ASSERT_EQ(seen(kDeep), "first");
  const Event renamed;
  Child child([&] {
    renamed.wait();
    EXPECT_EQ(seen(kDeep), "ENOENT");
    EXPECT_OK(client.root().rename("a/x", client.root(), "a/y"));
  });
  ASSERT_OK(client.root().rename("a/b", client.root(), "a/x"));
  ASSERT_EQ(seen("a/x/c/d/file"), "first");
  renamed.set();
  child.join();
  EXPECT_EQ(seen("a/x/c/d/file"), "ENOENT");
  EXPECT_EQ(seen("a/y/c/d/file"), "first");
}

TEST_F(Fpfs, TheSameTextFromAnotherStartIsAnotherPath) {
  client.mkdir("d");
  client.create("d/file", "second");
  const arck::File start = client.open("a/b/c", O_PATH);
  EXPECT_EQ(seen("d/file"), "second");
  EXPECT_EQ(seen(start, "d/file"), "first");
  EXPECT_EQ(seen(start, "/d/file"), "second");
}

TEST_F(Fpfs, DotDotAfterALinkIsTheTargetsParent) {
  ASSERT_OK(client.root().symlink("a/b/c", "link"));
  EXPECT_EQ(seen("link/../c/d/file"), "first");
  EXPECT_EQ(seen("link/../a/b/c/d/file"), "ENOENT");
}

TEST_F(Fpfs, RememberedLinksCountTowardsTheLimit) {
  // Long, so that the path goes in pieces, and the same piece comes up again and again.
  const std::string self(90, 's');
  ASSERT_OK(client.root().symlink(".", self));
  ASSERT_OK(client.root().symlink(kDeep, "last"));
  std::string forty;
  for (int i = 0; i < 40; ++i) forty += self + '/';
  EXPECT_EQ(seen(forty + kDeep), "first");
  EXPECT_EQ(seen(forty + "last"), "ELOOP");
  EXPECT_EQ(seen(forty + self + '/' + kDeep), "ELOOP");
  EXPECT_EQ(seen(forty.substr(self.size() + 1) + "last"), "first");
}

TEST_F(Fpfs, ALongPathMayHaveSpareSlashesAndLongNamesAnywhere) {
  for (size_t slashes = 400; slashes < 1000; ++slashes) {
    ASSERT_EQ(seen("a/b" + std::string(slashes, '/') + "c/d/file"), "first") << slashes;
  }
  EXPECT_EQ(seen("a/" + std::string(1000, 'x') + "/file"), "ENAMETOOLONG");
}

TEST_F(Fpfs, ALongPathLeavesAGraftedPoolWhole) {
  const Client grafted = client_on("fpfs", pool, ARCKFS_GRAFTED);
  const std::string rest = "../" + std::string(600, '/') + "host/file";
  const std::string path = "a/../" + rest;
  EXPECT_EQ(seen(grafted.root(), path), "EREMOTE");
  std::array<char, PATH_MAX> outside{};
  arckfs_path_outside(grafted.root().get(), path.c_str(), 0, outside.data(), outside.size());
  EXPECT_EQ(outside.data(), rest);
}

}  // namespace
}  // namespace arckfs_test
