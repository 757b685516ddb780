#include "libfs/file/mapped.h"

#include "libfs/file/locked_file.h"

namespace arckfs_internal::libfs {

Outcome request_map(Call& call, Node& node, const arckfs_opened& entry, arckfs_map_request map) {
  if (node.is_new()) {
    TRY(need_to_read(call, node));
    TRY(need_adopted(call, node));
  }
  if (map.kind == ARCKFS_PIN_WRITABLE_MAPPING) {
    TRY(clear_set_id_bits(call, node));
  }
  arckfs_request request = new_request(ARCKFS_OP_MAP);
  request.map = map;
  request.map.file = handle_in(entry);
  const Outcome answer = call.ask_verifier(request);
  if (answer == kRetry) TRY(need_to_read(call, node));  // if the file is gone, this says so
  return answer;
}

Outcome find_mapped(Call& call, Node& node, PageIndex first, PageIndex end,
                    std::vector<arckfs_extent>& runs) {
  if (call.client.leases.of(node.token).may_have_writer()) TRY(need_settled(call, node));
  return ReadScope::of_contents(call, node, [&](const ReadScope& scope) {
    end = std::min(end, divide_up(size_of(scope.inode), kPageBytes));
    const bool sound = find_runs(call.pool, scope.inode, first, end, runs, SIZE_MAX);
    cpu::order_loads();
    return scope.lease().may_have_writer() ? kRetry : sound ? kDone : fail(EIO);
  });
}

Outcome tell_of_cut(Call& call, Node& node, Token token, uint64_t from, uint64_t to, Space space) {
  arckfs_request request = new_request(ARCKFS_OP_CUT);
  const auto pages = [&](arckfs_cut_kind kind, PageIndex first, PageIndex end) {
    request.cut = {bits_of(token), low_half(first), low_half(end), kind};
  };
  if (space == Space::kAllocates) {
    pages(ARCKFS_CUT_CANCEL, from / kPageBytes, divide_up(to, kPageBytes));
  } else if (space == Space::kPunches) {
    pages(ARCKFS_CUT_PUNCH, divide_up(from, kPageBytes), to / kPageBytes);
  } else if (to <= size_of(call.client.inode_page(node))) {
    pages(ARCKFS_CUT_TRUNCATE, divide_up(to, kPageBytes), kMaxFilePages);
  }
  return request.cut.first < request.cut.end ? call.ask_verifier(request) : kDone;
}

Outcome update_times(Call& call, const arckfs_handle& file, arckfs_sync_scope scope) {
  arckfs_request request = new_request(ARCKFS_OP_SYNC);
  request.sync = {file, scope};
  return call.ask_verifier(request);
}

Outcome sync_mapped(Call& call, Node& node, PageIndex& first, PageIndex end) {
  bool must_tell = false;
  const auto write_back = [&](const ReadScope& scope) {
    for (bool more = true; more;) {
      const PageIndex last = std::min(end, divide_up(size_of(scope.inode), kPageBytes));
      const PageIndex stop = std::min(last, first + ARCKFS_MAX_MAP_PAGES);
      write_back_pages(call.pool, scope.inode, first, stop);
      if (!scope.lasts()) return kRetry;
      first = std::max(first, stop);
      more = first < last;
    }
    // A time that has not moved since the last tick of the clock is right already.
    const bool is_current = load_once(scope.inode.head.mtime_ns) == file_time_ns() &&
                            scope.lease().holder() == ARCKFS_ONE_CLIENT;
    must_tell = may_have_mapped_stores(node, scope.lease()) && !is_current;
    call.pool.fence();
    return kDone;
  };
  TRY(ReadScope::of_contents(call, node, write_back));
  return must_tell ? update_times(call, handle_of(node), ARCKFS_SYNC_FILE) : kDone;
}

}  // namespace arckfs_internal::libfs
