// The command's own hold on a pool.
#include "tools/pool/attachment.h"

#include <algorithm>
#include <filesystem>

#include "controller/rendezvous/live_copy.h"
#include "libfs/internal.h"
#include "tools/base/messages.h"
#include "tools/pool/holders.h"

namespace arckfs_internal::tools {
namespace {

// The library begins most causes with the path, cut short and with '?' for its control characters.
// The command shows the whole of it, with escapes.
Failure attach_failure(const std::string& pool, int code) {
  std::string cause = arckfs_attach_error();
  const auto alike = [](char shown, char byte) { return shown == byte || shown == '?'; };
  const size_t named = std::ranges::mismatch(cause, pool, alike).in1 - cause.begin();
  if (cause.compare(named, 2, ": ") == 0) cause.erase(0, named + 2);
  return about(pool, with_visible_holders({code, cause}, pool));
}

}  // namespace

Result<Attachment> Attachment::attach(const std::string& pool, arckfs_client_standing standing) {
  arckfs* fs = nullptr;
  setenv(controller::kWarnedVariable, pool.c_str(), 1);  // the command warns, with its own escapes
  const int result = libfs::attach_as(standing, pool.c_str(), nullptr, &fs);
  unsetenv(controller::kWarnedVariable);
  if (result < 0) return attach_failure(pool, -result);
  if (std::error_code ignored; controller::has_live_copy_mark(pool)) {
    complain("warning: " + pool + ": " + controller::live_copy_warning());
    setenv(controller::kWarnedVariable, std::filesystem::canonical(pool, ignored).c_str(), 1);
  }
  return Attachment(pool, fs);
}

Result<arckfs_status> Attachment::status() const {
  arckfs_status status{};
  status.size = sizeof status;
  const int result = arckfs_get_status(fs_.get(), &status);
  if (result == 0) return status;
  return about(pool_ + ": asking the verifier for its status", errno_failure(-result));
}

}  // namespace arckfs_internal::tools
