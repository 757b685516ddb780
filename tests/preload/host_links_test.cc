// Symbolic links on the host that lead into the pool, whatever the host has at the pool's place.
#include <dlfcn.h>
#include <linux/openat2.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <utime.h>

#include <filesystem>
#include <fstream>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

namespace fs = std::filesystem;

std::pair<dev_t, ino_t> identity_at(const std::string& path) {
  struct stat status {};
  require(stat(path.c_str(), &status) == 0, "stat " + path);
  return {status.st_dev, status.st_ino};
}

void look_through(const std::string& link) {
  EXPECT_EQ(identity_at(link), identity_at(in_pool()));
  struct statx extended {};
  EXPECT_WORKS(statx(AT_FDCWD, (link + "/").c_str(), AT_SYMLINK_NOFOLLOW, 0, &extended));
  EXPECT_EQ(extended.stx_ino, identity_at(in_pool()).second);
  EXPECT_EQ(identity_at("/proc/self/fd/" + std::to_string(open(link.c_str(), O_RDONLY))),
            identity_at(in_pool()));
  struct statfs through {};
  struct statfs direct {};
  EXPECT_WORKS(statfs(link.c_str(), &through));
  EXPECT_WORKS(statfs(in_pool().c_str(), &direct));
  EXPECT_EQ(through.f_type, direct.f_type);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_ERRNO(open(link.c_str(), O_RDONLY | O_NOFOLLOW), ELOOP);
  EXPECT_ERRNO(open(link.c_str(), O_WRONLY | O_CREAT, 0600), EISDIR);
  EXPECT_ERRNO(rmdir((link + "/").c_str()), ENOTDIR);
  EXPECT_ERRNO(access((link + "/hidden").c_str(), F_OK), ENOENT);
  EXPECT_ERRNO(inotify_add_watch(inotify_init(), link.c_str(), IN_CREATE), EOPNOTSUPP);
}

// The link must not take a call that will not follow it into the hidden directory either.
void create_under_rules(const std::string& link) {
  const open_how how{O_WRONLY | O_CREAT, 0600, RESOLVE_IN_ROOT};
  const int root = open(on_host("").c_str(), O_PATH);
  for (const char* target : {"m", "/m"}) {
    fs::create_symlink(target, on_host("inner"));
    EXPECT_LT(syscall(SYS_openat2, root, "inner/stray", &how, sizeof(how)), 0) << link;
    fs::remove(on_host("inner"));
  }
}

void change_through(const std::string& link) {
  create_under_rules(link);
  const std::string file = link + "/f";
  close(create(file, "data"));
  EXPECT_EQ(contents_of(in_pool("f")) + contents_of(file), "datadata");
  const open_how how{O_RDONLY, 0, 0};
  const long opened = syscall(SYS_openat2, AT_FDCWD, file.c_str(), &how, sizeof(how));
  if (opened >= 0 || errno != ENOSYS) {
    EXPECT_EQ(get(static_cast<int>(opened), 9), "data");
  }
  const utimbuf times{1, 2};
  EXPECT_WORKS(truncate(file.c_str(), 2));
  EXPECT_WORKS(chmod(file.c_str(), 0604));
  EXPECT_WORKS(chmod(link.c_str(), 0751));
  EXPECT_WORKS(utime(file.c_str(), &times));
  EXPECT_WORKS(setxattr(file.c_str(), "user.a", "1", 1, 0));
  struct stat status {};
  EXPECT_WORKS(stat(in_pool("f").c_str(), &status));
  EXPECT_EQ(std::tuple(status.st_size, status.st_mode, status.st_mtime),
            std::tuple(2, S_IFREG | 0604, 2));
  EXPECT_EQ(getxattr(file.c_str(), "user.a", nullptr, 0), 1);

  fs::create_directory(link + "/d");
  fs::rename(file, link + "/d/a");
  fs::rename(in_pool("d/a"), link + "/d/b");
  fs::create_hard_link(link + "/d/b", in_pool("d/c"));
  fs::create_symlink("c", link + "/d/s");
  EXPECT_EQ(fs::read_symlink(link + "/d/s"), "c");
  EXPECT_EQ(fs::canonical(link + "/d/s"), in_pool("d/c"));
  EXPECT_ERRNO(rename("plain", file.c_str()), EXDEV);
  EXPECT_EQ(output_of("cd -P " + link + "/d && /bin/pwd && ls"), in_pool("d") + "\nb\nc\ns\n");
  EXPECT_EQ(fs::remove_all(link + "/d"), 4);
  EXPECT_TRUE(fs::is_empty(in_pool()));
}

