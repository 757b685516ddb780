// Unix sockets in a pool that is not mounted.
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <thread>

#include "frontends/common/fields.h"
#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kServerUser = 61001;
constexpr uid_t kOtherUser = 61002;
constexpr gid_t kTeam = 61003;

struct Address {
  Address() = default;
  explicit Address(const std::string& name) { name.copy(un.sun_path, sizeof(un.sun_path)); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&un); }

  sockaddr_un un{AF_UNIX, {}};
  socklen_t bytes = sizeof(un);
};

int new_socket(int type = SOCK_STREAM) { return socket(AF_UNIX, type, 0); }
int bind_to(int socket, const std::string& name) {
  return bind(socket, Address(name).get(), sizeof(sockaddr_un));
}
int connect_to(int socket, const std::string& name) {
  return connect(socket, Address(name).get(), sizeof(sockaddr_un));
}

int listen_at(const std::string& name) {
  const int server = new_socket();
  require(bind_to(server, name) == 0 && listen(server, 100) == 0, "listen at " + name);
  return server;
}

std::string answer_from(const std::string& name) {
  const int client = new_socket();
  const int error = connect_to(client, name) == 0 ? 0 : errno;
  close(client);
  return error_name(error);
}

std::vector<fs::path> twins() {
  std::string prefix = ".arckfs-socket-";
  arckfs_internal::frontends::write_fields(
      prefix, arckfs_internal::frontends::fingerprint(getenv("ARCKFS_POOL")));
  std::vector<fs::path> found;
  for (const fs::path& entry : fs::directory_iterator("/dev/shm")) {
    if (entry.filename().string().starts_with(prefix)) found.push_back(entry);
  }
  return found;
}

struct TwinRemover {
  ~TwinRemover() {
    for (const fs::path& twin : twins()) unlink(twin.c_str());
  }
};

// The same steps, in the pool or on the host.
std::vector<std::string> answers_about_sockets(const std::string& directory) {
  fs::create_directory(directory);
  fs::current_path(directory);
  std::vector<std::string> answers;
  const auto note = [&](long result) { answers.push_back(error_name(result < 0 ? errno : 0)); };
  close(create("file"));
  fs::create_symlink("nowhere", "dangling");
  umask(027);
  const int server = new_socket();
  fchmod(server, 0671);
  for (const char* name : {"file", "dangling", ".", "missing/s", "file/s", "s/", "s", "again"}) {
    note(bind_to(server, name));
  }
  note(bind_to(new_socket(), "s"));
  note(bind_to(socket(AF_INET, SOCK_STREAM, 0), "inet"));
  for (const char* name : {"s", "again", "inet"}) {
    struct stat status {};
    note(lstat(name, &status));
    answers.push_back(std::to_string(status.st_mode));
  }
  answers.push_back(answer_from("s"));
  note(listen(server, 100));
  note(mknod("unbound", S_IFSOCK | 0600, 0));
  fs::create_symlink("s", "soft");
  fs::create_hard_link("s", "hard");
  for (const char* name : {"s", "soft", "hard", "file", "dangling", "unbound", ".", "s/"}) {
    answers.push_back(answer_from(name));
  }
  note(connect_to(new_socket(SOCK_DGRAM), "s"));
  note(sendto(new_socket(), "x", 1, MSG_NOSIGNAL, Address("s").get(), sizeof(sockaddr_un)));
  fs::create_directory("d");
  fs::rename("s", "d/moved");
  fs::remove("hard");
  for (const char* name : {"s", "d/moved"}) answers.push_back(answer_from(name));
  close(server);
  answers.push_back(answer_from("d/moved"));
  note(bind_to(new_socket(), "d/moved"));
  return answers;
}

PRELOADED_TEST(Sockets, NamesGetTheAnswersOfTmpfs) {
  const TwinRemover remover;
  EXPECT_EQ(answers_about_sockets(in_pool("d")), answers_about_sockets(on_host("d")));
}

PRELOADED_TEST(Sockets, AnotherProcessTalksToOneAndLearnsItsName) {
  const TwinRemover remover;
  const int server = listen_at(in_pool("s"));
  Address own;
  EXPECT_WORKS(getsockname(server, own.get(), &own.bytes));
  EXPECT_EQ(own.un.sun_path, in_pool("s"));
  EXPECT_EQ(own.bytes, SUN_LEN(&own.un) + 1);
  in_child([] {
    const int client = new_socket();
    EXPECT_WORKS(bind_to(client, "./client"));
    EXPECT_WORKS(connect_to(client, "s"));
    Address peer;
    EXPECT_WORKS(getpeername(client, peer.get(), &peer.bytes));
    EXPECT_EQ(peer.un.sun_path, in_pool("s"));
    put(client, "hello");
  });
  Address peer;
  EXPECT_EQ(get(accept(server, peer.get(), &peer.bytes), 9), "hello");
  EXPECT_STREQ(peer.un.sun_path, "./client");
}

