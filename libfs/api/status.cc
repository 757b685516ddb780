// The calls that describe a pool, and the library.
#include "corestate/views/rules.h"
#include "libfs/api/parts.h"

namespace arckfs_internal::libfs {
namespace {

static_assert(sizeof(arckfs_status) == 128, "callers built with this size must go on working");

int ask_status(arckfs* fs, bool settle_frees, arckfs_status_reply& out) {
  Client* client = fs != nullptr ? fs->client() : nullptr;
  if (client == nullptr) return fs == nullptr ? -EINVAL : -EIO;
  Call call(*client);
  if (settle_frees && client->debts.unsettled_frees != 0) {
    if (const int error = call.surrender().result()) return error;
  }
  arckfs_reply reply;
  if (const int error = call.request(new_request(ARCKFS_OP_STATUS), reply).result()) return error;
  out = reply.status;
  out.free_pages =
      std::min(out.pages, out.free_pages + client->workers.unused_pages(client->leases.grant()));
  return 0;
}

}  // namespace
}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_statvfs(arckfs* fs, struct statvfs* out) {
  if (out == nullptr) return -EFAULT;
  arckfs_status_reply status{};
  if (const int error = ask_status(fs, true, status)) return error;
  const uint64_t available = status.free_pages - std::min(status.free_pages, status.reserved_pages);
  *out = {};
  out->f_bsize = out->f_frsize = kPageBytes;
  out->f_blocks = out->f_files = status.pages;  // any page can be an inode
  out->f_bfree = out->f_ffree = status.free_pages;
  out->f_bavail = out->f_favail = available;
  out->f_fsid = fs->client()->device;
  out->f_flag = ST_NOATIME | ST_NODEV;
  out->f_namemax = ARCKFS_NAME_MAX;
  return 0;
}

int arckfs_get_status(arckfs* fs, arckfs_status* out) {
  if (out == nullptr) return -EFAULT;
  if (out->size < sizeof *out || out->size > kPageBytes) return -EINVAL;
  arckfs_status_reply status{};
  if (const int error = ask_status(fs, false, status)) return error;
  const Channel& channel = *fs->client()->channel;
  const arckfs_rollback_record& rollback = status.last_rollback;
  std::memset(out, 0, out->size);
  *out = {sizeof *out,
          channel.facts().controller,
          name_of(channel.facts().persistence),
          channel.facts().emulated ? 1U : 0U,
          status.pages * kPageBytes,
          status.free_pages * kPageBytes,
          channel.daemon_pid(),
          status.clients,
          status.handoffs,
          status.verifications,
          status.rollbacks,
          status.waiting_for_pid,
          status.rollbacks != 0 ? name_of(static_cast<Rule>(rollback.rule)) : nullptr,
          rollback.inode,
          rollback.pid,
          rollback.uid};
  return 0;
}

const char* arckfs_version(void) { return ARCKFS_VERSION; }
