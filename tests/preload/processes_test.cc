// Descriptors, the working directory and credentials across fork, vfork, posix_spawn and exec.
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <filesystem>
#include <map>
#include <thread>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

PRELOADED_TEST(Processes, ForkSharesOffsetsAndNothingElse) {
  const int file = create("f", "A");
  in_child([&] { put(file, "B"); });
  put(file, "C");
  EXPECT_EQ(contents_of("f"), "ABC");

  const auto each_name = [](const std::string& prefix, auto action) {
    for (int index = 0; index < 1000; ++index) action(prefix + std::to_string(index));
  };
  const auto make = [](const std::string& name) { close(create(name, name)); };
  Child child([&] { each_name("child", make); });
  each_name("parent", make);
  child.join();
  for (const char* prefix : {"child", "parent"}) {
    each_name(prefix, [](const std::string& name) { EXPECT_EQ(contents_of(name), name); });
  }
}

// More than one request takes, with gaps. The second child's have all been passed on before.
PRELOADED_TEST(Processes, AChildKeepsThousandsOfFilesThatItsParentRemoves) {
  constexpr int kFiles = 2200;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < kFiles + 100) GTEST_SKIP() << "ulimit -Hn is too low";
  limit.rlim_cur = limit.rlim_max;
  EXPECT_WORKS(setrlimit(RLIMIT_NOFILE, &limit));
  std::map<int, std::string> names;
  for (int index = 0; index < kFiles; ++index) {
    const std::string name = std::to_string(index);
    names[create(name, name)] = name;
  }
  in_child([] {});
  std::erase_if(names,
                [](const auto& each) { return each.first % 7 == 0 && close(each.first) == 0; });
  std::array<int, 2> ends{};
  EXPECT_WORKS(pipe(ends.data()));
  Child child([&] {
    EXPECT_EQ(get(ends[0], 1), "!");
    for (const auto& [file, name] : names) {
      EXPECT_EQ(lseek(file, 0, SEEK_CUR), std::ssize(name) + 1);
      EXPECT_WORKS(lseek(file, 0, SEEK_SET));
      EXPECT_EQ(get(file, 10), name + "+");
    }
  });
  for (const auto& [file, name] : names) {
    put(file, "+");
    EXPECT_WORKS(unlink(name.c_str()));
    EXPECT_WORKS(close(file));
  }
  put(ends[1], "!");
  child.join();
}

// The second file has the first's place in the library, and is new.
PRELOADED_TEST(Processes, AFileThatFollowsOneThatWasPassedOnIsPassedOnToo) {
  for (const char* name : {"first", "second"}) {
    const int file = create(name, "A");
    in_child([&] { put(file, "B"); });
    put(file, "C");
    EXPECT_WORKS(close(file));
    EXPECT_EQ(contents_of(name), "ABC");
  }
}

PRELOADED_TEST(Processes, ForkIsSafeWhileOtherThreadsWork) {
  std::vector<std::jthread> threads;
  for (const char* name : {"a", "b", "c"}) {
    threads.emplace_back([name](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        close(create(name, "data"));
        EXPECT_WORKS(unlink(name));
      }
    });
  }
  for (int round = 0; round < 50; ++round) {
    in_child([] {
      closefrom(3);
      for (int number = 3; number < 8; ++number)
        EXPECT_EQ(fcntl(open("/dev/null", O_RDONLY), F_GETFD), 0);
      close(create("child", "forked"));
    });
    EXPECT_EQ(output_of("cat child"), "forked");
  }
}

PRELOADED_TEST(Processes, CloneMayGiveTheChildItsOwnStack) {
  int file = create("f", "A");
  std::vector<char> stack(256 * kKiB);
  const auto body = [](void* shared) {
    return write(*static_cast<int*>(shared), "B", 1) == 1 ? 0 : 1;
  };
  EXPECT_EQ(wait_for(clone(body, stack.data() + stack.size(), SIGCHLD, &file)), 0);
  put(file, "C");
  EXPECT_EQ(contents_of("f"), "ABC");
}

