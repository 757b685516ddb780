// What FPFS asks of the library, and what it spares it.
#include <arckfs/libfs.h>

#include "tests/customfs/scene.h"

namespace arckfs_test {
namespace {

// A plug-in that passes everything on to FPFS, and notes the paths that FPFS has followed for it.
const arckfs_libfs* fpfs = nullptr;
Names followed;

struct Spy : arckfs_walk {
  arckfs_walk* real;
};

int spy_on(void* state, arckfs_walk* walk, arckfs_waypoint* at, const char* path, size_t bytes) {
  const auto follow = [](arckfs_walk* spy, arckfs_waypoint* from, const char* piece,
                         size_t length) {
    followed.emplace_back(piece, length);
    arckfs_walk* real = static_cast<Spy*>(spy)->real;
    return real->follow(real, from, piece, length);
  };
  Spy spy{{walk->size, walk->epoch, follow}, walk};
  return fpfs->resolve(state, &spy, at, path, bytes);
}

struct Resolver : testing::Test {
  void SetUp() override {
    ASSERT_EQ(arckfs_load_libfs("fpfs", &fpfs), 0) << arckfs_attach_error();
    plugin = {sizeof(plugin), fpfs->attach, fpfs->detach, spy_on};
    const arckfs_options options{sizeof(options), 0, nullptr, &plugin, nullptr};
    arckfs* fs = nullptr;
    ASSERT_EQ(arckfs_attach(pool.path().c_str(), &options, &fs), 0) << arckfs_attach_error();
    attached = arck::Pool(fs);
    root = attached.root().value();
  }

  std::string nest(const std::string& name, int depth) const {
    std::string path;
    while (depth-- > 0) root.mkdir(path += name + '/').value();
    root.mknod(path + "file", S_IFREG | 0644).value();
    return path;
  }

  Names followed_for(const std::string& path) const {
    followed.clear();
    EXPECT_OK(root.stat(path));
    return followed;
  }

  TempPool pool;
  arckfs_libfs plugin{};
  arck::Pool attached;
  arck::File root;
};

TEST_F(Resolver, APathIsFollowedOnceWhileOnlyFilesChange) {
  const std::string deep = nest("d", 20);
  followed.clear();
  ASSERT_OK(root.open(deep + "new", O_RDWR | O_CREAT));
  ASSERT_OK(root.rename(deep + "new", root, deep + "newer"));
  ASSERT_OK(root.unlink(deep + "newer"));
  ASSERT_OK(root.stat(deep + "file"));
  EXPECT_EQ(followed, Names{});

  ASSERT_OK(root.rename("d", root, "e"));
  ASSERT_OK(root.rename("e", root, "d"));
  EXPECT_EQ(followed_for(deep + "file"), Names{deep});
  EXPECT_EQ(followed_for(deep + "file"), Names{});
}

TEST_F(Resolver, ALongPathIsRememberedInPieces) {
  const std::string deep = nest(std::string(200, 'x'), 20);
  ASSERT_OK(root.chmod(deep, 0700));
  const Names pieces = followed_for(deep + "file");
  EXPECT_GT(pieces.size(), 1U);
  std::string whole;
  for (const std::string& piece : pieces) {
    EXPECT_TRUE(piece.ends_with('/'));
    whole += piece;
  }
  EXPECT_EQ(whole, deep);
  EXPECT_EQ(followed_for(deep + "file"), Names{});
}

}  // namespace
}  // namespace arckfs_test
