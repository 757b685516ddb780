// `arckfs mkfs`: makes an empty pool.
#include <fmt/core.h>

#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/commands.h"
#include "tools/pool/holders.h"

namespace arckfs_internal::tools {

Failure with_advice(const std::string& pool, const std::vector<std::string>& more_devices,
                    Failure failure, uint64_t size_given) {
  if (failure.code == EEXIST) failure.cause += "; --force overwrites it";
  if (failure.code == EINVAL && size_given == 0) failure.cause += "; give it a --size";
  return about(pool, with_holders(std::move(failure), pool, more_devices));
}

int mkfs_command(const std::string& pool, const admin::FormatOptions& options) {
  Result<admin::Formatted> made = admin::format_pool(pool, options);
  if (!made.ok()) {
    return fail(with_advice(pool, options.more_devices, made.failure(), options.bytes),
                kExitFailure);
  }
  fmt::print("{}: made a pool of {}, persistence {}\n", printable(pool), format_size(made->bytes),
             describe_persistence(name_of(made->persistence), made->emulated));
  if (!made->maps_pages) {
    fmt::print("To mmap its files without the module, make the namespace with --align 4K.\n");
  }
  return 0;
}

}  // namespace arckfs_internal::tools
