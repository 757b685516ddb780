// Each limit can be reached, and one step past it is an error.
#include <climits>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

using Limits = TwoClients;

TEST_F(Limits, ANameHasUpTo255BytesOfAnyValue) {
  Names names;
  for (size_t length = 1; length <= NAME_MAX; ++length) {
    const auto byte = static_cast<char>(length);
    names.emplace_back(length, byte == '/' ? '_' : byte);
    one.create(names.back(), names.back());
  }
  EXPECT_FAILS(one.root().mkdir(std::string(NAME_MAX + 1, 'n')), ENAMETOOLONG);
  std::ranges::sort(names);
  EXPECT_EQ(two.list("/"), names);
  for (const std::string& name : names) ASSERT_EQ(two.read(name), name);
  EXPECT_EQ(one.pool().statvfs()->f_namemax, unsigned{NAME_MAX});
}

TEST_F(Limits, APathOrALinkHasUpTo4095Bytes) {
  one.create("f", "text");
  const std::string longest = '.' + std::string(PATH_MAX - 3, '/') + 'f';
  EXPECT_EQ(one.read(longest), "text");
  EXPECT_FAILS(one.root().stat('/' + longest), ENAMETOOLONG);
  ASSERT_OK(one.root().symlink(longest, "link"));
  EXPECT_FAILS(one.root().symlink('/' + longest, "longer"), ENAMETOOLONG);
  EXPECT_EQ(two.root().readlink("link").value(), longest);
  EXPECT_EQ(two.read("link"), "text");
}

TEST_F(Limits, AWalkFollowsUpTo40Links) {
  one.create("0", "text");
  for (int i = 1; i <= 41; ++i) {
    ASSERT_OK(one.root().symlink(std::to_string(i - 1), std::to_string(i)));
  }
  EXPECT_EQ(two.read("40"), "text");
  EXPECT_FAILS(two.root().stat("41"), ELOOP);
}

TEST_F(Limits, DirectoriesNestDeeperThanAPathReaches) {
  constexpr int kDepth = 3000;
  arck::File made = one.open("/", O_PATH);
  std::string path;
  for (int i = 0; i < kDepth; ++i) {
    ASSERT_OK(made.mkdir("d"));
    made = made.open("d", O_PATH).value();
    path += "/d";
  }
  EXPECT_EQ(made.path().value(), path);
  arck::File found = two.open("/", O_PATH);
  for (int i = 0; i < kDepth; ++i) found = found.open("d", O_PATH).value();
  EXPECT_EQ(found.stat()->st_ino, made.stat()->st_ino);
  EXPECT_FAILS(two.root().rename("d", found, "loop"), EINVAL);
}

TEST_F(Limits, AFileReachesNearly16TiB) {
  constexpr off_t kBound = 16 * kKiB * kGiB;
  const arck::File file = one.create("f");
  off_t largest = 0;
  for (off_t step = kBound; step > 0; step /= 2) {
    const int error = file.truncate(largest + step).error();
    if (error == 0) largest += step;
    ASSERT_TRUE(error == 0 || error == EFBIG) << error_name(error);
  }
  EXPECT_GT(largest, kBound - kGiB);
  EXPECT_LT(largest, kBound);

  write_at(file, largest - 3, "end");
  EXPECT_FAILS(file.pwrite("!", 1, largest), EFBIG);
  EXPECT_FAILS(file.pwrite("??", 2, largest - 1), EFBIG);  // a write is never short
  EXPECT_FAILS(file.fallocate(0, largest, 1), EFBIG);
  EXPECT_FAILS(file.fallocate(0, INT64_MAX, INT64_MAX), EFBIG);
  EXPECT_FALSE(file.pwrite("!", 1, INT64_MAX));
  EXPECT_EQ(read_at(two.open("f"), largest - 3, 10), "end");
  EXPECT_EQ(read_at(file, 2 * kBound, 10), "");
}

TEST_F(Limits, TimesAreClampedTo64BitsOfNanoseconds) {
  constexpr time_t kLastSecond = INT64_MAX / 1'000'000'000;
  one.create("f");
  ASSERT_OK(one.root().utimens("f", {INT64_MIN, 0}, {INT64_MAX, 0}));
  const struct stat found = two.stat("f");
  EXPECT_NEAR(static_cast<double>(found.st_atim.tv_sec), -kLastSecond, 1);
  EXPECT_NEAR(static_cast<double>(found.st_mtim.tv_sec), kLastSecond, 1);
}

TEST_F(Limits, AVectorHasUpTo1024Parts) {
  const arck::File file = one.create("f");
  char byte = 'x';
  std::vector<iovec> parts(IOV_MAX, {&byte, 1});
  EXPECT_EQ(file.pwritev(parts, 0).value(), parts.size());
  parts.push_back({&byte, 1});
  EXPECT_FAILS(file.pwritev(parts, 0), EINVAL);
  EXPECT_FAILS(file.preadv(parts, 0), EINVAL);
  EXPECT_EQ(two.read("f"), std::string(IOV_MAX, 'x'));
}

TEST_F(Limits, ADirectoryHoldsManyNames) {
  constexpr size_t kFiles = 10000;
  for (size_t i = 0; i < kFiles; ++i) one.create(std::to_string(i));
  const Names names = two.list("/");
  EXPECT_EQ(names.size(), kFiles);
  for (const std::string& name : names) ASSERT_OK(two.root().unlink(name));
  EXPECT_EQ(one.list("/"), Names{});
}

TEST_F(Limits, AClientKeepsManyFilesOpen) {
  constexpr size_t kFiles = 3000;
  std::vector<arck::File> files;
  for (size_t i = 0; i < kFiles; ++i) {
    files.push_back(one.create(std::to_string(i), std::to_string(i)));
  }
  for (const std::string& name : two.list("/")) ASSERT_OK(two.root().unlink(name));
  for (size_t i = 0; i < kFiles; ++i) ASSERT_EQ(contents(files[i]), std::to_string(i));
}

TEST_F(Limits, AClientHasUpTo65536OpenFiles) {
  std::vector<arck::File> files;
  files.push_back(one.create("f"));
  while (files.size() + 1 < 65536) files.push_back(one.open("f"));  // and the root
  EXPECT_FAILS(one.root().open("g", O_RDWR | O_CREAT), EMFILE);
  EXPECT_EQ(two.list("/"), Names{"f"});
  files.pop_back();
  EXPECT_OK(one.root().open("g", O_RDWR | O_CREAT));
}

TEST_F(Limits, ManyClientsShareASmallPool) {
  std::vector<Client> clients;
  for (size_t i = 0; i < 64; ++i) clients.emplace_back(pool).create(std::to_string(i), "text");
  EXPECT_EQ(one.list("/").size(), clients.size());
}

}  // namespace
}  // namespace arckfs_test
