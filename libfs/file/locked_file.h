// The scope for a change that always needs the file's lock: a batch, a patch, or one of space.
#pragma once

#include "libfs/file/write.h"

namespace arckfs_internal::libfs {

// What a change does to the pages that a file has.
enum class Space {
  kWrites,
  kResizes,  // to `to`, and so needs the rest of the file locked too
  kPunches,
  kAllocates,
};

// A mapped file keeps the pages that are cut from it. This tells the controller of them first, so
// that it can free them when the last mapping ends.
[[gnu::noinline]] Outcome tell_of_cut(Call& call, Node& node, Token token, uint64_t from,
                                      uint64_t to, Space space);

// Returns change(scope, the file's size). The scope has the file's lock, and that of the bytes from
// `from`, or from the end of the file if that is sooner, to `to`.
template <typename Change>
Outcome with_file_locked(Call& call, Node& node, uint64_t from, uint64_t to, Space space,
                         Change change) {
  if (to > ARCKFS_MAX_FILE_BYTES) return fail(EFBIG);
  TRY(need_to_write(call, node));
  const Token token = node.token;
  if (space != Space::kWrites && call.client.leases.of(token).is_mapped()) {
    TRY(tell_of_cut(call, node, token, from, to, space));
  }
  return FileScope::under(call, node, token, Confinement::to(node), [&](FileScope& scope) {
    TRY(begin_data_change(scope));
    TRY(scope.lock_file());
    const uint64_t size = scope.size();
    if (size > ARCKFS_MAX_FILE_BYTES) return fail(EIO);
    const uint64_t last = std::max(to, space == Space::kResizes ? size : 0);
    TRY(scope.lock_range(std::min(from, size), last + 1));
    return change(scope, size);
  });
}

}  // namespace arckfs_internal::libfs
