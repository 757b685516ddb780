#include "libfs/client/leasing.h"

namespace arckfs_internal::libfs {

void install(Call& call, const arckfs_lease_reply& reply) {
  Client& client = call.client;
  // Another thread may be moving the client into a trust group. Wait until the client uses that
  // group's locks, or a write under this lease would exclude no other member.
  if (client.identity.is_changing()) client.identity.lock(call);
  const arckfs_inode_record& record = reply.record;
  const Token token{reply.token};
  // While the lease holds the file exists, so a node of another generation is a dead file's.
  while (client.leases.of(token)) {
    Node* node = client.nodes.get_or_add(call, InodeNumber{reply.file.inode}, record.mode,
                                         record.generation);
    const Guard lock(node->lock);
    if (!node->cached) continue;  // another thread has just forgotten it
    if (node->generation != record.generation) {
      if (client.leases.of(token)) client.nodes.forget(call, *node);
      continue;
    }
    // Another thread has installed this lease or a later one, and may have changed the file since.
    if (serial_of(node->token) >= serial_of(token)) return;
    node->token = kNoToken;  // so that a reader discards what it sees of the next lines
    if (CachedNames* names = node->names) {
      node->names = nullptr;
      call.discard(names, names->bytes());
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
    node->token = token;
    return;
  }
}

namespace {

arckfs_lease_request lease_on(const arckfs_handle& file, arckfs_lease_mode mode = ARCKFS_READ) {
  return {file, 0, 0, 0, 0, mode, 0, 0};
}

// Makes one request, and installs its lease. EKEYREJECTED if the handle's proof is no longer good.
Outcome ask_for_lease(Call& call, const arckfs_lease_request& lease) {
  arckfs_request asking = new_request(ARCKFS_OP_LEASE);
  asking.lease = lease;
  asking.lease.needs = call.needs & (lease.file.inode == call.named ? ~0 : ARCKFS_TO_SEARCH);
  arckfs_reply reply;
  if (call.request(asking, reply).ok()) install(call, reply.lease);
  const Outcome answer = call.report_rollback(reply);
  return answer == fail(EAGAIN) ? kRetry : answer;
}

// Asks again, with the handle of a file that is open for the `needed` access; or else returns
// `refusal`. Such a handle may prove more than the node's, and outlives a change of user.
Outcome ask_as_opener(Call& call, arckfs_lease_request lease, uint32_t needed, Outcome refusal) {
  const arckfs_control& control = call.client.control;
  for (const arckfs_opened& entry : std::span(control.opens, load_once(control.opens_used))) {
    const arckfs_handle handle = handle_in(entry);
    if (handle.inode != lease.file.inode || handle.generation != lease.file.generation ||
        (load_once(entry.needed) & needed) != needed) {
      continue;
    }
    lease.file = handle;
    const Outcome answer = ask_for_lease(call, lease);
    if (answer != fail(EKEYREJECTED)) return answer;
    refusal = kRetry;  // the entry is changing
  }
  return refusal;
}

}  // namespace

Outcome renew(Call& call, Node& node, arckfs_lease_mode mode, Token join, bool settled) {
  Client& client = call.client;
  const Token before = node.token;
  if (join == kNoToken && !settled && client.leases.of(before).mode() >= mode) return kDone;
  const arckfs_lease_request lease{handle_of(node),   0, 0, 0, bits_of(join), mode,
                                   uint16_t{settled}, 0};
  Outcome answer =
      client.nodes.get(node.inode) == &node ? ask_for_lease(call, lease) : fail(ESTALE);
  if (answer == fail(EKEYREJECTED)) answer = ask_as_opener(call, lease, 0, fail(ESTALE));
  if (answer == fail(EACCES) && mode == ARCKFS_WRITE) {
    answer = ask_as_opener(call, lease, ARCKFS_MAY_WRITE, answer);
  }
  if (answer.ok()) {
    if (on_lease_regained != nullptr && !client.leases.of(before)) on_lease_regained(node);
    return client.leases.of(node.token).mode() >= mode ? kDone : kRetry;
  }
  if (answer != fail(ESTALE)) return answer;

  const Guard lock(node.lock);
  // Another thread has unlinked a new file, which now lives under the grant.
  if (node.cached && node.token != before) return kRetry;
  // The file is gone. If a path led here, the next attempt walks it again without this node. If the
  // node comes back all the same, it is one of the call's arguments, and the call fails.
  if (!call.note_gone(node)) return answer;
  client.nodes.forget(call, node);
  return kRetry;
}

// The controller clears them as it grants a write lease or a writable mapping, but not for user 0,
// which a client with any capability over files is to it.
Outcome clear_set_id_bits(Call& call, Node& node) {
  constexpr arckfs_credentials kUserZero{};
  const Credentials& credentials = call.caller.credentials();
  const uint32_t capabilities = arckfs_global_caps(&credentials.of_this_thread());
  if (!credentials.privileged || (capabilities & ARCKFS_CAP_FSETID) != 0) return kDone;
  TRY(need_to_read(call, node));
  const arckfs_ownership file = node.ownership();
  if (!S_ISREG(file.mode) ||
      arckfs_without_privilege(&kUserZero, file.mode, file.gid) == file.mode) {
    return kDone;
  }
  // A chown that names nobody clears them.
  arckfs_request chown = new_request(ARCKFS_OP_PRIVILEGED);
  chown.privileged.kind = ARCKFS_PRIV_SET;
  chown.privileged.file = handle_of(node);
  chown.privileged.owner = join_halves(file.uid, file.gid);
  chown.privileged.change = {ARCKFS_SET_OWNER, 0, ARCKFS_UNCHANGED, ARCKFS_UNCHANGED, 0, 0};
  TRY(call.ask_verifier(chown));
  return kRetry;
}

Outcome need_contents(Call& call, Node& node, Token& token) {
  TRY(need_to_read(call, node));
  token = node.token;
  const Lease lease = call.client.leases.of(token);
  if (lease.shows_contents()) return kDone;
  if (lease) TRY(ask_as_opener(call, lease_on(handle_of(node)), ARCKFS_MAY_READ, fail(EACCES)));
  return kRetry;
}

Outcome need_joined(Call& call, Node& node, arckfs_lease_mode mode, Token writer) {
  const Token token = node.token;
  if (call.client.leases.are_joined(writer, token, mode)) return kDone;
  if (call.client.leases.of(token).mode() != ARCKFS_WRITE) return renew(call, node, mode, writer);

  arckfs_request join = new_request(ARCKFS_OP_JOIN);
  join.tokens[0] = bits_of(writer);
  join.tokens[1] = bits_of(token);
  arckfs_reply reply;
  const Outcome answer = call.request(join, reply);
  return answer == fail(EAGAIN) ? kRetry : answer;
}

Outcome need_adopted(Call& call, const Node& node) {
  const Token token = node.token;
  if (!is_for_new_file(token)) return kDone;
  TRY(slot_of(token) == ARCKFS_GRANT_SLOT ? call.surrender() : call.settle(token));
  return kRetry;
}

Outcome check_not_running(Call& call, Node& node) {
  arckfs_request request = new_request(ARCKFS_OP_RUN);
  request.run.file = handle_of(node);
  request.run.kind = ARCKFS_CHECK_NOT_RUNNING;
  return call.ask_verifier(request);
}

Outcome node_by_handle(Call& call, const arckfs_handle& handle, Node*& out) {
  for (;;) {
    out = call.client.nodes.get(InodeNumber{handle.inode});
    if (out != nullptr && out->generation == handle.generation && call.client.holds(*out)) {
      return kDone;
    }
    const Outcome answer = ask_for_lease(call, lease_on(handle));
    TRY(answer == fail(EKEYREJECTED) ? fail(ESTALE) : answer);
  }
}

Outcome lease_named(Call& call, Node& directory, const arckfs_name_line* line, InodeNumber inode) {
  if (Node* known = call.client.nodes.get(inode); known != nullptr && known->token != kNoToken) {
    return need_to_read(call, *known);
  }
  TRY(need_adopted(call, directory));
  arckfs_lease_request lease = lease_on({inode, 0, 0, 0});
  lease.parent = bits_of(directory.token);
  lease.page = call.pool.page_at(line);
  lease.line = call.pool.offset_of(line) % kPageBytes / kLineBytes;
  return lease.parent != 0 ? ask_for_lease(call, lease) : kRetry;
}

}  // namespace arckfs_internal::libfs
