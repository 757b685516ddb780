// Keeps a file that is open for writing from being run. Opening is the other half, in open.cc.
#include "libfs/api/parts.h"
#include "libfs/client/read_scope.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {
namespace {

// One attempt. The reply has the file's share if writes have been denied.
Outcome ask_to_run(Call& call, arckfs_file& file, arckfs_run_kind kind, arckfs_reply& reply) {
  Node& node = *file.node();
  TRY(ReadScope::of_inode(call, node, [&](const ReadScope&) {
    const uint32_t allowed =
        read_consistently(node.lock, [&] { return call.caller.allowed(node); });
    return S_ISREG(node.type) && (allowed & ARCKFS_MAY_EXECUTE) != 0 ? kDone : fail(EACCES);
  }));
  TRY(need_adopted(call, node));
  arckfs_request request = new_request(ARCKFS_OP_RUN);
  request.run = {
      handle_in(call.client.control.opens[file.number]), kind, {file.number, 0, file.own}};
  const Outcome answer = call.request(request, reply);
  return answer == fail(EAGAIN) || answer == fail(EKEYREJECTED) ? kRetry : answer;
}

}  // namespace

int check_no_writers(arckfs_file* file) {
  arckfs_reply reply;
  return with_node(file, [&](Call& call, Node&) {
    return ask_to_run(call, *file, ARCKFS_CHECK_NO_WRITERS, reply);
  });
}

int deny_writes(arckfs_file* file) {
  if (file == nullptr) return -EBADF;
  const Guard lock(file->offset_lock);
  arckfs_reply reply;
  return with_node(file, [&](Call& call, Node&) {
    TRY(ask_to_run(call, *file, ARCKFS_DENY_WRITES, reply));
    if (file->is_shared()) return kDone;
    file->share = reply.share.number;
    file->own.key = reply.share.contents.key;
    file->shared = &call.client.channel->facts().share(file->share);
    return kDone;
  });
}

}  // namespace arckfs_internal::libfs
