// FIFOs and devices in a pool that is not mounted.
#include <linux/openat2.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "frontends/common/fields.h"
#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr uid_t kFifoOwner = 61011;
constexpr uid_t kFifoUser = 61012;
constexpr gid_t kFifoGroup = 61013;

std::vector<std::filesystem::path> fifo_twins() {
  std::string prefix = ".arckfs-fifo-";
  arckfs_internal::frontends::write_fields(
      prefix, arckfs_internal::frontends::fingerprint(getenv("ARCKFS_POOL")));
  std::vector<std::filesystem::path> found;
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator("/dev/shm")) {
    if (entry.filename().string().starts_with(prefix)) found.push_back(entry);
  }
  return found;
}

void remove_fifo_twins() {
  std::error_code swept_meanwhile;
  for (const auto& twin : fifo_twins()) std::filesystem::remove_all(twin, swept_meanwhile);
}

struct FifoTwinRemover {
  ~FifoTwinRemover() { remove_fifo_twins(); }
};

void make_fifo(const std::string& name, mode_t mode = 0644) {
  require(mkfifo(name.c_str(), mode) == 0 && chmod(name.c_str(), mode) == 0, "mkfifo");
}

std::string outcome_of_open(const std::string& name, int flags) {
  const int opened = open(name.c_str(), flags | O_NONBLOCK, 0644);
  const int error = opened < 0 ? errno : 0;
  close(opened);
  return error_name(error);
}

// A process sweeps when it makes its first twin.
void sweep_fifo_twins() {
  in_child([] {
    const std::string name = "sweep" + std::to_string(getpid());
    output_of("mkfifo " + name + " && : <>" + name);
  });
}

