// Gets leases, and brings nodes up to date with what comes with them.
#include "libfs/client/call.h"
#include "libfs/dir/name_table.h"

namespace arckfs_internal {

int Call::ask_for_lease(const arckfs_lease_request& lease) {
  arckfs_request asking = new_request(ARCKFS_OP_LEASE);
  asking.lease = lease;
  arckfs_reply reply;
  if (request(asking, reply) == 0) {
    // The lease may be in a trust group whose locks another thread has yet to take up.
    if (client.changing_user) lock_credentials();
    install(reply.lease);
  }
  const int error = report_rollback(reply);
  return error == -EAGAIN ? kRetry : error;
}

void Call::install(const arckfs_lease_reply& reply) {
  const arckfs_inode_record& record = reply.record;
  // While the lease holds the file exists, so a node of another generation is a dead file's.
  while (client.mode_of(reply.token) != 0) {
    Node* node = cache_if_absent(reply.file.inode, record.mode, record.generation);
    const std::lock_guard lock(node->lock);
    if (!node->cached) continue;
    if (node->generation != record.generation) {
      if (client.mode_of(reply.token) != 0) uncache(*node);
      continue;
    }
    // Under the same lease the node knows more than the record: what has changed since.
    if (node->token >> ARCKFS_SERIAL_SHIFT >= reply.token >> ARCKFS_SERIAL_SHIFT) return;
    node->token = 0;
    if (NameTable* names = node->names) {
      node->names = nullptr;
      client.retire(worker, names, names->bytes());
    }
    node->searches = 0;
    node->mode = record.mode;
    node->uid = record.uid;
    node->gid = record.gid;
    node->links = record.links;
    node->ctime_ns = record.ctime_ns;
    node->data_pages = record.data_pages;
    node->unflushed = record.unflushed != 0;
    node->access = reply.file.access;
    node->proof = reply.file.proof;
    if (reply.parent.inode != 0) node->parent.store(reply.parent);
    node->token = reply.token;
    return;
  }
}

// An open file's handle may prove more than the node's, and outlives a change of user.
int Call::ask_as_opener(arckfs_lease_request lease, uint32_t needed, int refusal) {
  for (const arckfs_opened& entry :
       std::span(client.control.opens, load_once(client.control.opens_used))) {
    const arckfs_handle handle = handle_in(entry);
    if (handle.inode != lease.file.inode || handle.generation != lease.file.generation ||
        (load_once(entry.needed) & needed) != needed) {
      continue;
    }
    lease.file = handle;
    const int error = ask_for_lease(lease);
    if (error != -EKEYREJECTED) return error;
    refusal = kRetry;  // the entry is changing
  }
  return refusal;
}

int Call::uncover(Node& node, uint64_t& token) {
  if (const int error = need(node, ARCKFS_READ)) return error;
  token = node.token;
  if (client.sees(token)) return 0;
  if (client.mode_of(token) == 0) return kRetry;
  arckfs_lease_request lease{};
  lease.file = handle_of(node);
  lease.mode = ARCKFS_READ;
  const int error = ask_as_opener(lease, ARCKFS_MAY_READ, -EACCES);
  return error != 0 ? error : kRetry;
}

int Call::renew(Node& node, arckfs_lease_mode mode, uint64_t join, bool settled) {
  const uint64_t before = node.token;
  if (join == 0 && !settled && client.mode_of(before) >= mode) return 0;
  arckfs_lease_request lease{};
  lease.file = handle_of(node);
  lease.mode = mode;
  lease.join = join;
  lease.settled = settled ? 1 : 0;
  int error = client.nodes.get(node.inode) == &node ? ask_for_lease(lease) : -ESTALE;
  if (error == -EKEYREJECTED) error = ask_as_opener(lease, 0, -ESTALE);
  if (error == -EACCES && mode == ARCKFS_WRITE)
    error = ask_as_opener(lease, ARCKFS_MAY_WRITE, error);
  if (on_lease_regained != nullptr && error == 0 && client.mode_of(before) == 0) {
    on_lease_regained(node);
  }
  if (error != -ESTALE) return error != 0 || client.mode_of(node.token) >= mode ? error : kRetry;

  const std::lock_guard lock(node.lock);
  // Another thread has unlinked a new file, which now lives under the grant.
  if (node.cached && node.token != before) return kRetry;
  // The file is gone. Once forgotten, it can be met again only as an argument of this call.
  if (std::ranges::count(stale_, &node) != 0) return -ESTALE;
  stale_ = {&node, stale_[0]};
  uncache(node);
  return kRetry;
}

int Call::need_joined(Node& node, arckfs_lease_mode mode, uint64_t writer) {
  const uint64_t token = node.token;
  const uint32_t held = client.mode_of(token);
  if (held >= mode && client.joined(writer, token)) return 0;
  if (held != ARCKFS_WRITE) return renew(node, mode, writer);

  arckfs_request join = new_request(ARCKFS_OP_JOIN);
  join.tokens[0] = writer;
  join.tokens[1] = token;
  arckfs_reply reply;
  const int error = request(join, reply);
  return error == -EAGAIN ? kRetry : error;
}

int Call::reach(const arckfs_handle& handle, Node*& out) {
  for (;;) {
    out = client.nodes.get(handle.inode);
    if (out != nullptr && out->generation == handle.generation && client.holds(*out)) return 0;
    arckfs_lease_request lease{};
    lease.file = handle;
    lease.mode = ARCKFS_READ;
    if (const int error = ask_for_lease(lease)) return error == -EKEYREJECTED ? -ESTALE : error;
  }
}

int Call::find(arckfs_op op, arckfs_finding& finding) {
  arckfs_request asking = new_request(op);
  asking.finding = finding;
  return ask_verifier(asking, &finding);
}

int Call::lease_named(Node& directory, const arckfs_name_line* line, InodeNumber inode) {
  if (Node* known = client.nodes.get(inode); known != nullptr && known->token != 0) {
    return need(*known, ARCKFS_READ);
  }
  if (const int error = need_adopted(directory)) return error;
  arckfs_lease_request lease{};
  lease.file.inode = inode;
  lease.parent = directory.token;
  lease.page = pool.page_of(line);
  lease.line = pool.offset_of(line) % kPageBytes / kLineBytes;
  lease.mode = ARCKFS_READ;
  if (lease.parent == 0) return kRetry;
  return ask_for_lease(lease);
}

int Call::need_adopted(const Node& node) {
  const uint64_t token = node.token;
  if ((token & kNewFile) == 0) return 0;
  const int error = arckfs_lease_number(token) == ARCKFS_GRANT_SLOT ? surrender() : commit(token);
  return error != 0 ? error : kRetry;
}

}  // namespace arckfs_internal
