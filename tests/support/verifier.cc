// Starts a verifier, and listens for its sd_notify().
#include "tests/support/verifier.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>

#include "controller/rendezvous/node.h"
#include "corestate/base/mapping.h"
#include "tests/support/temp_directory.h"

namespace arckfs_test {
namespace {

bool says_ready(int socket) {
  pollfd waiting{socket, POLLIN, 0};
  std::array<char, 256> text{};
  return poll(&waiting, 1, 50) > 0 && read(socket, text.data(), text.size() - 1) > 0 &&
         std::string_view(text.data()).find("READY=1") != std::string_view::npos;
}

}  // namespace

std::string node_of(const std::string& device) {
  return arckfs_internal::controller::node_of(device).value();
}

Verifier::Verifier(const std::string& medium, const Arguments& options) {
  const TempDirectory directory;
  const std::string path = directory.path() + "/notify";
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const arckfs_internal::Descriptor notices(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  require(bind(notices.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0, path);

  Arguments command{"env", "NOTIFY_SOCKET=" + path, built("arckfs-verifier"), medium};
  command.insert(command.end(), options.begin(), options.end());
  process_.emplace(command, STDOUT_FILENO);
  while (!says_ready(notices.get())) {
    if (!process_->running()) throw std::runtime_error("the verifier of " + medium + " failed");
  }
}

Verifier::~Verifier() {
  if (!process_->running()) {
    process_->kill();  // only judges its end
    return;
  }
  process_->resume();
  kill(process_->pid(), SIGTERM);
  process_->join();
}

}  // namespace arckfs_test
