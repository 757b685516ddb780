// What a test does to a client that the library itself would not.
#pragma once

#include "libfs/attachment/attachment.h"
#include "libfs/client/write_scope.h"

namespace arckfs_test {

// For stores outside any WriteScope: an attacker's, or a program's through a mapping.
inline arckfs_internal::Pool& medium_of(arckfs* fs) {
  return const_cast<arckfs_internal::Pool&>(fs->client()->pool());
}

}  // namespace arckfs_test