// What calls that give an address put into a buffer of `room` bytes, and the length that they give.
std::vector<std::string> reports_of(const std::string& name, socklen_t room) {
  const int named = new_socket(SOCK_DGRAM);
  require(bind_to(named, name) == 0 && connect_to(named, name) == 0, "bind");
  std::vector<std::string> reports;
  const auto note = [&](const auto& ask) {
    std::string buffer(sizeof(sockaddr_storage), '?');
    socklen_t bytes = room;
    require(ask(reinterpret_cast<sockaddr*>(buffer.data()), bytes) >= 0, "asking for an address");
    reports.push_back(buffer + std::to_string(bytes));
  };
  for (int sent = 0; sent < 3; ++sent) put(named, "x");
  note([&](sockaddr* to, socklen_t& bytes) { return getsockname(named, to, &bytes); });
  note([&](sockaddr* to, socklen_t& bytes) { return getpeername(named, to, &bytes); });
  note([&](sockaddr* to, socklen_t& bytes) { return recvfrom(named, nullptr, 0, 0, to, &bytes); });
  for (const bool several : {false, true}) {
    note([&](sockaddr* to, socklen_t& bytes) {
      mmsghdr each{{to, bytes, nullptr, 0, nullptr, 0, 0}, 0};
      const long result =
          several ? recvmmsg(named, &each, 1, 0, nullptr) : recvmsg(named, &each.msg_hdr, 0);
      bytes = each.msg_hdr.msg_namelen;
      return result;
    });
  }
  close(named);
  require(unlink(name.c_str()) == 0, "unlink");
  return reports;
}

PRELOADED_TEST(Sockets, ANameOfAnyLengthIsReportedAsItWasBound) {
  const TwinRemover remover;
  for (const std::string& top : {in_pool("d"), on_host("d")}) fs::create_directory(top);
  for (const size_t length : {3, 80, 81, 89, 107, 108}) {
    for (const socklen_t room : {size_t{16}, sizeof(sockaddr_un), sizeof(sockaddr_storage)}) {
      const std::string name = "d/" + std::string(length - 2, 'x');
      fs::current_path(on_host(""));
      const std::vector<std::string> expected = reports_of(name, room);
      fs::current_path(in_pool(""));
      EXPECT_EQ(reports_of(name, room), expected) << length << " bytes into " << room;
    }
  }
  EXPECT_ERRNO(bind_to(new_socket(), "a\x01"), EINVAL);
  EXPECT_FALSE(fs::exists("a\x01"));
}

PRELOADED_TEST(Sockets, OneCallReceivesEveryWaitingMessageWithItsSender) {
  const TwinRemover remover;
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
  ASSERT_EQ(bind_to(ends[0], "sender"), 0);
  for (const int waiting : {16, 40}) {
    for (int sent = 0; sent < waiting; ++sent) put(ends[0], "x");
    std::array<Address, 50> senders;
    std::array<mmsghdr, 50> messages{};
    for (size_t index = 0; index < messages.size(); ++index) {
      messages[index].msg_hdr.msg_name = senders[index].get();
      messages[index].msg_hdr.msg_namelen = senders[index].bytes;
    }
    ASSERT_EQ(recvmmsg(ends[1], messages.data(), messages.size(), MSG_WAITFORONE, nullptr),
              waiting);
    EXPECT_STREQ(senders[waiting - 1].un.sun_path, "sender");
  }
}

PRELOADED_TEST(Sockets, OneIsBoundForTheFileSystemUser) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  const TwinRemover remover;
  ASSERT_EQ(chmod(".", 0777), 0);
  setfsuid(kServerUser);
  EXPECT_WORKS(bind_to(new_socket(), "s"));
  setfsuid(0);
}

