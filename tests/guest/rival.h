// A client that makes the verifier settle a file, and so waits for as long as that does not.
#pragma once

#include <sys/syscall.h>

#include <fstream>
#include <optional>

#include "tests/support/child.h"
#include "tests/support/client.h"

namespace arckfs_test {

// A process that attaches at once, and reads "f" when told to. With no `expected` text, it
// must get EIO.
class Rival {
 public:
  Rival(const TempPool& pool, const std::optional<std::string>& expected)
      : process_([&] {
          const Client client(pool);
          attached_.set();
          told_.wait();
          asking_.set();
          if (expected) {
            EXPECT_EQ(client.read("f"), *expected);
          } else {
            EXPECT_FAILS(client.root().open("f", O_RDONLY), EIO);
          }
          answered_.set();
        }) {
    attached_.wait(process_);
  }

  // Returns once it sleeps in the kernel, or has its answer.
  void ask() {
    told_.set();
    asking_.wait(process_);
    wait_until([&] { return answered() || in_ioctl(); });
  }
  bool answered() const { return answered_.is_set(); }
  void join() { process_.join(); }

 private:
  bool in_ioctl() const {
    std::string call;
    std::ifstream("/proc/" + std::to_string(process_.pid()) + "/syscall") >> call;
    return call == std::to_string(SYS_ioctl);
  }

  Event attached_, told_, asking_, answered_;
  Child process_;
};

}  // namespace arckfs_test
