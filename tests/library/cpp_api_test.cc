// What the C++ layer adds to the C calls: ownership, results and conversions.
#include <dirent.h>
#include <sys/file.h>

#include <filesystem>
#include <type_traits>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

template <typename T>
constexpr bool kMoveOnly = !std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T> &&
                           std::is_nothrow_move_constructible_v<T> &&
                           std::is_nothrow_move_assignable_v<T> && sizeof(T) == sizeof(void*);
static_assert(kMoveOnly<arck::File> && kMoveOnly<arck::Pool>);

template <typename T>
constexpr bool kGivesRoot = requires {
  std::declval<T>().root();
};
static_assert(kGivesRoot<arck::Pool&> && !kGivesRoot<arck::Pool>);

using CppApi = TwoClients;

TEST_F(CppApi, AFailedResultHoldsItsErrnoAndThrowsForItsValue) {
  const auto missing = one.root().stat("missing");
  EXPECT_FALSE(missing);
  EXPECT_EQ(missing.error(), ENOENT);
  EXPECT_THROW((void)missing->st_size, std::system_error);
  try {
    one.root().unlink("missing").value();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const std::system_error& error) {
    EXPECT_EQ(error.code(), std::errc::no_such_file_or_directory);
  }
}

TEST_F(CppApi, AFileIsClosedByItsLastOwnerOnly) {
  arck::File first = one.create("f");
  ASSERT_OK(first.flock(LOCK_EX));
  const arck::File rival = two.open("f");

  arck::File second(first.release());
  EXPECT_FALSE(first);
  EXPECT_FAILS(first.close(), EBADF);
  first = std::move(second);
  EXPECT_FAILS(rival.flock(LOCK_EX | LOCK_NB), EWOULDBLOCK);

  first = one.create("g");
  EXPECT_OK(rival.flock(LOCK_EX | LOCK_NB));
  EXPECT_OK(first.close());
  EXPECT_FALSE(first);
}

TEST_F(CppApi, APoolIsDetachedByItsDestructor) {
  {
    const arck::Pool third = arck::Pool::attach(pool.path()).value();
    EXPECT_EQ(third.status()->clients, 2U);
    EXPECT_EQ(one.pool().status()->clients, 2U);
  }
  EXPECT_EQ(one.pool().status()->clients, 1U);
}

TEST_F(CppApi, NamesAndAttributesReachTheRightCalls) {
  const arck::File& root = one.root();
  one.pool().umask(027);
  ASSERT_OK(root.mkdir(std::filesystem::path("d")));
  EXPECT_EQ(root.stat(std::string("d"))->st_mode, S_IFDIR | 0750U);
  const arck::File dir = one.open("d", O_RDONLY);
  ASSERT_OK(root.mknod("pipe", S_IFIFO | 0600));
  ASSERT_OK(root.link("pipe", dir, "twin"));
  ASSERT_OK(dir.rename("twin", root, "moved"));
  ASSERT_OK(dir.symlink("../moved", "link"));
  EXPECT_EQ(dir.readlink("link").value(), "../moved");
  EXPECT_EQ(dir.stat("link")->st_nlink, 2U);

  ASSERT_OK(dir.chmod("link", 0400));
  ASSERT_OK(dir.chown("link", geteuid(), getegid()));
  ASSERT_OK(dir.utimens("link", {1, 2}, {3, 4}));
  const struct stat pipe = one.stat("pipe");
  EXPECT_EQ(pipe.st_mode, S_IFIFO | 0400U);
  EXPECT_EQ(pipe.st_atim.tv_nsec, 2);
  EXPECT_EQ(pipe.st_mtim.tv_sec, 3);
  EXPECT_FAILS(root.access("pipe", X_OK), EACCES);

  const arck::Entry last = dir.readdir()->back();
  EXPECT_EQ(last.name, "link");
  EXPECT_EQ(last.type, DT_LNK);
  EXPECT_EQ(last.inode, one.stat("d/link").st_ino);
}

TEST_F(CppApi, DataReachesTheRightCalls) {
  const arck::File file = one.create("f", "0123");
  std::string head = "ab";
  std::string tail = "cde";
  const std::array parts{iovec{head.data(), head.size()}, iovec{tail.data(), tail.size()}};
  EXPECT_EQ(file.pwritev(parts, 0, RWF_APPEND).value(), 5U);
  EXPECT_EQ(file.preadv(parts, 1).value(), 5U);
  EXPECT_EQ(head + '|' + tail, "12|3ab");

  ASSERT_OK(file.truncate(2));
  ASSERT_OK(file.fallocate(0, 1, 2));
  ASSERT_OK(file.set_flags(O_APPEND));
  EXPECT_EQ(file.flags().value() & (O_ACCMODE | O_APPEND), O_RDWR | O_APPEND);
  write_next(file, "!");
  EXPECT_OK(file.fsync());
  EXPECT_EQ(file.lseek(-3, SEEK_CUR).value(), 1);
  EXPECT_EQ(file.read(tail.data(), tail.size()).value(), 3U);
  EXPECT_EQ(tail, std::string("1\0!", 3));
}

}  // namespace
}  // namespace arckfs_test
