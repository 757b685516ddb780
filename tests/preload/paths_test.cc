// Paths into the pool, out of it, and through the links in /proc.
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

namespace fs = std::filesystem;

PRELOADED_TEST(Paths, EverySpellingLeadsIn) {
  close(create("f", "pool"));
  fs::create_directory(on_host("sibling"));
  fs::create_directory_symlink(".", on_host("here"));
  EXPECT_EQ(contents_of("/" + on_host(".//m/./f")), "pool");
  EXPECT_EQ(contents_of(on_host("sibling/../m/f")), "pool");
  EXPECT_EQ(contents_of(on_host("here/m/f")), "pool");
  EXPECT_EQ(contents_of("../m/../m/f"), "pool");
  EXPECT_EQ(get(openat(open(on_host("").c_str(), O_PATH), "m/f", O_RDONLY), 9), "pool");
  fs::current_path(on_host("sibling"));
  EXPECT_EQ(contents_of("../m/f"), "pool");
}

PRELOADED_TEST(Paths, NamesThatOnlyLookAlikeStayOnTheHost) {
  for (const std::string name : {"mm", "m.d", "other/m"}) {
    fs::create_directories(on_host(name));
    close(create(on_host(name + "/f")));
  }
  EXPECT_TRUE(fs::is_empty(in_pool()));
  EXPECT_ERRNO(syscall(SYS_open, nullptr, O_RDONLY), EFAULT);
  EXPECT_ERRNO(syscall(SYS_access, -1L, F_OK), EFAULT);
}

PRELOADED_TEST(Paths, ALastLinkOrDotDotNeverRenamesWhatItLeadsTo) {
  fs::create_directory(on_host("h"));
  fs::create_directory_symlink(on_host("h"), "link");
  EXPECT_EQ(rename("link/", on_host("moved").c_str()), -1);
  EXPECT_TRUE(fs::exists(on_host("h")));
  EXPECT_ERRNO(rename("..", on_host("moved").c_str()), EBUSY);
  EXPECT_ERRNO(rmdir(".."), EINVAL);
}

PRELOADED_TEST(Paths, LinksAndDotDotLeadOutAndBackIn) {
  close(create(on_host("h"), "host"));
  close(create("f", "pool"));
  fs::create_symlink(on_host("h"), "out");
  fs::create_symlink(in_pool("f"), "in");
  fs::create_symlink(in_pool("loop"), "loop");
  fs::create_directory_symlink(in_pool(), "top");
  EXPECT_EQ(contents_of("out") + contents_of("../h") + contents_of("in"), "hosthostpool");
  EXPECT_EQ(fs::canonical("top/top/out"), on_host("h"));
  EXPECT_ERRNO(open("loop", O_RDONLY), ELOOP);
  EXPECT_WORKS(rename("top/f", "top/top/g"));
  EXPECT_WORKS(rename("../h", "top/../moved"));
  EXPECT_ERRNO(rename("g", "../g"), EXDEV);
  EXPECT_ERRNO(link("../moved", "moved"), EXDEV);
  EXPECT_WORKS(unlink("in"));
  EXPECT_EQ(contents_of("g") + contents_of(on_host("moved")), "poolhost");
}

PRELOADED_TEST(Paths, TheWorkingDirectoryFollowsARename) {
  fs::create_directories("a");
  fs::create_directories("b");
  EXPECT_WORKS(chdir("a/../b"));
  EXPECT_EQ(fs::current_path(), in_pool("b"));
  in_child([] { fs::rename(in_pool("b"), in_pool("a/c")); });
  EXPECT_EQ(fs::current_path(), in_pool("a/c"));
  EXPECT_EQ(output_of("/bin/pwd"), in_pool("a/c\n"));
  fs::create_symlink("a/../a/c", in_pool("link"));
  EXPECT_EQ(output_of("realpath ../../link"), in_pool("a/c\n"));
  std::array<char, 4> small{};
  EXPECT_ERRNO(syscall(SYS_getcwd, small.data(), small.size()), ERANGE);
  EXPECT_WORKS(rmdir("../c"));
  EXPECT_ERRNO(syscall(SYS_getcwd, small.data(), small.size()), ENOENT);
  EXPECT_ERRNO(chdir(on_host("missing").c_str()), ENOENT);
  EXPECT_WORKS(fchdir(open("/", O_PATH)));
  EXPECT_EQ(fs::current_path(), "/");
}

