// A pool takes thousands of clients, says so when it is full, and loses track of none.
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include <csignal>
#include <deque>
#include <fstream>

#include "admin/fsck/fsck.h"
#include "controller/abi/ioctl.h"
#include "controller/hosted/deaths.h"
#include "controller/rendezvous/custodian.h"
#include "tests/library/fixture.h"
#include "tests/support/command.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

namespace hosted = arckfs_internal::hosted;
using arckfs_internal::Descriptor;

constexpr size_t kPerProcess = 1024;  // each client has a dozen mappings

// Attachments, in a few processes that then sleep.
class Crowd {
 public:
  explicit Crowd(const TempPool& pool, std::optional<User> user = {})
      : pool_(pool), user_(std::move(user)) {}

  // Each of the new ones makes a request, and keeps a lease.
  void add(size_t clients) {
    for (size_t done = 0; done < clients; done += kPerProcess) {
      const Event ready;
      ready.wait(processes_.emplace_back([&] {
        if (user_) become(*user_);
        const rlimit plenty{2 * kPerProcess, 2 * kPerProcess};
        setrlimit(RLIMIT_NOFILE, &plenty);
        std::deque<Client> own;
        while (own.size() < std::min(kPerProcess, clients - done)) {
          own.emplace_back(pool_, ARCKFS_NO_PROTECT).stat("/");
        }
        ready.set();
        for (;;) pause();
      }));
    }
  }
  void kill_oldest_process() { processes_.pop_front(); }

 private:
  const TempPool& pool_;
  const std::optional<User> user_;
  std::deque<Child> processes_;
};

uint64_t clients_of(const TempPool& pool) { return Client(pool).pool().status()->clients; }

size_t locks_on(const std::string& path) {
  struct stat info {};
  require(stat(path.c_str(), &info) == 0, "stat");
  std::array<char, 64> file{};
  std::snprintf(file.data(), file.size(), " %02x:%02x:%lu ", major(info.st_dev), minor(info.st_dev),
                info.st_ino);
  size_t count = 0;
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);)
    count += line.find(file.data()) != line.npos ? 1 : 0;
  return count;
}

// Waits until one answers.
pid_t custodian_of(const TempPool& pool) {
  const hosted::PoolFile file = std::move(*hosted::PoolFile::open(pool.path()));
  sockaddr_un address{AF_UNIX, {}};
  hosted::custodian_path(file.identity()).copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor line(socket(AF_UNIX, SOCK_SEQPACKET, 0));
  wait_until([&] {
    return connect(line.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  });
  ucred peer{};
  socklen_t bytes = sizeof peer;
  require(getsockopt(line.get(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0, "SO_PEERCRED");
  return peer.pid;
}

void expect_full(const TempPool& pool, const std::string& limit) {
  EXPECT_FAILS(arck::Pool::attach(pool.path()), EUSERS);
  EXPECT_NE(arck::Pool::attach_error().find(limit), std::string::npos)
      << arck::Pool::attach_error();
}

// As many as a pool of 128 MiB takes.
const uint32_t kPoolLimit = arckfs_places_for(ARCKFS_MAX_CLIENTS, ARCKFS_NEWCOMER);

TEST(Crowds, AHostedPoolTakesItsLimitOfClients) {
  if (in_kernel() || (kPoolLimit > kPerProcess && !long_run())) {
    GTEST_SKIP() << "this needs ARCKFS_LONG=1 and a hosted pool";
  }
  const TempPool pool({.bytes = 128 * kMiB});
  Crowd crowd(pool);
  crowd.add(1);
  crowd.add(kPoolLimit - 1);
  expect_full(pool, "limit of " + std::to_string(kPoolLimit) + " clients");
  crowd.kill_oldest_process();
  EXPECT_EQ(clients_of(pool), kPoolLimit - 1);
}

TEST(Crowds, OneUserOfTheModuleHasItsLimitOfClients) {
  if (!long_run() || !in_kernel()) GTEST_SKIP() << "this needs ARCKFS_LONG=1 and the module";
  const TempPool pool({.bytes = 128 * kMiB, .mode = 0666});
  const User user{1000, 1000, {}};
  const uint32_t limit = arckfs_places_for(arckfs_user_places(ARCKFS_MAX_CLIENTS), ARCKFS_NEWCOMER);
  Crowd crowd(pool, user);
  crowd.add(limit);
  in_child([&] {
    become(user);
    expect_full(pool, "limit of " + std::to_string(limit) + " clients");
  });
  EXPECT_EQ(clients_of(pool), limit);
}

// Each death is reported once, by an event, and whether or not the life files keep their names.
TEST(Deaths, AreReportedOnceEach) {
  const TempDirectory directory;
  std::vector<Descriptor> files;
  std::vector<Descriptor> clients;
  hosted::ClaimedPlaces claimed{};
  constexpr uint32_t kFiles = 4;
  constexpr uint32_t kClients = 20;
  const auto path_of = [&](uint32_t client) {
    return directory.path() + "/" + std::to_string(client % kFiles);
  };
  for (uint32_t client = 0; client < kClients; ++client) {
    clients.emplace_back(open(path_of(client).c_str(), O_RDWR | O_CREAT, 0600));
    ASSERT_TRUE(hosted::try_lock(clients.back().get(), F_WRLCK, client));
    claimed.add(client);
    if (client < kFiles) files.emplace_back(open(path_of(client).c_str(), O_RDONLY));
  }
  const hosted::Lives lives(std::move(files));
  std::atomic<bool> rung{false};
  hosted::Deaths deaths(lives, Descriptor(), claimed, kClients, [&] { rung = true; });
  const auto notice = [&] {
    std::vector<uint32_t> dead;
    deaths.notice([&](uint32_t client) { dead.push_back(client); });
    return dead;
  };
  ASSERT_EQ(unlink(path_of(1).c_str()), 0);
  for (uint32_t client = 0; client < kClients; ++client) {
    EXPECT_TRUE(notice().empty());
    rung = false;
    clients[client] = Descriptor();
    if (client % 3 == 0) wait_until([&] { return rung.load(); });
    EXPECT_EQ(notice(), std::vector{client});
  }
}

// The kernel walks them all whenever that file is locked or closed.
TEST(Crowds, LatecomersAddNoLocksToThePoolsFileAndStillKeepFsckOut) {
  if (on_device()) GTEST_SKIP() << "this needs a hosted pool in a file";
  const TempPool pool;
  Crowd crowd(pool);
  crowd.add(hosted::kCrowd + 1);
  const pid_t custodian = custodian_of(pool);
  const size_t locks = locks_on(pool.path());
  EXPECT_GE(locks, hosted::kCrowd);
  crowd.add(300);
  EXPECT_LT(locks_on(pool.path()), locks + 150);  // a few may have found the custodian slow

  const auto verifier = static_cast<pid_t>(Client(pool).pool().status()->daemon_pid);
  crowd.kill_oldest_process();
  ASSERT_EQ(kill(verifier, SIGKILL) + kill(custodian, SIGKILL), 0);
  wait_until([&] { return kill(custodian, 0) != 0 || locks_on(pool.path()) < 150; });
  const auto checked = arckfs_internal::admin::check_pool(pool.medium());
  ASSERT_FALSE(checked.ok());
  EXPECT_EQ(checked.failure().code, EBUSY);
  EXPECT_EQ(clients_of(pool), 300U);
}

}  // namespace
}  // namespace arckfs_test
