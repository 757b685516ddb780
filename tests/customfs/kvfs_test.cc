// KVFS on its own, and beside the files' other users.
#include <arckfs/process.h>

#include <filesystem>

#include "tests/customfs/scene.h"
#include "tests/library/users.h"

namespace arckfs_test {
namespace {

struct Kvfs : testing::Test {
  void SetUp() override {
    client.mkdir("store");
    kv = store_at(client, "store");
  }

  // Twice, so that the second is through a remembered cursor.
  std::string seen(const std::string& key) const {
    std::string first = value_of(kv, key);
    EXPECT_TRUE(value_of(kv, key) == first) << key;
    return first;
  }

  TempPool pool{{.bytes = 64 * kMiB, .mode = 0666}};
  Client client{pool};
  arck::Kv kv;
};

TEST_F(Kvfs, ASetReplacesTheWholeValueWhateverItsSize) {
  constexpr std::array<size_t, 9> kSizes{0, 1, 65, 512, 4096, 4097, 32768, 32769, 600000};
  uint64_t seed = 0;
  for (const size_t before : kSizes) {
    for (const size_t after : kSizes) {
      for (const size_t bytes : {before, after}) {
        const std::string value = pattern(++seed, bytes);
        ASSERT_OK(kv.set("key", value));
        ASSERT_TRUE(seen("key") == value) << before << ", then " << after;
        ASSERT_TRUE(client.read("store/key") == value) << before << ", then " << after;
      }
    }
    ASSERT_OK(kv.remove("key"));
  }
}

TEST_F(Kvfs, AGetCopiesWhatFitsAndGivesTheFullSize) {
  const std::string value = pattern(1, 40000);
  ASSERT_OK(kv.set("key", value));
  EXPECT_EQ(kv.get("key", nullptr, 0).value(), value.size());
  for (const size_t room : {1, 100, 32768, 32769, 40000}) {
    std::string got(room + 1, '\0');
    EXPECT_EQ(kv.get("key", got.data(), room).value(), value.size());
    EXPECT_TRUE(got == value.substr(0, room) + '\0') << room;
  }
}

TEST_F(Kvfs, AKeyIsAnyFileName) {
  const Names keys{"\n", "-", std::string(NAME_MAX, 'x'), "\xff"};
  for (const std::string& key : keys) ASSERT_OK(kv.set(key, key));
  for (const std::string& key : keys) EXPECT_EQ(seen(key), key);
  EXPECT_EQ(keys_of(kv), keys);

  for (const std::string& key : Names{"", ".", "..", "a/b", "../store", std::string(5000, 'x')}) {
    const int error = key.size() > NAME_MAX ? ENAMETOOLONG : EINVAL;
    EXPECT_FAILS(kv.get(key), error);
    EXPECT_FAILS(kv.set(key, "value"), error);
    EXPECT_FAILS(kv.remove(key), error);
  }
  EXPECT_FAILS(kv.get("absent"), ENOENT);
  EXPECT_FAILS(kv.remove("absent"), ENOENT);
}

TEST_F(Kvfs, AKeyWithANulIsNotTakenForAShorterOne) {
  const std::string key("id\0a", 4);
  ASSERT_OK(kv.set("id", "kept"));
  EXPECT_FAILS(kv.set(key, "value"), EFAULT);
  EXPECT_FAILS(kv.get(key), EFAULT);
  EXPECT_FAILS(kv.remove(key), EFAULT);
  EXPECT_FAILS(client.root().unlink(std::filesystem::path("store") / key), EFAULT);
  EXPECT_EQ(seen("id"), "kept");
}

TEST_F(Kvfs, AFileTooLargeToBeAValueIsRefused) {
  write_at(client.create("store/huge"), off_t{1} << 38, "x");
  EXPECT_FAILS(kv.get("huge"), EFBIG);
  EXPECT_EQ(kv.get("huge", nullptr, 0).value(), (size_t{1} << 38) + 1);
}

TEST_F(Kvfs, OnlyARegularFileIsAValue) {
  client.create("target", "text");
  client.mkdir("store/directory");
  ASSERT_OK(client.root().symlink("../target", "store/link"));
  EXPECT_FAILS(kv.get("directory"), EISDIR);
  EXPECT_FAILS(kv.set("directory", "value"), EISDIR);
  EXPECT_FAILS(kv.remove("directory"), EISDIR);
  EXPECT_FAILS(kv.get("link"), ELOOP);
  EXPECT_FAILS(kv.set("link", "value"), ELOOP);
  EXPECT_EQ(keys_of(kv), Names{});
  EXPECT_EQ(client.read("target"), "text");
}

TEST_F(Kvfs, BadArgumentsAreRefused) {
  EXPECT_FAILS(arck::Kv::open(client.create("file")), ENOTDIR);
  EXPECT_FAILS(arck::Kv::open(arck::File()), EBADF);
  EXPECT_EQ(arckfs_kv_open(client.root().get(), nullptr), -EFAULT);
  EXPECT_EQ(arckfs_kv_get(nullptr, "key", nullptr, 0), -EBADF);
  EXPECT_EQ(arckfs_kv_get(kv.handle(), nullptr, nullptr, 0), -EFAULT);
  EXPECT_EQ(arckfs_kv_set(kv.handle(), nullptr, "", 0), -EFAULT);
  EXPECT_EQ(arckfs_kv_set(kv.handle(), "key", nullptr, 1), -EFAULT);
  EXPECT_EQ(arckfs_kv_set(kv.handle(), "key", "", ARCKFS_MAX_IO_BYTES + 1), -EFBIG);
  EXPECT_EQ(arckfs_kv_remove(kv.handle(), nullptr), -EFAULT);
  EXPECT_EQ(arckfs_kv_list(kv.handle(), nullptr, nullptr), -EFAULT);
  EXPECT_EQ(keys_of(kv), Names{});
  ASSERT_OK(kv.set("key", "value"));
  ASSERT_EQ(seen("key"), "value");
  EXPECT_EQ(arckfs_kv_get(kv.handle(), "key", nullptr, 1), -EFAULT);
}

TEST_F(Kvfs, AListingCanStopAndCanRemoveAsItGoes) {
  Names keys;
  for (int i = 1000; i < 1500; ++i) ASSERT_OK(kv.set(keys.emplace_back(std::to_string(i)), ""));
  EXPECT_EQ(keys_of(kv), keys);

  int visits = 0;
  const auto third = [](void* count, const char*) { return ++*static_cast<int*>(count) / 3 * 7; };
  EXPECT_EQ(arckfs_kv_list(kv.handle(), third, &visits), 7);
  EXPECT_EQ(visits, 3);

  const auto remove = [](void* store, const char* key) {
    return arckfs_kv_remove(static_cast<arckfs_kv*>(store), key);
  };
  EXPECT_EQ(arckfs_kv_list(kv.handle(), remove, kv.handle()), 0);
  EXPECT_EQ(client.list("store"), Names{});
}

TEST_F(Kvfs, AFullPoolKeepsTheOldValue) {
  ASSERT_OK(kv.set("key", "old"));
  const std::string huge(64 * kMiB, 'x');
  EXPECT_FAILS(kv.set("key", huge), ENOSPC);
  EXPECT_FAILS(kv.set("new", huge), ENOSPC);
  EXPECT_EQ(seen("key"), "old");
  EXPECT_EQ(keys_of(kv), Names{"key"});
}

TEST_F(Kvfs, AStoreSurvivesAFork) {
  ASSERT_OK(kv.set("key", "parent"));
  ASSERT_EQ(seen("key"), "parent");
  const Event changed;
  Child child([&] {
    changed.wait();
    EXPECT_EQ(seen("key"), "parent again");
    EXPECT_OK(kv.set("key", "child"));
  });
  ASSERT_OK(kv.set("key", "parent again"));
  ASSERT_EQ(seen("key"), "parent again");
  changed.set();
  child.join();
  EXPECT_EQ(seen("key"), "child");
}

TEST_F(Kvfs, ModesApplyToARememberedKey) {
  ASSERT_OK(client.root().chmod("/", 0777));
  in_child([&] {
    if (is_root()) become(alice());
    const Client mine(pool);
    mine.pool().umask(027);
    mine.mkdir("mine");
    const arck::Kv store = store_at(mine, "mine");
    ASSERT_OK(store.set("key", "value"));
    EXPECT_EQ(mine.stat("mine/key").st_mode, S_IFREG | 0640U);
    for (const char* shut : {"mine/key", "mine"}) {
      ASSERT_EQ(value_of(store, "key"), "value");
      ASSERT_OK(mine.root().chmod(shut, 0));
      EXPECT_FAILS(store.get("key"), EACCES) << shut;
      EXPECT_FAILS(store.set("key", "other"), EACCES) << shut;
      ASSERT_OK(mine.root().chmod(shut, 0700));
    }
    ASSERT_OK(mine.root().chmod("mine", 0100));
    EXPECT_FAILS(store.list(), EACCES);
    EXPECT_FAILS(store.remove("key"), EACCES);
  });
}

TEST_F(Kvfs, AChangeOfUserShutsARememberedKey) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  client.pool().umask(077);
  ASSERT_OK(kv.set("key", "secret"));
  in_child([&] {
    ASSERT_EQ(seen("key"), "secret");
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    EXPECT_EQ(seen("key"), "EACCES");
  });
}

// The parameter says whether the files' other user is another client.
struct KvfsAfter : Kvfs, testing::WithParamInterface<bool> {
  Client another{pool};
  const Client& changer = GetParam() ? another : client;
  const arck::File& root = changer.root();
};

INSTANTIATE_TEST_SUITE_P(By, KvfsAfter, testing::Bool(), named({"Itself", "Another"}));

TEST_P(KvfsAfter, EachKindOfChangeToAFile) {
  ASSERT_OK(kv.set("key", "value"));
  ASSERT_EQ(seen("key"), "value");
  const arck::File file = changer.open("store/key");
  write_at(file, 0, "V");
  EXPECT_EQ(seen("key"), "Value");
  write_at(file, 5, "s");
  EXPECT_EQ(seen("key"), "Values");
  ASSERT_OK(file.truncate(3));
  EXPECT_EQ(seen("key"), "Val");
  ASSERT_OK(file.truncate(9000));
  EXPECT_TRUE(seen("key") == "Val" + std::string(8997, '\0'));
  ASSERT_OK(kv.set("key", "again"));
  EXPECT_EQ(contents(file), "again");
}

TEST_P(KvfsAfter, EachKindOfChangeToAName) {
  ASSERT_OK(kv.set("key", "first"));
  ASSERT_EQ(seen("key"), "first");
  ASSERT_OK(root.rename("store/key", root, "store/moved"));
  EXPECT_EQ(seen("key"), "ENOENT");
  EXPECT_EQ(seen("moved"), "first");

  changer.create("draft", "second");
  ASSERT_OK(root.rename("draft", root, "store/moved"));
  EXPECT_EQ(seen("moved"), "second");

  ASSERT_OK(root.link("store/moved", root, "elsewhere"));
  ASSERT_EQ(seen("moved"), "second");
  ASSERT_OK(root.unlink("store/moved"));
  EXPECT_EQ(seen("moved"), "ENOENT");
}

TEST_P(KvfsAfter, ItsDirectoryIsRenamedAndThenRemoved) {
  ASSERT_OK(kv.set("key", "value"));
  ASSERT_OK(root.rename("store", root, "moved"));
  EXPECT_EQ(seen("key"), "value");
  ASSERT_OK(root.unlink("moved/key"));
  ASSERT_OK(root.unlink("moved", AT_REMOVEDIR));
  EXPECT_EQ(seen("key"), "ENOENT");
  EXPECT_FAILS(kv.set("key", "value"), ENOENT);
}

}  // namespace
}  // namespace arckfs_test