PRELOADED_TEST(Paths, MagicLinksReachTheFile) {
  close(create("f", "data"));
  const std::string number = std::to_string(open("f", O_PATH));
  EXPECT_WORKS(chmod(("/proc/self/fd/" + number).c_str(), 0640));
  EXPECT_EQ(fs::status("f").permissions(), static_cast<fs::perms>(0640));
  EXPECT_WORKS(fchmodat(AT_FDCWD, "f", 0600, AT_SYMLINK_NOFOLLOW));
  EXPECT_EQ(contents_of("/dev/fd/" + number), "data");
  EXPECT_EQ(contents_of("/proc/self/cwd/f"), "data");
  EXPECT_EQ(contents_of("/dev/fd/" + std::to_string(open(".", O_PATH)) + "/f"), "data");
  EXPECT_EQ(fs::read_symlink("/proc/self/cwd"), in_pool());
  EXPECT_EQ(fs::canonical("/dev/fd/" + number), in_pool("f"));
  EXPECT_EQ(output_of("cat /dev/stdin <f; realpath /dev/stdin <f"), "data" + in_pool("f\n"));
  EXPECT_WORKS(linkat(AT_FDCWD, ("/dev/fd/" + number).c_str(), AT_FDCWD, "g", AT_SYMLINK_FOLLOW));
  EXPECT_EQ(contents_of("g"), "data");
}

PRELOADED_TEST(Paths, Openat2KeepsItsRules) {
  fs::create_directories("d/e");
  close(create("d/f", "inner"));
  close(create("f", "outer"));
  fs::create_symlink("../f", "d/e/up");
  fs::create_symlink("../f", "d/escape");
  fs::create_symlink("/f", "d/absolute");
  int start = open("d", O_PATH);
  const auto open_by = [&start](const std::string& path, uint64_t rules) {
    const open_how how{O_RDONLY, 0, rules};
    const long file = syscall(SYS_openat2, start, path.c_str(), &how, sizeof(how));
    return file < 0 ? error_name(errno) : get(static_cast<int>(file), 9);
  };
  if (open_by("/dev/null", 0) == "ENOSYS") GTEST_SKIP() << "the kernel has no openat2";
  EXPECT_EQ(open_by("escape", 0), "outer");
  EXPECT_EQ(open_by("e/up", RESOLVE_BENEATH), "inner");
  EXPECT_EQ(open_by("../f", RESOLVE_BENEATH), "EXDEV");
  EXPECT_EQ(open_by("escape", RESOLVE_BENEATH), "EXDEV");
  EXPECT_EQ(open_by("absolute", RESOLVE_BENEATH), "EXDEV");
  EXPECT_EQ(open_by(in_pool("f"), RESOLVE_BENEATH), "EXDEV");
  EXPECT_EQ(open_by("f/", RESOLVE_BENEATH), "ENOTDIR");
  EXPECT_EQ(open_by("absolute", RESOLVE_IN_ROOT), "inner");
  EXPECT_EQ(open_by("/../../f", RESOLVE_IN_ROOT), "inner");
  EXPECT_EQ(open_by("e/up", RESOLVE_NO_SYMLINKS), "ELOOP");
  EXPECT_EQ(open_by(in_pool("d/../f"), RESOLVE_NO_SYMLINKS), "outer");
  EXPECT_EQ(open_by("e/../e/./../f", RESOLVE_BENEATH), "inner");
  EXPECT_EQ(open_by("e/../../d/f", RESOLVE_BENEATH), "EXDEV");
  EXPECT_EQ(open_by("e/../../absolute", RESOLVE_IN_ROOT), "inner");
  // An ordinary walk leaves the path's directory in the path cache.
  EXPECT_EQ(open_by("../d/f", 0), "inner");
  EXPECT_EQ(open_by("../d/f", RESOLVE_BENEATH), "EXDEV");
  EXPECT_EQ(open_by("f", 1 << 20), "EINVAL");
  start = open(in_pool("").c_str(), O_PATH);
  EXPECT_EQ(open_by("../f", RESOLVE_IN_ROOT), "outer");
  EXPECT_EQ(open_by("../f", RESOLVE_NO_XDEV), "EXDEV");
  start = open(on_host("").c_str(), O_PATH);
  EXPECT_EQ(open_by("m/f", RESOLVE_BENEATH), "outer");
  EXPECT_EQ(open_by("m/f", RESOLVE_NO_XDEV), "EXDEV");
}

