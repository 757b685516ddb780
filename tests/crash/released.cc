#include "tests/crash/released.h"

#include "admin/storage/map_storage.h"
#include "tests/support/command.h"

namespace arckfs_test {

std::vector<std::byte> released_image(int format, const std::string& moment) {
  const TempDirectory home;
  run({"tar", "--no-same-owner", "-C", home.path(), "-xf",
       ARCKFS_SOURCE_DIR "/tests/release/pools/format-" + std::to_string(format) + ".tar.xz"});
  auto storage = arckfs_internal::admin::map_out_of_service(home.path() + '/' + moment + "/pool");
  if (!storage.ok()) throw std::runtime_error(storage.failure().cause);
  return {storage->base(), storage->base() + arckfs_internal::pool_bytes(storage->superblock())};
}

}  // namespace arckfs_test
