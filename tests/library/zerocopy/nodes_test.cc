// Nodes reach ordinary files without paths or descriptors, and under the same rules.
#include "tests/library/users.h"
#include "tests/library/zerocopy/scene.h"

namespace arckfs_test {
namespace {

// The calls on one directory.
struct Directory {
  explicit Directory(const Client& client, const char* path = "/")
      : fs(client.pool().get()), open(client.open(path, O_PATH)), node(node_of(open)) {}

  arck::Result<arckfs_node> lookup(const std::string& name) const {
    arckfs_node found{};
    const int returned = arckfs_node_lookup(fs, node, name.c_str(), &found);
    return {returned, found};
  }
  arck::Result<arckfs_node> create(const std::string& name, std::string_view data = "",
                                   mode_t mode = 0666) const {
    arckfs_node made{};
    const int returned =
        arckfs_node_create(fs, node, name.c_str(), mode, data.data(), data.size(), &made);
    return {returned, made};
  }
  arck::Result<void> remove(const std::string& name) const {
    return outcome(arckfs_node_remove(fs, node, name.c_str()));
  }
  arck::Result<std::string> read(arckfs_node file) const {
    std::string data(kMiB, '?');
    const ssize_t bytes = arckfs_node_read(fs, file, data.data(), data.size(), 0, nullptr);
    data.resize(std::max<ssize_t>(bytes, 0));
    return {bytes, std::move(data)};
  }
  arck::Result<struct stat> stat(arckfs_node file) const {
    struct stat found {};
    const int returned = arckfs_node_stat(fs, file, &found);
    return {returned, found};
  }
  // A few entries in each call.
  arck::Result<Names> scan() const {
    Names names;
    alignas(arckfs_dirent) std::array<char, 300> packed{};
    int64_t cookie = 0;
    ssize_t filled = 0;
    while ((filled = arckfs_node_scan(fs, node, &cookie, packed.data(), packed.size())) > 0) {
      for (ssize_t at = 0; at < filled;) {
        names.emplace_back(&packed.at(at + offsetof(arckfs_dirent, name)));
        at += reinterpret_cast<const arckfs_dirent*>(&packed.at(at))->bytes;
      }
    }
    std::ranges::sort(names);
    return {filled, std::move(names)};
  }

