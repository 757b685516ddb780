#include "libfs/base/protection.h"

namespace arckfs_internal::libfs {

// The key is never freed: threads keep their rights under it, which its next owner would not want.
Result<Protection> Protection::of(std::byte* base, size_t bytes, bool strict) {
  static constinit int key = -1;
  if (key < 0 && cpu::has_keys()) key = pkey_alloc(0, PKEY_DISABLE_WRITE);
  Protection protection;
  if (key < 0) {
    if (!strict) return protection;
    return cpu::has_keys() && errno == ENOSPC
               ? Failure{ENOSPC,
                         "cannot protect the pool: the program has taken every protection key"}
               : Failure{
                     EOPNOTSUPP,
                     "cannot protect the pool: protection keys are not available on this machine"};
  }
  // After a failure some of it may have the key, so the rights are needed all the same.
  protection.whole_ = pkey_mprotect(base, bytes, PROT_READ | PROT_WRITE, key) == 0;
  if (!protection.whole_ && strict) return system_failure("cannot protect the pool");
  protection.both_ = cpu::rights_of(key, PKEY_DISABLE_ACCESS | PKEY_DISABLE_WRITE);
  protection.no_stores_ = cpu::rights_of(key, PKEY_DISABLE_WRITE);
  return protection;
}

}  // namespace arckfs_internal::libfs