PRELOADED_TEST(Paths, ADescriptorsLinkGivesTheNameThatWasOpened) {
  const auto link_of = [](int file) { return "/proc/self/fd/" + std::to_string(file); };
  const int first = create("first");
  fs::create_hard_link("first", "second");
  fs::create_symlink("second", "pointer");
  const int second = open("pointer", O_RDONLY);
  EXPECT_EQ(fs::read_symlink(link_of(first)), in_pool("first"));
  EXPECT_EQ(fs::read_symlink(link_of(second)), in_pool("second"));
  EXPECT_EQ(fs::read_symlink(link_of(open(link_of(second).c_str(), O_RDONLY))), in_pool("second"));
  EXPECT_EQ(output_of("readlink " + link_of(second)), in_pool("second") + "\n");

  fs::remove("second");
  EXPECT_EQ(fs::read_symlink(link_of(second)), in_pool("second (deleted)"));
  fs::rename("first", "renamed");
  EXPECT_EQ(fs::read_symlink(link_of(first)), in_pool("renamed"));
}

PRELOADED_TEST(Paths, ARemovedFileIsReachedThroughItsDescriptorsLink) {
  fs::create_directories("d/e");
  const std::string name = "d/" + std::string(NAME_MAX, 'n');
  const std::string link = "/proc/self/fd/" + std::to_string(create(name, "data"));
  fs::remove(name);
  EXPECT_EQ(fs::read_symlink(link), in_pool(name + " (deleted)"));
  in_child([&] { EXPECT_EQ(fs::read_symlink(link), in_pool(name + " (deleted)")); });
  EXPECT_EQ(output_of("readlink " + link), in_pool(name + " (deleted)\n"));
  EXPECT_EQ(output_of("cd d/e && rmdir ../e && readlink /proc/self/cwd"),
            in_pool("d/e (deleted)\n"));
  const int unnamed = open("d", O_TMPFILE | O_RDWR, 0600);
  struct stat status {};
  EXPECT_WORKS(fstat(unnamed, &status));
  EXPECT_EQ(fs::read_symlink("/proc/self/fd/" + std::to_string(unnamed)),
            in_pool("d/#" + std::to_string(status.st_ino) + " (deleted)"));
  put(open(link.c_str(), O_WRONLY | O_APPEND), "+more");
  EXPECT_EQ(contents_of(link) + output_of("cat " + link), "data+moredata+more");
  EXPECT_EQ(fs::hard_link_count(link), 0);
  EXPECT_WORKS(truncate(link.c_str(), 1));
  EXPECT_ERRNO(linkat(AT_FDCWD, link.c_str(), AT_FDCWD, "g", AT_SYMLINK_FOLLOW), ENOENT);
}

// libc then climbs to the root, and looks for each directory in its parent.
PRELOADED_TEST(Paths, AWorkingDirectoryOfAnyDepthHasAPath) {
  const std::string name(200, 'd');
  std::string path = in_pool();
  while (path.size() < 2 * PATH_MAX) {
    ASSERT_EQ(mkdir(name.c_str(), 0755), 0);
    ASSERT_EQ(chdir(name.c_str()), 0);
    path += "/" + name;
  }
  std::string found(3 * PATH_MAX, '\0');
  EXPECT_STREQ(getcwd(found.data(), found.size()), path.c_str());
  for (const auto& entry : std::filesystem::directory_iterator(on_host(""))) {
    EXPECT_NE(entry.path(), in_pool());
  }
}

// A short way on the host must not miss the pool's name, wherever in a path and a page that lies.
PRELOADED_TEST(Paths, ThePoolsNameIsFoundAtEveryPosition) {
  close(create("f"));
  ASSERT_EQ(chdir(on_host("").c_str()), 0);
  alignas(4096) static std::array<char, 8192> page;
  struct stat status {};
  for (const size_t start : {0, 7, 3960, 4070, 4080, 4090}) {
    for (size_t slashes = 1; slashes < 150; ++slashes) {
      for (const char* name : {"m", "m/f"}) {
        std::strcpy(&page[start], ("." + std::string(slashes, '/') + name).c_str());  // NOLINT
        ASSERT_EQ(stat(&page[start], &status), 0) << &page[start] << " at " << start;
      }
    }
  }
}

}  // namespace
}  // namespace arckfs_test
