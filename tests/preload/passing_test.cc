// Descriptors of the pool, sent over a Unix socket.
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstring>

#include "frontends/common/fields.h"
#include "tests/preload/bare_calls.h"
#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

// A message of one byte, with these descriptors, or with room for as many.
class Letter {
 public:
  explicit Letter(const std::vector<int>& descriptors)
      : control_(CMSG_LEN(descriptors.size() * sizeof(int))) {
    entry.msg_hdr = {nullptr, 0, &part_, 1, control_.data(), control_.size(), 0};
    cmsghdr* const rights = CMSG_FIRSTHDR(&entry.msg_hdr);
    rights->cmsg_len = control_.size();
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::ranges::copy(descriptors, reinterpret_cast<int*>(CMSG_DATA(rights)));
  }
  Letter(const Letter&) = delete;

  msghdr* get() { return &entry.msg_hdr; }
  std::vector<int> descriptors() {
    cmsghdr* const rights = CMSG_FIRSTHDR(get());
    if (rights == nullptr) return {};
    const int* const first = reinterpret_cast<int*>(CMSG_DATA(rights));
    return {first, first + (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)};
  }

  mmsghdr entry{};

 private:
  char byte_ = 'x';
  iovec part_{&byte_, 1};
  std::vector<char> control_;
};

struct Post {
  explicit Post(int type = SOCK_STREAM) {
    require(socketpair(AF_UNIX, type, 0, ends.data()) == 0, "socketpair");
  }
  long send(const std::vector<int>& descriptors) const {
    return sendmsg(ends[0], Letter(descriptors).get(), 0);
  }
  [[nodiscard]] std::vector<int> receive(size_t room, int flags = 0) const {
    Letter letter((std::vector<int>(room)));
    require(recvmsg(ends[1], letter.get(), flags) == 1, "recvmsg");
    return letter.descriptors();
  }
  [[nodiscard]] int receive_one(int flags = 0) const { return receive(1, flags).at(0); }

  std::array<int, 2> ends{};
};

bool is_flocked(const char* name) {
  const int rival = open(name, O_RDONLY);
  const bool locked = flock(rival, LOCK_EX | LOCK_NB) != 0;
  close(rival);
  return locked;
}

int lowest_free_descriptor() {
  const int made = dup(STDERR_FILENO);
  close(made);
  return made;
}

PRELOADED_TEST(Passing, TheReceiverSharesTheOffsetFlagsAndLocks) {
  const Post post;
  const Event sent;
  Child receiver([&] {
    sent.wait();
    const int file = post.receive_one();
    EXPECT_EQ(get(file, 2), "23");
    EXPECT_WORKS(fcntl(file, F_SETFL, O_APPEND));
    struct flock whole {
      F_WRLCK, SEEK_SET, 0, 0, 0
    };
    EXPECT_WORKS(fcntl(file, F_OFD_SETLK, &whole));
    EXPECT_TRUE(is_flocked("f"));
    EXPECT_WORKS(flock(file, LOCK_UN));
  });
  const int file = create("f", "0123456789");
  lseek(file, 2, SEEK_SET);
  struct flock whole {
    F_WRLCK, SEEK_SET, 0, 0, 0
  };
  ASSERT_EQ(flock(file, LOCK_EX) + fcntl(file, F_OFD_SETLK, &whole), 0);
  EXPECT_EQ(post.send({file}), 1);
  sent.set();
  receiver.join();
  EXPECT_EQ(get(file, 2), "45");
  EXPECT_NE(fcntl(file, F_GETFL) & O_APPEND, 0);
  EXPECT_FALSE(is_flocked("f"));
}

PRELOADED_TEST(Passing, AFileInFlightOutlivesItsNameAndItsSender) {
  const Post post(SOCK_DGRAM);
  in_child([&] {
    const int file = create("f", "kept");
    const int locked = create("locked");
    ASSERT_EQ(flock(locked, LOCK_EX), 0);
    EXPECT_EQ(post.send({file, locked, open(".", O_TMPFILE | O_RDWR, 0600)}), 1);
    EXPECT_WORKS(close(file));
    EXPECT_WORKS(unlink("f"));
  });
  EXPECT_TRUE(is_flocked("locked"));
  const std::vector<int> files = post.receive(3);
  lseek(files.at(0), 0, SEEK_SET);
  EXPECT_EQ(get(files[0], 9), "kept");
  put(files.at(2), "unnamed");
  EXPECT_TRUE(is_flocked("locked"));
  close(files[1]);
  EXPECT_FALSE(is_flocked("locked"));
}

