// `arckfs grow`: makes a stopped pool larger.
#include <fmt/core.h>

#include "controller/rendezvous/hosted.h"
#include "controller/rendezvous/live_copy.h"
#include "controller/rendezvous/node.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/commands.h"

namespace arckfs_internal::tools {

namespace {

// The size of each of the pool's devices once it has gained `step` bytes, or a little more.
Result<uint64_t> size_after(const std::string& pool, uint64_t step) {
  ASSIGN_OR_RETURN(file, hosted::PoolFile::open(controller::medium_of(pool)));
  const arckfs_geometry& geometry = file.superblock->geometry;
  const uint64_t present = device_bytes(geometry, 0);
  for (uint32_t number = 1; number < geometry.device_count; ++number) {
    if (device_bytes(geometry, number) != present) {
      return Failure{EINVAL, "its devices differ in size, so give --size without a +"};
    }
  }
  return present + ((step + kHugePageBytes - 1) & -kHugePageBytes);
}

}  // namespace

int grow_command(const std::string& pool, const NewSize& size, admin::GrowOptions options) {
  Result<uint64_t> bytes =
      size.is_step && options.more_devices.empty() ? size_after(pool, size.bytes) : size.bytes;
  if (!bytes.ok()) return fail(about(pool, bytes.failure()), kExitFailure);
  options.bytes = *bytes;
  Result<admin::Grown> grown = admin::grow_pool(pool, options);
  if (!grown.ok()) {
    return fail(with_advice(pool, options.more_devices, grown.failure(), options.bytes),
                kExitFailure);
  }
  controller::warn_of_live_copy(pool);
  fmt::print("{}: grew from {} to {}\n", printable(pool), format_size(grown->bytes_before),
             format_size(grown->bytes));
  return 0;
}

}  // namespace arckfs_internal::tools