// The same steps, in the pool or on the host.
std::vector<std::string> answers_about_fifos(const std::string& directory) {
  std::filesystem::create_directory(directory);
  std::filesystem::current_path(directory);
  std::vector<std::string> answers;
  const auto note = [&](long result) {
    answers.push_back(result < 0 ? error_name(errno) : std::to_string(result));
    return static_cast<int>(result);
  };
  const auto note_events = [&](int descriptor) {
    pollfd entry{descriptor, POLLIN | POLLOUT, 0};
    poll(&entry, 1, 0);
    note(entry.revents);
  };
  make_fifo("p");
  require(symlink("p", "soft") == 0 && mknod("socket", S_IFSOCK | 0600, 0) == 0, "names");
  for (const int flags : {O_RDONLY, O_WRONLY, O_RDWR, O_ACCMODE, O_RDWR | O_CREAT | O_TRUNC,
                          O_CREAT | O_EXCL, O_DIRECTORY, O_NOFOLLOW, O_DIRECT, O_NOATIME}) {
    for (const char* name : {"p", "soft", "socket", "p/"}) {
      answers.push_back(outcome_of_open(name, flags));
    }
  }
  note(truncate("p", 0));
  const int reader = note(open("p", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  note_events(reader);
  require(link("p", "hard") == 0 && rename("p", "moved") == 0, "link and rename");
  const int writer = note(open("hard", O_WRONLY | O_APPEND));
  for (const int each : {reader, writer}) {
    note(fcntl(each, F_GETFD));
    note(fcntl(each, F_GETFL));
    note(lseek(each, 0, SEEK_SET));
  }
  char byte = 0;
  note(read(reader, &byte, 1));
  const std::vector<std::pair<off_t, off_t>> ranges{
      {0, 0}, {5, 0}, {5, 2}, {5, -2}, {0, INT64_MAX}, {1, INT64_MAX}, {9, INT64_MAX}, {-1, 0}};
  for (const std::pair<off_t, off_t>& bytes : ranges) {
    const auto lock = [&](int descriptor, int command, short type) {
      struct flock range {
        type, SEEK_END, bytes.first, bytes.second, 0
      };
      note(fcntl(descriptor, command, &range));
      for (const off_t each : {off_t{range.l_type}, range.l_start}) note(each);
      // The last bytes that a lock can name count as the end.
      note(range.l_len == INT64_MAX ? 0 : range.l_len);
    };
    lock(reader, F_GETLK, F_WRLCK);
    lock(writer, F_SETLKW, F_WRLCK);
    lock(reader, F_OFD_GETLK, F_RDLCK);
    lock(reader, F_OFD_SETLK, F_RDLCK);
    lock(writer, F_SETLK, F_UNLCK);
    lock(reader, F_OFD_SETLKW, F_RDLCK);
    lock(writer, F_SETLK, F_WRLCK);
    lock(reader, F_OFD_SETLK, F_UNLCK);
  }
  const open_how how{O_WRONLY, 0, RESOLVE_BENEATH};
  const int confined = note(syscall(SYS_openat2, AT_FDCWD, "moved", &how, sizeof(how)));
  note(write(confined, "a", 1));
  close(confined);
  require(unlink("hard") == 0 && unlink("moved") == 0, "unlink");
  make_fifo("moved");
  answers.push_back(outcome_of_open("moved", O_WRONLY));
  put(writer, "b");
  note_events(reader);
  answers.push_back(get(reader, 9));
  close(writer);
  note_events(reader);
  note(read(reader, &byte, 1));
  close(reader);
  return answers;
}

PRELOADED_TEST(Fifos, CallsGetTheAnswersOfTmpfs) {
  const FifoTwinRemover remover;
  EXPECT_EQ(answers_about_fifos(in_pool("d")), answers_about_fifos(on_host("d")));
}

PRELOADED_TEST(Fifos, ADeviceIsAsUnderNodev) {
  if (mknod("null", S_IFCHR | 0666, makedev(1, 3)) != 0) GTEST_SKIP() << "mknod needs root";
  EXPECT_EQ(outcome_of_open("null", O_RDWR), "EACCES");
  EXPECT_EQ(outcome_of_open("null", O_PATH), "OK");
}

PRELOADED_TEST(Fifos, AnOpenWaitsForItsPeerThroughASweep) {
  const FifoTwinRemover remover;
  make_fifo("p");
  for (const bool reader_waits : {true, false}) {
    const Event opened;
    Child waiter([&] {
      const int end = open("p", reader_waits ? O_RDONLY : O_WRONLY);
      opened.set();
      reader_waits ? [&] { EXPECT_EQ(get(end, 9), "hello"); }() : put(end, "hello");
    });
    const std::string call = "/proc/" + std::to_string(waiter.pid()) + "/syscall";
    wait_until([&] { return contents_of(call).starts_with(std::to_string(SYS_open) + " "); });
    sweep_fifo_twins();
    EXPECT_FALSE(opened.is_set());
    EXPECT_EQ(output_of(reader_waits ? "printf hello >p; echo -n hello" : "cat p"), "hello");
    waiter.join();
  }
}

PRELOADED_TEST(Fifos, AWaitEndsAtASignalOrACancellationAndLeavesNothingOpen) {
  const FifoTwinRemover remover;
  make_fifo("p");
  const auto count_open = [] {
    int count = 0;
    for (int descriptor = 0; descriptor < 50; ++descriptor)
      count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
  };
  const int before = count_open();
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  itimerval timer{{0, 20'000}, {0, 20'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  EXPECT_ERRNO(open("p", O_RDONLY), EINTR);
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);

  pthread_t thread{};
  const auto body = [](void* /*unused*/) -> void* {
    open("p", O_WRONLY);
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, nullptr, body, nullptr), 0);
  usleep(50'000);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_EQ(count_open(), before);
}

PRELOADED_TEST(Fifos, ATwinLastsWhileItIsOpenAndNoLonger) {
  const FifoTwinRemover remover;
  for (const char* name : {"read", "written", "closed", "removed"}) make_fifo(name);
  const int reader = open("read", O_RDONLY | O_NONBLOCK);
  const int both = open("written", O_RDWR);
  const int writer = open("written", O_WRONLY);
  put(writer, "kept");
  close(both);
  close(open("closed", O_RDWR));
  struct flock whole {
    F_UNLCK, SEEK_SET, 0, 0, 0
  };
  for (const int end : {reader, writer}) EXPECT_WORKS(fcntl(end, F_OFD_SETLK, &whole));
  sweep_fifo_twins();
  // Another test may have swept the sweeper's own.
  EXPECT_LE(fifo_twins().size(), 3U);
  pollfd entry{reader, POLLIN, 0};
  EXPECT_EQ(poll(&entry, 1, 0), 0) << "a sweep must not look like a writer";
  EXPECT_EQ(outcome_of_open("read", O_WRONLY), "OK");
  EXPECT_EQ(get(open("written", O_RDONLY | O_NONBLOCK), 9), "kept");

  remove_fifo_twins();
  close(open("removed", O_RDWR));
  EXPECT_WORKS(unlink("removed"));
  EXPECT_TRUE(fifo_twins().empty());
}

PRELOADED_TEST(Fifos, ARecordLockOutlastsAnotherOpenAndASweep) {
  const FifoTwinRemover remover;
  make_fifo("p");
  const int end = open("p", O_RDWR);
  const auto first_byte = [&](int command) {
    struct flock range {
      F_WRLCK, SEEK_SET, 0, 1, 0
    };
    EXPECT_WORKS(fcntl(end, command, &range));
    return range.l_type;
  };
  first_byte(F_SETLK);
  EXPECT_GE(open("p", O_RDWR), 0);
  EXPECT_EQ(first_byte(F_OFD_GETLK), F_WRLCK);
  EXPECT_WORKS(unlink("p"));
  EXPECT_EQ(first_byte(F_OFD_GETLK), F_WRLCK);
}

// Each unlink sweeps the twin of its own FIFO, and each first open sweeps those of all.
PRELOADED_TEST(Fifos, OpenersMeetHoweverSweepsFall) {
  const FifoTwinRemover remover;
  constexpr int kRounds = 1000;
  for (const char* name : {"there", "back"}) make_fifo(name);
  const auto converse = [](const char* first, int first_way, const char* second) {
    for (int round = 0; round < 2 * kRounds; ++round) {
      const bool reads = (first_way == O_RDONLY) == (round % 2 == 0);
      const int end = open(round % 2 == 0 ? first : second, reads ? O_RDONLY : O_WRONLY);
      if (reads) {
        ASSERT_EQ(get(end, 9), "x");
        ASSERT_EQ(get(end, 9), "");
      } else {
        put(end, "x");
      }
      close(end);
    }
  };
  const Event done;
  Child sweeper([&] {
    while (!done.is_set()) {
      make_fifo("other");
      close(open("other", O_RDWR));
      unlink("other");
    }
  });
  Child peer([&] { converse("there", O_RDONLY, "back"); });
  converse("there", O_WRONLY, "back");
  peer.join();
  done.set();
  sweeper.join();
}

PRELOADED_TEST(Fifos, TheDescriptorHasTheAttributesOfTheName) {
  const FifoTwinRemover remover;
  make_fifo("p", 0640);
  const int end = open("p", O_RDWR);
  ASSERT_EQ(link("p", "q") + rename("p", "r"), 0);
  EXPECT_WORKS(fchmod(end, 0604));
  const std::array<timespec, 2> times{{{5, 0}, {7, 0}}};
  EXPECT_WORKS(futimens(end, nullptr));
  EXPECT_WORKS(utimensat(end, "", times.data(), AT_EMPTY_PATH));
  struct stat named {};
  struct stat opened {};
  ASSERT_EQ(stat("r", &named) + fstat(end, &opened), 0);
  EXPECT_EQ(named.st_mode, S_IFIFO | 0604U);
  EXPECT_EQ(named.st_mtime, 7);
  EXPECT_EQ(std::memcmp(&named, &opened, sizeof(named)), 0);
  const std::string describe = "stat -c '%d %i %f %h %u %g %Y' ";
  EXPECT_EQ(output_of(describe + "- <&" + std::to_string(end)), output_of(describe + "r"));

  ASSERT_EQ(unlink("q") + unlink("r") + fstat(end, &opened), 0);
  EXPECT_EQ(
      std::tuple(opened.st_dev, opened.st_ino, opened.st_mode & ~ACCESSPERMS, opened.st_nlink),
      std::tuple(named.st_dev, named.st_ino, mode_t{S_IFIFO}, nlink_t{0}));
}

PRELOADED_TEST(Fifos, OneThatIsInheritedOrReceivedKeepsItsIdentity) {
  if (access("/usr/bin/python3", X_OK) != 0) GTEST_SKIP() << "python3 is not installed";
  const FifoTwinRemover remover;
  make_fifo("p");
  close(create("check.py", R"(
import os, socket, sys
near, far = socket.socketpair()
if sys.argv[1] == "received" and os.fork() == 0:
    socket.send_fds(near, [b"x"], [os.open("p", os.O_RDWR)])
    sys.exit()
end = socket.recv_fds(far, 1, 1)[1][0] if sys.argv[1] == "received" else 7
print(os.path.samestat(os.fstat(end), os.stat("p")))
)"));
  EXPECT_EQ(output_of("/usr/bin/python3 check.py received"), "True\n");
  EXPECT_EQ(output_of("/usr/bin/python3 check.py inherited 7<>p"), "True\n");
  EXPECT_EQ(output_of("env -i env /usr/bin/python3 check.py inherited 7<>p"), "True\n");
}

// What a user gets from opening it to read, and to write.
std::string fifo_answers_to(const User& user, const std::string& name) {
  const Shared<std::array<char, 64>> answers;
  in_child([&] {
    require(access(".", F_OK) == 0, "attach");
    become(user);
    (outcome_of_open(name, O_RDONLY) + " " + outcome_of_open(name, O_WRONLY))
        .copy(answers->data(), answers->size());
  });
  return answers->data();
}

PRELOADED_TEST(Fifos, TheKernelKeepsOutWhomTheModesDo) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  const FifoTwinRemover remover;
  const User owner{kFifoOwner, kFifoOwner, {}};
  const User member{kFifoUser, kFifoUser, {kFifoGroup}};
  const User other{kFifoUser, kFifoUser, {}};
  ASSERT_EQ(chmod(getenv("ARCKFS_POOL"), 0666), 0);
  make_fifo("p", 0600);
  const int kept = open("p", O_RDWR);
  const std::string pipe = fifo_twins().at(0) / "pipe";
  const auto expect = [&](const User& user, std::string expected) {
    if (in_kernel() && &user != &owner) expected = "EACCES EACCES";
    EXPECT_EQ(fifo_answers_to(user, "p"), expected);
    EXPECT_EQ(fifo_answers_to(user, pipe), expected);
  };
  ASSERT_EQ(fchown(kept, kFifoOwner, -1) + fchownat(kept, "", -1, kFifoGroup, AT_EMPTY_PATH), 0);
  expect(owner, "OK OK");
  expect(member, "EACCES EACCES");
  chmod("p", 0640);
  expect(member, "OK EACCES");
  expect(other, "EACCES EACCES");
  chmod("p", 0606);
  expect(member, "EACCES EACCES");
  expect(other, "OK OK");
  chmod("p", 0400);
  EXPECT_EQ(fifo_answers_to(owner, "p"), "OK EACCES");

  ASSERT_EQ(chmod(getenv("ARCKFS_POOL"), 0600) + chmod("p", 0666), 0);
  in_child([&] {
    become(other);
    EXPECT_EQ(outcome_of_open(pipe, O_RDONLY), "EACCES") << "the pool is closed to this user";
  });
}

PRELOADED_TEST(Fifos, AnotherUserMayOpenOneFirstOnlyIfItMayUseIt) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  if (in_kernel()) GTEST_SKIP() << "under the kernel controller a twin admits only the owner";
  const FifoTwinRemover remover;
  const User owner{kFifoOwner, kFifoGroup, {}};
  ASSERT_EQ(chmod(getenv("ARCKFS_POOL"), 0666), 0);
  make_fifo("p", 0620);
  ASSERT_EQ(chown("p", kFifoOwner, kFifoGroup), 0);
  Child writer([] {
    become({kFifoUser, kFifoUser, {kFifoGroup}});
    put(open("p", O_WRONLY), "hello");
  });
  wait_until([] { return !fifo_twins().empty(); });
  const std::filesystem::path twin = fifo_twins().at(0);
  EXPECT_EQ(fifo_answers_to({kFifoUser + 5, kFifoUser, {}}, twin / "pipe"), "EACCES EACCES");
  in_child([&] {
    become(owner);
    EXPECT_EQ(contents_of("p"), "hello");
  });
  writer.join();

  // This one's maker shows no right to the node.
  remove_fifo_twins();
  const Event planted;
  Child impostor([&] {
    become({kFifoUser, kFifoUser, {}});
    std::filesystem::create_directory(twin);
    flock(open(twin.c_str(), O_RDONLY), LOCK_EX);  // which no opener may wait for
    make_fifo(twin / "pipe", 0666);
    planted.set();
    pause();
  });
  planted.wait(impostor);
  EXPECT_EQ(fifo_answers_to(owner, "p"), "EACCES EACCES");
  impostor.kill();
}

PRELOADED_TEST(Fifos, ShellsAndMakeUseThem) {
  const FifoTwinRemover remover;
  EXPECT_EQ(output_of("mkfifo p; seq 100000 >p & tail -n1 <p; exec 3<>p; rm p; echo x >&3; "
                      "head -n1 /dev/fd/3"),
            "100000\nx\n");
  if (output_of("command -v make").empty()) GTEST_SKIP() << "make is not installed";
  // Each job waits for the other, so the second must get a token from the FIFO.
  close(create("Makefile", "all: a b\na:\n\t@echo met >meet\nb:\n\t@cat meet\n"));
  EXPECT_EQ(output_of("mkfifo meet jobs; exec 3<>jobs 4>jobs; printf + >&4; "
                      "MAKEFLAGS='-j2 --jobserver-auth=3,4' make -s; head -c1 <&3"),
            "met\n+");
  // From version 4.4 it makes a FIFO of its own.
  EXPECT_EQ(output_of("MAKEFLAGS= TMPDIR=" + in_pool() + " make -s -j2"), "met\n");
}

}  // namespace
}  // namespace arckfs_test
