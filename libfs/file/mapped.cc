#include "libfs/file/mapped.h"

#include "libfs/file/write.h"

namespace arckfs_internal {

int request_map(Call& call, Node& node, const arckfs_opened& entry, arckfs_map_request map) {
  if (node.is_new()) {
    if (const int error = call.need(node, ARCKFS_READ)) return error;
    if (const int error = call.need_adopted(node)) return error;
  }
  if (map.kind == ARCKFS_PIN_WRITABLE_MAPPING) {
    if (const int error = call.clear_set_id_bits(node)) return error;
  }
  arckfs_request request = new_request(ARCKFS_OP_MAP);
  request.map = map;
  request.map.file = handle_in(entry);
  const int error = call.ask_verifier(request);
  // If the file is gone, this says so.
  const int gone = error == kRetry ? call.need(node, ARCKFS_READ) : 0;
  return gone != 0 ? gone : error;
}

int find_mapped(Call& call, Node& node, PageIndex first, PageIndex end,
                std::vector<arckfs_extent>& runs) {
  const auto is_settled = [&](uint64_t token) {
    const uint64_t word = call.client.lease_word(token);
    return arckfs_honoured(word, token) == ARCKFS_READ && (word & ARCKFS_JOINT) == 0;
  };
  if (!is_settled(node.token)) {
    if (const int error = call.need_settled(node)) return error;
  }
  uint64_t token = 0;
  if (const int error = call.need_contents(node, token)) return error;
  const LongRead reading(call);
  arckfs_inode_page& inode = call.client.inode_page(node);
  end = std::min(end, divide_up(size_of(inode), kPageBytes));
  const bool sound = find_runs(call.pool, inode, first, end, runs, SIZE_MAX);
  if (!call.client.still_holds(node, token) || !is_settled(token)) return kRetry;
  return sound ? 0 : -EIO;
}

int tell_of_cut(Call& call, Node& node, uint64_t token, uint64_t from, uint64_t to, Space space) {
  arckfs_request request = new_request(ARCKFS_OP_CUT);
  const auto pages = [&](arckfs_cut_kind kind, PageIndex first, PageIndex end) {
    request.cut = {token, low_half(first), low_half(end), kind};
  };
  if (space == Space::kAllocates) {
    pages(ARCKFS_CUT_CANCEL, from / kPageBytes, divide_up(to, kPageBytes));
  } else if (space == Space::kPunches) {
    pages(ARCKFS_CUT_PUNCH, divide_up(from, kPageBytes), to / kPageBytes);
  } else if (to <= size_of(call.client.inode_page(node))) {
    pages(ARCKFS_CUT_TRUNCATE, divide_up(to, kPageBytes), kMaxFilePages);
  }
  return request.cut.first < request.cut.end ? call.ask_verifier(request) : 0;
}

int update_times(Call& call, const arckfs_handle& file, arckfs_sync_scope scope) {
  arckfs_request request = new_request(ARCKFS_OP_SYNC);
  request.sync = {file, scope};
  return call.ask_verifier(request);
}

int sync_mapped(Call& call, Node& node, PageIndex& first, PageIndex end) {
  uint64_t token = 0;
  if (const int error = call.need_contents(node, token)) return error;
  const LongRead reading(call);
  arckfs_inode_page& inode = call.client.inode_page(node);
  for (bool more = true; more;) {
    const PageIndex last = std::min(end, divide_up(size_of(inode), kPageBytes));
    const PageIndex stop = std::min(last, first + ARCKFS_MAX_MAP_PAGES);
    write_back_pages(call.pool, inode, first, stop);
    if (!call.client.still_holds(node, token)) return kRetry;
    first = std::max(first, stop);
    more = first < last;
  }
  // A time that has not moved since the last tick of the clock is right already.
  const bool is_current = load_once(inode.head.mtime_ns) == file_time_ns() &&
                          (call.client.lease_word(token) & ARCKFS_JOINT) == 0;
  const bool is_mapped = may_have_mapped_stores(call, node, token);
  call.pool.fence();
  if (!call.client.still_holds(node, token)) return kRetry;
  return is_mapped && !is_current ? update_times(call, handle_of(node), ARCKFS_SYNC_FILE) : 0;
}

}  // namespace arckfs_internal