PRELOADED_TEST(Processes, ExecKeepsTheOffsetOfAnUnlinkedFile) {
  dup2(create("f", "012345"), 7);
  dup3(7, 8, O_CLOEXEC);
  lseek(7, 2, SEEK_SET);
  unlink("f");
  EXPECT_EQ(output_of("dd bs=2 count=1 status=none <&7; (: <&8) 2>/dev/null || echo closed"),
            "23closed\n");
  EXPECT_EQ(get(7, 9), "45");
}

PRELOADED_TEST(Processes, ExecLeavesNoOtherDescriptorBehind) {
  closefrom(3);
  const int kept = create("kept");
  close(create("closed"));
  EXPECT_ERRNO(execl("/dev/null", "null", nullptr), EACCES);
  put(kept, "still open");
  // The last is the one that ls reads.
  EXPECT_EQ(output_of("ls /proc/self/fd"), "0\n1\n2\n3\n4\n");
}

PRELOADED_TEST(Processes, ASharingChildNeedsLittleStack) {
  constexpr size_t kStackBytes = 8 * kKiB;
  constexpr size_t kGuardBytes = 256 * kKiB;
  auto* guard = static_cast<char*>(
      mmap(nullptr, kGuardBytes + kStackBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(guard + kGuardBytes, kStackBytes, PROT_READ | PROT_WRITE), 0);
  const auto body = [](void* /*unused*/) { return execl("/bin/mkdir", "mkdir", "made", nullptr); };
  EXPECT_EQ(wait_for(clone(body, guard + kGuardBytes + kStackBytes,
                           CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr)),
            0);
  EXPECT_WORKS(rmdir("made"));
}

PRELOADED_TEST(Processes, AVforkChildsMaskAppliesToAllThatItMakes) {
  create("attached");
  const pid_t child = vfork();
  if (child == 0) {
    umask(077);
    _exit(mkdir("d", 0777) != 0 || mkfifo("p", 0777) != 0 || creat("f", 0777) < 0 ? 1 : 0);
  }
  EXPECT_EQ(wait_for(child), 0);
  for (const char* name : {"d", "p", "f"}) {
    struct stat status {};
    EXPECT_WORKS(stat(name, &status));
    EXPECT_EQ(status.st_mode & 0777, 0700U) << name;
  }
}

PRELOADED_TEST(Processes, AVforkChildChangesOnlyItself) {
  const int log = create("log");
  mkdir("d", 0755);
  const pid_t child = vfork();
  if (child == 0) {
    umask(077);
    if (dup2(log, STDOUT_FILENO) < 0 || close(log) < 0 || chdir("d") < 0) _exit(1);
    execl("/bin/pwd", "pwd", nullptr);
    _exit(1);
  }
  EXPECT_EQ(wait_for(child), 0);
  put(log, "parent");
  EXPECT_EQ(contents_of("log"), in_pool("d\nparent"));
  struct stat status {};
  fstat(create("later"), &status);
  EXPECT_EQ(status.st_mode & 0777, 0644U);
}

PRELOADED_TEST(Processes, SpawnActionsApplyOnlyToTheChild) {
  const int log = create("log");
  mkdir("d", 0755);
  close(create("d/input", "child "));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, "d");
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "input", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  std::string name = "cat";
  const std::array<char*, 2> words{name.data(), nullptr};
  pid_t child = 0;
  EXPECT_EQ(posix_spawn(&child, "/no/such/cat", &actions, nullptr, words.data(), nullptr), ENOENT);
  ASSERT_EQ(posix_spawnp(&child, "cat", &actions, nullptr, words.data(), nullptr), 0);
  EXPECT_EQ(wait_for(child), 0);
  put(log, "parent");
  EXPECT_EQ(contents_of("log"), "child parent");
}

PRELOADED_TEST(Processes, DroppingPrivilegesKeepsOnlyOpenFiles) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  umask(077);
  const int log = create("log", "root ");
  in_child([&] {
    // With a second thread, libc changes user from a signal handler in each.
    const std::jthread other([](const std::stop_token& stop) {
      while (!stop.stop_requested()) EXPECT_WORKS(access(".", F_OK));
    });
    become({61001, 61001, {}});
    put(log, "user");
    EXPECT_ERRNO(open("log", O_RDONLY), EACCES);
  });
  EXPECT_EQ(contents_of("log"), "root user");
}

}  // namespace
}  // namespace arckfs_test
