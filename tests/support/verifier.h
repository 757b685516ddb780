// An arckfs-verifier that the test starts itself, as a service manager would.
#pragma once

#include <optional>
#include <string>

#include "tests/support/child.h"

namespace arckfs_test {

// Emulation can stall an honest writer for longer than the usual lease term.
inline Arguments evict_nobody() { return {"--lease-term", "600"}; }

// The node through which the module serves the pool on a DAX device.
std::string node_of(const std::string& device);

class Verifier {
 public:
  // Returns once clients can attach.
  explicit Verifier(const std::string& medium, const Arguments& options = evict_nobody());
  // Fails the test unless the process was killed, or exits with 0 now or earlier.
  ~Verifier();
  Verifier(const Verifier&) = delete;
  Verifier& operator=(const Verifier&) = delete;

  Child& process() { return *process_; }

 private:
  std::optional<Child> process_;
};

}  // namespace arckfs_test
