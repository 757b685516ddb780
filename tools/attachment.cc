// The command's own hold on a pool.
#include "tools/attachment.h"

#include "tools/messages.h"

namespace arckfs_internal {

Result<Attachment> Attachment::attach(const std::string& pool) {
  arckfs* fs = nullptr;
  const int result = arckfs_attach(pool.c_str(), nullptr, &fs);
  if (result < 0) return about(pool, {-result, arckfs_attach_error()});
  return Attachment(pool, fs);
}

Result<arckfs_status> Attachment::status() const {
  arckfs_status status{};
  status.size = sizeof status;
  const int result = arckfs_get_status(fs_.get(), &status);
  if (result < 0) {
    errno = -result;
    return system_failure(pool_ + ": asking the verifier for its status");
  }
  return status;
}

}  // namespace arckfs_internal