PRELOADED_TEST(Sockets, EachWayOfSendingADatagramCanBeAnswered) {
  const TwinRemover remover;
  const int server = new_socket(SOCK_DGRAM);
  const int client = new_socket(SOCK_DGRAM);
  ASSERT_EQ(bind_to(server, "server") + bind_to(client, "client"), 0);
  Address to("server");
  std::array<char, 1> byte{'x'};
  iovec part{byte.data(), 1};
  const msghdr message{to.get(), to.bytes, &part, 1, nullptr, 0, 0};
  Address missing("missing");
  std::array<mmsghdr, 3> several{{{message, 0}, {message, 0}, {message, 0}}};
  several[2].msg_hdr.msg_name = missing.get();
  EXPECT_EQ(sendto(client, "x", 1, 0, to.get(), to.bytes), 1);
  EXPECT_EQ(sendmsg(client, &message, 0), 1);
  EXPECT_EQ(sendmmsg(client, several.data(), several.size(), 0), 2);
  for (int index = 0; index < 4; ++index) {
    Address from;
    msghdr received{from.get(), from.bytes, &part, 1, nullptr, 0, 0};
    ASSERT_EQ(index % 2 == 0
                  ? recvfrom(server, byte.data(), 1, MSG_DONTWAIT, from.get(), &from.bytes)
                  : recvmsg(server, &received, MSG_DONTWAIT),
              1);
    ASSERT_EQ(sendto(server, "y", 1, 0, from.get(), sizeof(from.un)), 1);
    EXPECT_EQ(get(client, 9), "y");
  }
}

PRELOADED_TEST(Sockets, OneOnTheHostLearnsItsPeersName) {
  const TwinRemover remover;
  const int receiver = new_socket(SOCK_DGRAM);
  ASSERT_EQ(bind_to(receiver, on_host("receiver")), 0);
  in_child([] {
    const int sender = new_socket(SOCK_DGRAM);
    ASSERT_TRUE(bind_to(sender, "sender") == 0 && connect_to(sender, on_host("receiver")) == 0);
    put(sender, "1");
    put(sender, "2");
  });
  Address first;
  EXPECT_WORKS(recvfrom(receiver, nullptr, 0, MSG_DONTWAIT, first.get(), &first.bytes));
  EXPECT_STREQ(first.un.sun_path, "sender");
  Address second;
  mmsghdr message{};
  message.msg_hdr.msg_name = second.get();
  message.msg_hdr.msg_namelen = second.bytes;
  EXPECT_EQ(recvmmsg(receiver, &message, 1, MSG_DONTWAIT, nullptr), 1);
  EXPECT_STREQ(second.un.sun_path, "sender");
}

PRELOADED_TEST(Sockets, ANameMayLeadOutOfThePool) {
  listen_at("../outside");
  EXPECT_TRUE(fs::is_socket(on_host("outside")));
  fs::create_symlink(on_host("outside"), "link");
  EXPECT_EQ(answer_from("link"), "OK");
}

PRELOADED_TEST(Sockets, ALinkOnTheHostMayLeadToOne) {
  const TwinRemover remover;
  fs::create_symlink(in_pool(), on_host("link"));
  listen_at(on_host("link/s"));
  EXPECT_TRUE(fs::is_socket("s"));
  EXPECT_EQ(answer_from(on_host("link/s")) + " " + answer_from("s"), "OK OK");
}

PRELOADED_TEST(Sockets, AThreadThatWaitsOnOneCanBeCancelled) {
  const TwinRemover remover;
  static const int server = listen_at("s");
  static std::atomic<bool> started;
  const auto body = [](void* /*unused*/) -> void* {
    Address peer;
    started = true;
    accept(server, peer.get(), &peer.bytes);
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, body, nullptr), 0);
  wait_until([] { return started.load(); });
  usleep(10'000);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
}

PRELOADED_TEST(Sockets, HostFilesDoNotPileUp) {
  const TwinRemover remover;
  const int kept = listen_at("kept");
  for (int index = 0; index < 20; ++index) {
    in_child([&] { listen_at(std::to_string(index)); });
  }
  listen_at("last");
  EXPECT_EQ(twins().size(), 2U);
  fcntl(kept, F_SETFL, O_NONBLOCK);
  EXPECT_ERRNO(accept(kept, nullptr, nullptr), EAGAIN) << "a sweep must leave no connection";
  EXPECT_WORKS(unlink("kept"));
  EXPECT_WORKS(unlink("last"));
  EXPECT_TRUE(twins().empty());
}

// By the node, and then by its twin, as a program that does not ask the preload might.
void expect_answers(const User& user, const std::string& name, const std::string& expected) {
  const std::string twin = twins().at(0);
  in_child([&] {
    require(access(".", F_OK) == 0, "attach");
    become(user);
    EXPECT_EQ(answer_from(name) + " " + answer_from(twin), expected) << name;
  });
}