PRELOADED_TEST(Passing, EachKindArrivesInOrderUnderTheLowestNumbers) {
  const Post post(SOCK_SEQPACKET);
  const int file = create("f", "pool");
  const std::vector sent{file, create(on_host("h")), open(".", O_RDONLY), open("f", O_PATH), file};
  const int next = lowest_free_descriptor();
  ASSERT_EQ(post.send(sent), 1);
  const std::vector<int> got = post.receive(sent.size());
  ASSERT_EQ(got, (std::vector{next, next + 1, next + 2, next + 3, next + 4}));
  for (size_t index = 0; index < sent.size(); ++index) {
    struct stat before {};
    struct stat after {};
    ASSERT_EQ(fstat(sent[index], &before) + fstat(got[index], &after), 0);
    EXPECT_EQ(std::pair(after.st_dev, after.st_ino), std::pair(before.st_dev, before.st_ino));
    EXPECT_EQ(fcntl(got[index], F_GETFL), fcntl(sent[index], F_GETFL));
  }
  EXPECT_WORKS(faccessat(got[2], "f", R_OK, 0));
  ASSERT_EQ(flock(file, LOCK_EX), 0);
  close(file);
  close(got[0]);
  EXPECT_TRUE(is_flocked("f"));
  close(got[4]);
  EXPECT_FALSE(is_flocked("f"));
}

