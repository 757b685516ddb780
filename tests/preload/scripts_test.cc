// A script in the pool runs with no mount, as the same script does on the host.
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>
#include <functional>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

const std::array<const char*, 4> kWords{"ignored", "a b", "c", nullptr};
char* const* words() { return const_cast<char* const*>(kWords.data()); }

void write_script(const std::string& path, const std::string& text, mode_t mode = 0755) {
  close(create(path, text, O_TRUNC));
  chmod(path.c_str(), mode);
}

// What the program prints, or the name of the exec's error.
std::string outcome_of(const std::function<void()>& exec) {
  const pid_t child = fork();
  if (child == 0) {
    dup2(create(on_host("output"), "", O_TRUNC), STDOUT_FILENO);
    exec();
    put(STDOUT_FILENO, error_name(errno));
    _exit(0);
  }
  wait_for(child);
  return contents_of(on_host("output"));
}

// Runs `scene` in the pool and in a directory of the host's, and returns what it gave in both.
std::string on_both(const std::function<std::string()>& scene) {
  std::filesystem::create_directory(on_host("peer"));
  std::filesystem::current_path(on_host("peer"));
  std::string wanted = scene();
  std::filesystem::current_path(in_pool());
  EXPECT_EQ(scene(), wanted);
  return wanted;
}

std::string run_s() {
  return outcome_of([] { execv("./s", words()); });
}

bool host_can_run_scripts() {
  write_script(on_host("probe"), "#!/bin/true\n");
  return outcome_of([] { execv(on_host("probe").c_str(), words()); }).empty();
}

PRELOADED_TEST(Scripts, TheFirstLineIsReadAsLinuxReadsIt) {
  if (!host_can_run_scripts()) GTEST_SKIP() << "the temporary directory is noexec";
  using std::string_literals::operator""s;
  const std::string slashes(244, '/');
  for (const std::string& text :
       {"#!/bin/echo\n"s, "#! \t/bin/echo  x  y \t\nrest"s, "#!/bin/echo"s, "#!/bin/echo x\0y\n"s,
        "#!\n"s, "#!  \n"s, ""s, "echo\n"s, "#!/missing\n"s, "#!/bin/echo\r\n"s, "#!/\n"s,
        "#!/bin/echo " + std::string(300, 'x'), "#!" + slashes + "/bin/echo\n",
        "#!" + slashes + "/bin/echo x\n", "#!/" + slashes + "/bin/echo\n"}) {
    SCOPED_TRACE(text);
    on_both([&] {
      write_script("s", text);
      return run_s();
    });
  }
  write_script("s", "#!/bin/sh\necho \"$0|$1|$2\"\n");
  EXPECT_EQ(run_s(), "./s|a b|c\n");
}

PRELOADED_TEST(Scripts, AnInterpreterMayBeAScriptOrALink) {
  if (!host_can_run_scripts()) GTEST_SKIP() << "the temporary directory is noexec";
  for (const int depth : {1, 4, 5}) {
    const std::string outcome = on_both([&] {
      symlink("/bin/echo", "0");
      for (int i = 1; i <= depth; ++i) {
        write_script(std::to_string(i), "#!" + std::to_string(i - 1) + " x\n");
      }
      write_script("s", "#!" + std::to_string(depth) + "\n");
      return run_s();
    });
    EXPECT_EQ(outcome == "ELOOP", depth == 5) << outcome;
  }
}

PRELOADED_TEST(Scripts, RunByDescriptor) {
  if (!host_can_run_scripts()) GTEST_SKIP() << "the temporary directory is noexec";
  const auto run_at = [](const char* opened, int how, const char* path, int flags) {
    return on_both([&] {
      write_script("s", "#!/bin/sh\necho \"$0|$1\"\n");
      symlink("s", "link");
      return outcome_of([&] {
        dup3(open(opened, how), 20, how & O_CLOEXEC);
        syscall(SYS_execveat, 20, path, words(), environ, flags);
      });
    });
  };
  EXPECT_EQ(run_at("s", O_RDONLY, "", AT_EMPTY_PATH), "/dev/fd/20|a b\n");
  EXPECT_EQ(run_at("s", O_PATH, "", AT_EMPTY_PATH), "/dev/fd/20|a b\n");
  EXPECT_EQ(run_at(".", O_RDONLY, "s", 0), "/dev/fd/20/s|a b\n");
  EXPECT_EQ(run_at(".", O_CLOEXEC, "s", 0), "ENOENT");
  EXPECT_EQ(run_at(".", O_RDONLY, "link", AT_SYMLINK_NOFOLLOW), "ELOOP");
  EXPECT_EQ(run_at(".", O_RDONLY, "s", 1), "EINVAL");
}

PRELOADED_TEST(Scripts, NeedExecutePermission) {
  write_script("s", "#!/bin/echo\n", 0644);
  EXPECT_EQ(run_s(), "EACCES");
  mkfifo("fifo", 0755);
  EXPECT_ERRNO(execv("fifo", words()), EACCES);
  EXPECT_ERRNO(execv(".", words()), EACCES);
}

PRELOADED_TEST(Scripts, AreSpawnedAndFoundOnThePath) {
  write_script("inner", "#!/bin/sh\nexit 7\n");
  write_script("s", "#!" + in_pool("inner") + "\n");
  write_script("broken", "#!/missing\n");
  write_script("plain", "echo \"$1\"\n");
  setenv("PATH", ("/bin:" + in_pool()).c_str(), 1);
  pid_t child = 0;
  for (int round = 0; round < 8; ++round) {
    ASSERT_EQ(posix_spawnp(&child, "s", nullptr, nullptr, words(), environ), 0);
    EXPECT_EQ(wait_for(child), 7);
    EXPECT_EQ(posix_spawnp(&child, "broken", nullptr, nullptr, words(), environ), ENOENT);
  }
  EXPECT_EQ(output_of("plain by-the-shell"), "by-the-shell\n");
}

}  // namespace
}  // namespace arckfs_test