PRELOADED_TEST(Sockets, TheKernelKeepsOutWhomTheModesDo) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  const TwinRemover remover;
  const std::string to_others = in_kernel() ? "EACCES EACCES" : "OK OK";
  const User other{kOtherUser, kOtherUser, {}};
  const User member{kOtherUser, kOtherUser, {kTeam}};
  const char* pool = getenv("ARCKFS_POOL");
  ASSERT_EQ(chmod(pool, 0666), 0);
  fs::create_directory("d");
  listen_at("d/s");
  expect_answers(other, "d/s", "EACCES EACCES");
  chmod("d/s", 0666);
  expect_answers(other, "d/s", to_others);
  chown("d/s", 0, kTeam);
  chmod("d/s", 0660);
  expect_answers(other, "d/s", "EACCES EACCES");
  expect_answers(member, "d/s", to_others);
  chown("d/s", kOtherUser, 0);
  expect_answers(other, "d/s", "OK OK");
  expect_answers({kServerUser, kTeam, {}}, "d/s", "EACCES EACCES");

  unlink("d/s");
  umask(0);
  chown("d", 0, kTeam);
  chmod("d", 0750);
  listen_at("d/s");
  expect_answers(other, "d/s", "EACCES EACCES");
  expect_answers(member, "d/s", to_others);

  unlink("d/s");
  chmod(pool, 0600);
  listen_at("s");
  in_child([&] {
    become(other);
    EXPECT_EQ(answer_from(twins().at(0)), "EACCES") << "the pool is closed to this user";
  });
}

PRELOADED_TEST(Sockets, AnotherUserCannotTakeThePlaceOfOne) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  const TwinRemover remover;
  listen_at("s");
  const std::string twin = twins().at(0);
  const Event refused;
  const Event gone;
  const Event replaced;
  Child impostor([&] {
    become({kOtherUser, kOtherUser, {}});
    EXPECT_ERRNO(unlink(twin.c_str()), EPERM);
    refused.set();
    gone.wait();
    listen_at(twin);
    replaced.set();
    pause();
  });
  refused.wait(impostor);
  unlink(twin.c_str());  // as a reboot would
  gone.set();
  replaced.wait(impostor);
  EXPECT_EQ(answer_from("s"), "ECONNREFUSED");
  impostor.kill();
}

PRELOADED_TEST(Sockets, ABadAddressBufferGivesEfault) {
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 8 * kKiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* const bad = pages + 4 * kKiB;
  require(mprotect(bad, 4 * kKiB, PROT_NONE) == 0, "mprotect");
  const auto bound = [](int type, const std::string& name) {
    const int made = new_socket(type);
    Address address(on_host(name));
    require(bind(made, address.get(), address.bytes) == 0, "bind");
    return made;
  };
  const int listener = bound(SOCK_STREAM, "listener");
  const int mailbox = bound(SOCK_DGRAM, "mailbox");
  require(listen(listener, 8) == 0, "listen");
  Address good;
  for (char* const start : {bad, bad - 4}) {
    auto* const buffer = reinterpret_cast<sockaddr*>(start);
    Address to(on_host("listener"));
    const int caller = bound(SOCK_STREAM, "caller" + std::to_string(bad - start));
    require(connect(caller, to.get(), to.bytes) == 0, "connect");
    EXPECT_ERRNO(accept(listener, buffer, &good.bytes), EFAULT);
    EXPECT_ERRNO(getsockname(caller, buffer, &good.bytes), EFAULT);
    EXPECT_ERRNO(getpeername(caller, good.get(), reinterpret_cast<socklen_t*>(bad)), EFAULT);

    to = Address(on_host("mailbox"));
    for (int sent = 0; sent < 3; ++sent) sendto(mailbox, "", 0, 0, to.get(), to.bytes);
    mmsghdr message{};
    message.msg_hdr.msg_name = buffer;
    message.msg_hdr.msg_namelen = sizeof(sockaddr_un);
    EXPECT_ERRNO(recvfrom(mailbox, nullptr, 0, 0, buffer, &good.bytes), EFAULT);
    EXPECT_ERRNO(recvmsg(mailbox, &message.msg_hdr, 0), EFAULT);
    EXPECT_ERRNO(recvmmsg(mailbox, &message, 1, 0, nullptr), EFAULT);
  }
}

}  // namespace
}  // namespace arckfs_test