PRELOADED_TEST(Passing, APeekGivesADescriptorAndLeavesOne) {
  const Post post;
  const int file = create("f", "abcd");
  lseek(file, 0, SEEK_SET);
  ASSERT_EQ(post.send({file}), 1);
  close(file);
  const int first = post.receive_one(MSG_PEEK);
  EXPECT_EQ(get(first, 1), "a");
  close(first);
  const int closing = post.receive_one(MSG_PEEK | MSG_CMSG_CLOEXEC);
  const int last = post.receive_one();
  EXPECT_EQ(fcntl(closing, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(get(closing, 1), "b");
  EXPECT_EQ(output_of("cat <&" + std::to_string(last)), "cd");
}

PRELOADED_TEST(Passing, WhatDoesNotFitIsClosed) {
  const Post post;
  const std::vector files{create("f"), create("g")};
  ASSERT_EQ(flock(files[0], LOCK_EX) + flock(files[1], LOCK_EX), 0);
  ASSERT_EQ(post.send(files), 1);
  for (const int file : files) close(file);
  Letter letter({0});
  ASSERT_EQ(recvmsg(post.ends[1], letter.get(), 0), 1);
  EXPECT_EQ(letter.get()->msg_flags, MSG_CTRUNC);
  EXPECT_EQ(letter.descriptors().size(), 1U);
  EXPECT_TRUE(is_flocked("f"));
  EXPECT_FALSE(is_flocked("g"));
}

PRELOADED_TEST(Passing, OneFreeNumberIsEnoughToReceive) {
  const Post post;
  ASSERT_EQ(post.send({create("f")}), 1);
  const rlim_t last = lowest_free_descriptor();
  const rlimit limit{last + 1, last + 1};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_EQ(write(post.receive_one(), "x", 1), 1);
}

PRELOADED_TEST(Passing, SeveralMessagesGoAndComeInOneCall) {
  const Post post(SOCK_DGRAM);
  for (const bool with_address : {false, true}) {
    Letter first({create("f", "1")});
    Letter second({create(on_host("h"), "22"), create("g", "333")});
    std::array entries{first.entry, second.entry};
    ASSERT_EQ(sendmmsg(post.ends[0], entries.data(), entries.size(), 0), 2);
    EXPECT_EQ(entries[1].msg_len, 1U);
    const int original = first.descriptors().at(0);
    sockaddr_storage sender{};
    if (with_address) entries[0].msg_hdr.msg_name = &sender;
    entries[0].msg_hdr.msg_namelen = sizeof(sender);
    ASSERT_EQ(recvmmsg(post.ends[1], entries.data(), entries.size(), MSG_CMSG_CLOEXEC, nullptr), 2);
    EXPECT_NE(first.descriptors().at(0), original);
    EXPECT_EQ(lseek(first.descriptors().at(0), 0, SEEK_CUR), 1);
    EXPECT_EQ(lseek(second.descriptors().at(1), 0, SEEK_CUR), 3);
    EXPECT_EQ(fcntl(second.descriptors().at(1), F_GETFD), FD_CLOEXEC);
  }
}

PRELOADED_TEST(Passing, AReceiverWithoutThePreloadCanOnlySendItOn) {
  const Post post;
  ASSERT_EQ(post.send({create("f", "kept")}), 1);
  Letter letter({0});
  ASSERT_EQ(unseen_call(SYS_recvmsg, words_of(post.ends[1], letter.get())), 1);
  const int received = letter.descriptors().at(0);
  char byte = 0;
  EXPECT_LT(unseen_call(SYS_read, words_of(received, &byte, 1)), 0);
  EXPECT_LT(unseen_call(SYS_write, words_of(received, &byte, 1)), 0);

  // The names of sockets are public. So are their times, which Linux may hand on to a new socket.
  uint64_t secret = 0;
  socklen_t bytes = sizeof(secret);
  struct stat status {};
  ASSERT_EQ(getsockopt(received, SOL_SOCKET, SO_MAX_PACING_RATE, &secret, &bytes), 0);
  ASSERT_EQ(fstat(received, &status), 0);
  EXPECT_NE(status.st_mtime, static_cast<time_t>(secret));
  std::string key;
  arckfs_internal::frontends::write_fields(key, secret);
  const std::string names = contents_of("/proc/net/unix");
  EXPECT_NE(names.find("@arckfs-file-"), names.npos);
  EXPECT_EQ(names.find(key), names.npos);

  ASSERT_EQ(unseen_call(SYS_sendmsg, words_of(post.ends[0], letter.get())), 1);
  put(post.receive_one(), " on");
  EXPECT_EQ(contents_of("f"), "kept on");
}

PRELOADED_TEST(Passing, AReceiverWithoutThePreloadFindsTheKeeperEmpty) {
  const Post post;
  ASSERT_EQ(post.send({create("f", "kept")}), 1);
  Letter outer({0});
  ASSERT_EQ(unseen_call(SYS_recvmsg, words_of(post.ends[1], outer.get())), 1);
  const int line = accept(outer.descriptors().at(0), nullptr, nullptr);
  Letter inner({0});
  ASSERT_EQ(recvmsg(line, inner.get(), 0), 1);
  const int keeper = inner.descriptors().at(0);
  char byte = 0;
  EXPECT_EQ(read(keeper, &byte, 1), in_kernel() ? -1 : 0);
  if (in_kernel()) return;
  EXPECT_ERRNO(write(keeper, &byte, 1), EBADF);
  struct flock whole {
    F_WRLCK, SEEK_SET, 0, 0, 0
  };
  EXPECT_ERRNO(fcntl(keeper, F_OFD_SETLK, &whole), EBADF);
}

PRELOADED_TEST(Passing, ABadMessageIsRefusedAndLeavesNothingOpen) {
  const Post post;
  const int file = create("f");
  const int next = lowest_free_descriptor();
  for (int closed = next; closed < next + 3; ++closed) {
    EXPECT_ERRNO(post.send({file, closed}), EBADF);
  }
  EXPECT_ERRNO(post.send(std::vector(254, file)), EINVAL);
  auto* const bad =
      static_cast<msghdr*>(mmap(nullptr, 4 * kKiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_ERRNO(sendmsg(post.ends[0], bad, 0), EFAULT);
  EXPECT_ERRNO(recvmsg(post.ends[1], bad, MSG_DONTWAIT), EFAULT);
  EXPECT_ERRNO(sendmmsg(post.ends[0], reinterpret_cast<mmsghdr*>(bad), 1, 0), EFAULT);
  EXPECT_ERRNO(recvmmsg(post.ends[1], reinterpret_cast<mmsghdr*>(bad), 1, 0, nullptr), EFAULT);
  EXPECT_ERRNO(connect(post.ends[0], reinterpret_cast<sockaddr*>(bad), 20), EFAULT);
  Letter letter({file});
  letter.get()->msg_control = bad;
  EXPECT_ERRNO(sendmsg(post.ends[0], letter.get(), 0), EFAULT);
  close(post.ends[1]);
  EXPECT_ERRNO(sendmsg(post.ends[0], Letter({file}).get(), MSG_NOSIGNAL), EPIPE);
  EXPECT_EQ(dup(file), post.ends[1]);
  EXPECT_EQ(dup(file), next);
}

PRELOADED_TEST(Passing, PythonSendsOneToAProgramThatItSpawned) {
  if (access("/usr/bin/python3", X_OK) != 0) GTEST_SKIP() << "python3 is not installed";
  close(create("send.py", R"(
import multiprocessing, multiprocessing.reduction as reduction, os
def finish(end):
    os.write(reduction.recv_handle(end), b"child")
if __name__ == "__main__":
    for way in ["spawn", "forkserver"]:
        near, far = multiprocessing.Pipe()
        child = multiprocessing.get_context(way).Process(target=finish, args=[far])
        child.start()
        with open(way, "wb", buffering=0) as file:
            file.write(b"parent ")
            reduction.send_handle(near, file.fileno(), child.pid)
        child.join()
)"));
  output_of("TMPDIR=" + in_pool() + " /usr/bin/python3 send.py");
  EXPECT_EQ(contents_of("spawn") + ", " + contents_of("forkserver"), "parent child, parent child");
}

}  // namespace
}  // namespace arckfs_test