  arckfs* fs;
  arck::File open;
  arckfs_node node;
};

struct Nodes : Scene {
  const Directory root{one};
};

TEST_F(Nodes, NameTheSameFilesAsPaths) {
  const arck::File file = one.create("f", "text");
  EXPECT_EQ(arckfs_pool_of(file.get()), one.pool().get());
  EXPECT_EQ(arckfs_pool_of(nullptr), nullptr);
  const arckfs_node node = root.lookup("f").value();
  EXPECT_EQ(node.inode, file.stat()->st_ino);
  EXPECT_EQ(node.generation, node_of(file).generation);
  EXPECT_EQ(root.stat(node)->st_size, 4);

  two.create("theirs", "other text");
  EXPECT_EQ(root.read(root.lookup("theirs").value()).value(), "other text");
  EXPECT_FAILS(root.lookup("missing"), ENOENT);
}

TEST_F(Nodes, AreCreatedWithTheirContents) {
  one.pool().umask(027);
  for (const size_t bytes : {0L, 1L, kPage, 8 * kPage + 1, 600 * kKiB}) {
    const std::string name = std::to_string(bytes);
    const std::string data = pattern(bytes, bytes);
    ASSERT_OK(one.create("dirt", pattern(0, kMiB)).truncate(0));
    EXPECT_BYTES(root.read(root.create(name, data).value()).value(), data);
    EXPECT_FAILS(root.create(name, "again"), EEXIST);
    EXPECT_EQ(two.stat(name).st_mode, S_IFREG | 0640U);
    ASSERT_OK(two.open(name).truncate(kMiB));
    EXPECT_BYTES(two.read(name), edited(data, {}, kMiB));
  }
  EXPECT_EQ(arckfs_node_create(root.fs, root.node, "unnamed", 0600, "x", 1, nullptr), 0);
  EXPECT_EQ(two.read("unnamed"), "x");
}

TEST_F(Nodes, AreNotCreatedIfTheirContentsDoNotFit) {
  const int64_t empty = room(two);
  EXPECT_FAILS(root.create("f", pattern(1, kPoolBytes)), ENOSPC);
  EXPECT_EQ(two.list("/"), Names{});
  root.create("f").value();
  for (int i = 0; i < 20; ++i) EXPECT_FAILS(root.create("f", pattern(1, kMiB)), EEXIST);
  EXPECT_GT(room(two), empty - 256 * kKiB);
}

TEST_F(Nodes, AreReadAndWrittenAsOpenFilesAre) {
  const std::string original = pattern(1, 3 * kPage);
  const arckfs_node node = root.create("f", original).value();
  const Edits edits{{5, "one"}, {2 * kPage - 1, "two"}};
  ASSERT_EQ(arckfs_node_write(root.fs, node, ranges_of(edits).data(), 2, 2 * kPage + 9), 0);
  EXPECT_BYTES(two.read("f"), edited(original, edits, 2 * kPage + 9));

  two.create("f", "0123456789");
  std::string part(4, '?');
  off_t size = 0;
  EXPECT_EQ(arckfs_node_read(root.fs, node, part.data(), 4, 7, &size), 3);
  EXPECT_EQ(part, "789?");
  EXPECT_EQ(size, 10);
  for (const auto& [offset, bytes] : {std::pair<off_t, size_t>{0, 0}, {kMiB, 4}}) {
    size = 0;
    EXPECT_EQ(arckfs_node_read(root.fs, node, part.data(), bytes, offset, &size), 0);
    EXPECT_EQ(size, 10);
  }
  for (const size_t bytes : {9000, 100, 0, 40'000, 4096, 4097}) {
    ASSERT_OK(set_value(one, node, pattern(bytes, bytes)));
    EXPECT_BYTES(root.read(node).value(), pattern(bytes, bytes));
  }
  EXPECT_BYTES(two.read("f"), pattern(4097, 4097));
}

TEST_F(Nodes, AreListedAndRemoved) {
  Names expected{".", ".."};
  for (int i = 0; i < 200; ++i) {
    root.create("key" + std::to_string(i)).value();
    if (i % 3 != 0) expected.push_back("key" + std::to_string(i));
  }
  const Directory theirs(two);
  for (int i = 0; i < 200; i += 3) ASSERT_OK(theirs.remove("key" + std::to_string(i)));
  std::ranges::sort(expected);
  EXPECT_EQ(root.scan().value(), expected);
  EXPECT_FAILS(root.remove("key0"), ENOENT);
}

TEST_F(Nodes, FollowARenamedFile) {
  const arckfs_node node = root.create("f", "text").value();
  const arck::File keeps_it_known = one.open("f");
  two.mkdir("d");
  ASSERT_OK(two.root().rename("f", two.root(), "d/g"));
  ASSERT_OK(set_value(one, node, "new"));
  EXPECT_EQ(two.read("d/g"), "new");
}

TEST_F(Nodes, GoStaleWithTheirFileAndNeverNameAnother) {
  for (const Client* remover : {&one, &two}) {
    const arckfs_node node = root.create("f", "text").value();
    ASSERT_OK(remover->root().unlink("f"));
    ASSERT_OK(remover->root().commit());
    for (int i = 0; i < 50; ++i) one.create(std::to_string(i), "another");
    EXPECT_FAILS(root.read(node), ESTALE);
    EXPECT_FAILS(root.stat(node), ESTALE);
    EXPECT_FAILS(set_value(one, node, "new"), ESTALE);
    for (int i = 0; i < 50; ++i) EXPECT_EQ(one.read(std::to_string(i)), "another");
  }
}

TEST_F(Nodes, OfAnOpenFileOutlastItsName) {
  const arck::File file = one.create("f", "text");
  const arckfs_node node = node_of(file);
  ASSERT_OK(two.root().unlink("f"));
  ASSERT_OK(set_value(one, node, "new"));
  EXPECT_EQ(contents(file), "new");
  EXPECT_EQ(root.stat(node)->st_nlink, 0U);
}

TEST_F(Nodes, GoStaleAtOnceWhenAnAdoptedFileIsRemoved) {
  const arckfs_node node = root.create("f", "text").value();
  ASSERT_OK(one.root().commit());
  ASSERT_OK(root.remove("f"));
  EXPECT_FAILS(set_value(one, node, "lost"), ESTALE);
}

TEST_F(Nodes, ThatAreMadeUpAreStale) {
  const arckfs_node real = root.create("f", "text").value();
  for (const arckfs_node node : {arckfs_node{}, arckfs_node{real.inode, real.generation + 1},
                                 arckfs_node{real.inode + (uint64_t{1} << 32), real.generation},
                                 arckfs_node{UINT32_MAX, 1}, arckfs_node{UINT64_MAX, UINT64_MAX}}) {
    arckfs_node out{};
    EXPECT_FAILS(root.read(node), ESTALE);
    EXPECT_FAILS(root.stat(node), ESTALE);
    EXPECT_FAILS(set_value(one, node, "new"), ESTALE);
    EXPECT_EQ(arckfs_node_lookup(root.fs, node, "f", &out), -ESTALE);
  }
  EXPECT_EQ(two.read("f"), "text");
}

TEST_F(Nodes, TakeOneComponentForAName) {
  one.mkdir("d");
  one.create("d/f");
  const auto expect_refused = [&](const std::string& name, int code) {
    SCOPED_TRACE(name);
    arckfs_cursor cursor{};
    EXPECT_FAILS(root.lookup(name), code);
    EXPECT_FAILS(root.create(name), code);
    EXPECT_FAILS(root.remove(name), code);
    EXPECT_FAILS(outcome(arckfs_cursor_find(root.fs, root.node, name.c_str(), 0, &cursor)), code);
  };
  for (const char* name : {"", ".", "..", "d/f", "d/", "/d"}) expect_refused(name, EINVAL);
  expect_refused(std::string(256, 'n'), ENAMETOOLONG);
  EXPECT_OK(root.create(std::string(255, '\xff')));
}

TEST_F(Nodes, OfTheWrongTypeAreRefused) {
  one.mkdir("d");
  one.create("f", "text");
  ASSERT_OK(one.root().symlink("f", "link"));
  ASSERT_OK(one.root().mknod("pipe", S_IFIFO | 0666));
  for (const auto& [name, code] : {std::pair{"d", EISDIR}, {"link", ELOOP}, {"pipe", ENXIO}}) {
    const arckfs_node node = root.lookup(name).value();
    arckfs_cursor cursor{};
    EXPECT_EQ(root.stat(node)->st_mode, one.stat(name).st_mode);
    EXPECT_FAILS(root.read(node), code);
    EXPECT_FAILS(set_value(one, node, "new"), code);
    EXPECT_FAILS(outcome(arckfs_cursor_find(root.fs, root.node, name, 0, &cursor)), code);
    EXPECT_FAILS(root.create(name), EEXIST);
  }
  EXPECT_FAILS(root.remove("d"), EISDIR);

  const Directory file(one, "f");
  EXPECT_FAILS(file.lookup("x"), ENOTDIR);
  EXPECT_FAILS(file.create("x"), ENOTDIR);
  EXPECT_FAILS(file.remove("x"), ENOTDIR);
  EXPECT_FAILS(file.scan(), ENOTDIR);
  EXPECT_EQ(two.read("link"), "text");
}

TEST_F(Nodes, RefuseBadOffsets) {
  const arckfs_node node = root.create("f", "text").value();
  char byte = 0;
  const arckfs_range past{4, "x", 1};
  arckfs_node out{};
  EXPECT_EQ(arckfs_node_read(root.fs, node, &byte, 1, -1, nullptr), -EINVAL);
  EXPECT_EQ(arckfs_node_write(root.fs, node, &past, 1, 4), -EINVAL);
  EXPECT_EQ(arckfs_node_of(nullptr, &out), -EBADF);
  EXPECT_EQ(two.read("f"), "text");
}

TEST_F(Nodes, AreCheckedAgainstTheModeAtEachCall) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  one.pool().umask(0);
  one.mkdir("d");
  one.create("d/f", "text");
  const Shared<std::atomic<int>> turn;
  const std::array<std::pair<const char*, mode_t>, 4> modes{
      {{"d/f", 0644}, {"d/f", 0600}, {"d", 0711}, {"d", 0700}}};
  Child user([&] {
    const auto next_mode = [&] {
      const int asked = ++*turn;
      wait_until([&] { return *turn > asked; });
    };
    become(alice());
    const Client client(pool);
    const Directory d(client, "d");
    const arckfs_node file = d.lookup("f").value();
    EXPECT_OK(set_value(client, file, "hers"));
    next_mode();
    EXPECT_FAILS(set_value(client, file, "refused"), EACCES);
    EXPECT_EQ(d.read(file).value(), "hers");
    next_mode();
    arckfs_cursor cursor{};
    EXPECT_FAILS(d.read(file), EACCES);
    EXPECT_EQ(arckfs_cursor_find(d.fs, d.node, "f", 0, &cursor), -EACCES);
    EXPECT_OK(d.stat(file));
    next_mode();
    EXPECT_FAILS(d.create("g"), EACCES);
    EXPECT_FAILS(d.remove("f"), EACCES);
    EXPECT_FAILS(d.scan(), EACCES);
    EXPECT_OK(d.lookup("f"));
    next_mode();
    EXPECT_FAILS(d.lookup("f"), EACCES);
  });
  for (const auto& [path, mode] : modes) {
    wait_until([&] { return *turn % 2 == 1 || !user.running(); });
    ASSERT_OK(one.root().chmod(path, mode));
    ++*turn;
  }
  user.join();
}

}  // namespace
}  // namespace arckfs_test
