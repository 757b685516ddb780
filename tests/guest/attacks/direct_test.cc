// With its leases held and its pages touched, a client leaves the kernel alone.
#include <sys/utsname.h>

#include <fstream>

#include "tests/guest/attacks/intruder.h"

namespace arckfs_test {
namespace {

// Counts what this process has the kernel do.
class Trace {
 public:
  Trace() {
    require(mkdir(kFolder.c_str(), 0700) == 0, "making " + kFolder);
    std::ofstream(kFolder + "/set_event_pid") << getpid();
    std::ofstream(kFolder + "/set_event") << "arckfs:arckfs_fault syscalls:sys_enter_ioctl";
  }
  ~Trace() { rmdir(kFolder.c_str()); }

  static size_t count(std::string_view text) {
    std::ifstream trace(kFolder + "/trace");
    size_t found = 0;
    for (std::string line; std::getline(trace, line);)
      found += line.find(text) != line.npos ? 1 : 0;
    return found;
  }

 private:
  static inline const std::string kFolder = "/sys/kernel/tracing/instances/arckfs-test";
};

class Direct : public SharedPool {
 protected:
  Direct() : SharedPool("600", 64 * kMiB) {}
};

void work(const Client& client, const arck::File& file) {
  write_at(file, 100, pattern(1, 300));
  write_at(file, kPageBytes, pattern(2, 3 * kPageBytes));
  EXPECT_EQ(read_at(file, 100, 300), pattern(1, 300));
  write_at(client.create("d/new"), 0, pattern(3, 5000));
  client.root().rename("d/new", client.root(), "d/renamed").value();
  EXPECT_EQ(client.stat("d/renamed").st_size, 5000);
  EXPECT_EQ(client.list("d"), (Names{"old", "renamed"}));
  client.root().unlink("d/renamed").value();
}

TEST_F(Direct, CallsMakeNoIoctlAndNoFault) {
  run_as(kVictim, [](const Intruder& client) {
    client.mkdir("d");
    client.create("d/old", pattern(0, 64 * kKiB));
  });
  const Client client(pool_);
  const arck::File file = client.open("d/old");
  {
    const Trace warming;
    for (int i = 0; i < 20; ++i) work(client, file);
    EXPECT_GT(Trace::count("sys_ioctl"), 0U);
    EXPECT_GT(Trace::count("arckfs_fault"), 0U);
  }
  const Trace warm;
  for (int i = 0; i < 500; ++i) work(client, file);
  EXPECT_EQ(Trace::count("sys_ioctl"), 0U);
  EXPECT_EQ(Trace::count("arckfs_fault"), 0U);
}

TEST_F(Direct, AFaultMapsManyPages) {
  const std::string data = pattern(0, 24 * kMiB);
  const Client client(pool_);
  const Trace trace;
  client.create("large", data);
  EXPECT_LT(Trace::count("arckfs_fault"), data.size() / kPageBytes / 24);
  utsname system{};
  require(uname(&system) == 0, "uname");
  EXPECT_EQ(Trace::count("mapped=512") != 0, strverscmp(system.release, "6.12") >= 0);
}

}  // namespace
}  // namespace arckfs_test
