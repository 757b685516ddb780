#include "libfs/client/ahead.h"

#include "libfs/client/leasing.h"

namespace arckfs_internal::libfs {
namespace {

arckfs_lease_reply in_full(const arckfs_short_lease& lease, const arckfs_handle& parent) {
  arckfs_lease_reply reply{};
  reply.token = lease.token;
  reply.record.generation = lease.generation;
  reply.record.ctime_ns = lease.ctime_ns;
  reply.record.mode = lease.mode;
  reply.record.links = lease.links;
  reply.record.uid = lease.uid;
  reply.record.gid = lease.gid;
  reply.record.data_pages = lease.data_pages;
  reply.record.unflushed = lease.unflushed;
  reply.file = {lease.inode, lease.access, lease.generation, lease.proof};
  if (S_ISDIR(lease.mode)) reply.parent = parent;
  return reply;
}

}  // namespace

Outcome lease_ahead(Call& call, Token directory, const arckfs_name_line* line,
                    arckfs_ahead_kind kind, Token join) {
  arckfs_request request = new_request(ARCKFS_OP_AHEAD);
  request.ahead.parent = bits_of(directory);
  request.ahead.page = call.pool.page_at(line);
  request.ahead.line = call.pool.offset_of(line) % kPageBytes / kLineBytes;
  request.ahead.join = bits_of(join);
  request.ahead.kind = kind;
  arckfs_reply reply;
  const Outcome answer = call.request(request, reply);
  if (!answer.ok()) return answer == fail(EAGAIN) ? kRetry : answer;
  const size_t count = std::min<size_t>(reply.ahead.count, ARCKFS_MOST_AHEAD);
  for (const arckfs_short_lease& lease : std::span(reply.ahead.leases, count)) {
    if (join == kNoToken) __builtin_prefetch(&call.pool.inode_page(InodeNumber{lease.inode}));
    install(call, in_full(lease, reply.ahead.parent));
  }
  return call.report_rollback(reply);
}

}  // namespace arckfs_internal::libfs