void use_links_of_the_host() {
  fs::current_path(on_host(""));
  close(create("plain", "host"));
  fs::create_directories("a/b");
  fs::create_symlink(in_pool(), "absolute");
  fs::create_symlink("../../m", "a/b/relative");
  fs::create_symlink("a/b", "shortcut");
  fs::create_symlink("shortcut/../b/relative", "chain");
  for (const std::string& link : {on_host("absolute"), on_host("shortcut/relative"),
                                  std::string("chain"), std::string("./a/b/relative")}) {
    SCOPED_TRACE(link);
    look_through(link);
    change_through(link);
  }

  fs::create_symlink(in_pool("new"), "dangling");
  EXPECT_ERRNO(open("dangling", O_WRONLY | O_CREAT | O_EXCL, 0600), EEXIST);
  close(create("dangling", "#!/bin/sh\necho ran\n"));
  EXPECT_WORKS(chmod("dangling", 0700));
  EXPECT_EQ(output_of("./dangling"), "ran\n");
  // ld.so's calls come by the net.
  fs::copy_file(HELPERS "/libneeded.so", in_pool("libneeded.so"));
  EXPECT_NE(dlopen("./chain/libneeded.so", RTLD_NOW), nullptr);
  fs::create_symlink("/dev/stdout", "log");
  EXPECT_EQ(output_of("(echo logged >log) >m/said; cat m/said"), "logged\n");
  fs::create_symlink(on_host("loop"), in_pool("loop"));
  fs::create_symlink(in_pool("loop"), "loop");
  EXPECT_ERRNO(open("loop", O_RDONLY), ELOOP);
  fs::create_symlink(on_host("plain"), in_pool("out"));
  EXPECT_EQ(contents_of("chain/out"), "host");
  close(create("shortcut/made"));
  EXPECT_TRUE(fs::exists("a/b/made"));
  EXPECT_WORKS(unlink("dangling"));
  EXPECT_TRUE(fs::exists(in_pool("new")));
}

// `names` are the files that the host's directory holds, if there is to be one.
void use_links_over(std::optional<std::vector<std::string>> names) {
  if (getenv("ARCKFS_TEST_PRELOADED") != nullptr) return preloaded(use_links_of_the_host);
  const TempPool pool;
  const fs::path hidden = pool.directory() + "/m";
  const auto describe = [&] {
    struct stat status {};
    std::string all;
    if (lstat(hidden.c_str(), &status) != 0) return all;
    all = testing::PrintToString(std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
    for (const fs::path& file : fs::directory_iterator(hidden)) all += contents_of(file);
    return all;
  };
  if (names) {
    fs::create_directory(hidden);
    for (const std::string& name : *names) std::ofstream(hidden / name) << "the host's";
  }
  const std::string before = describe();
  run_on(pool, {fs::read_symlink("/proc/self/exe"), "--gtest_brief",
                std::string("--gtest_filter=HostLinks.") +
                    testing::UnitTest::GetInstance()->current_test_info()->name()});
  EXPECT_EQ(describe(), before);
}

TEST(HostLinks, LeadInWhereTheHostHasNothing) { use_links_over(std::nullopt); }
TEST(HostLinks, LeadInOverAnEmptyDirectory) { use_links_over(std::vector<std::string>()); }
TEST(HostLinks, LeadInOverADirectoryWithFiles) {
  use_links_over(std::vector<std::string>{"f", "hidden"});
}

PRELOADED_TEST(HostLinks, ThoseToAPoolDescriptorReachItsFile) {
  const std::string number = std::to_string(create("f", "data"));
  fs::create_symlink("/dev/fd/" + number, on_host("link"));
  const int descriptors = open("/proc/self/fd", O_PATH);
  EXPECT_WORKS(chmod(on_host("link").c_str(), 0600));
  EXPECT_EQ(fs::status("f").permissions(), fs::perms{0600});
  EXPECT_WORKS(fchmodat(descriptors, number.c_str(), 0640, 0));
  EXPECT_EQ(fs::status("f").permissions(), fs::perms{0640});
  EXPECT_EQ(get(openat(descriptors, number.c_str(), O_RDONLY), 9), "data");
}

PRELOADED_TEST(HostLinks, AnOpenThatWaitsOnTheHostMeetsSignalsAsOnLinux) {
  static const std::string pipe = on_host("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  ualarm(10'000, 10'000);
  EXPECT_ERRNO(open(pipe.c_str(), O_RDONLY), EINTR);
  action.sa_handler = [](int) {
    static int count = 0;
    if (++count >= 3) open(pipe.c_str(), O_RDWR);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  EXPECT_WORKS(open(pipe.c_str(), O_RDONLY));
  ualarm(0, 0);
}

PRELOADED_TEST(HostLinks, AFilterSeesTheCallsThatTheProgramMade) {
  close(create(on_host("h")));
  fs::create_directory_symlink(in_pool(), on_host("link"));
  answer_call(SYS_unlink, SECCOMP_RET_ERRNO | EDOM);
  answer_call(SYS_renameat2, SECCOMP_RET_ERRNO | EDOM);
  answer_call(SYS_openat2, SECCOMP_RET_ERRNO | EACCES);
  EXPECT_ERRNO(syscall(SYS_unlink, on_host("h").c_str()), EDOM);
  EXPECT_WORKS(syscall(SYS_rename, on_host("h").c_str(), on_host("i").c_str()));
  close(create(on_host("j")));
  close(create(on_host("link/f"), "data"));
  EXPECT_EQ(contents_of("f"), "data");
}

}  // namespace
}  // namespace arckfs_test
