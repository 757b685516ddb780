#include "libfs/client/client.h"

#include <arckfs/arckfs.h>

#include "corestate/medium/file_sync.h"
#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

Client::Client(std::unique_ptr<Channel> connection, std::unique_ptr<Credentials> credentials,
               uint64_t group_key, Protection key)
    : pool_(connection->facts().base, connection->facts().superblock.geometry,
            connection->facts().persistence),
      channel(std::move(connection)),
      protection(key),
      identity(std::move(credentials), group_key) {
  if (FileSync* const sync = pool_.file_sync()) sync->share_errors(channel->facts().storage_error);
  store_once(control.is_protected, protection.is_whole() ? 1 : 0);
}

void Client::abandon() {
  channel->disown();
  channel.reset();
  locks.unmap();
  pins.drop_private_window();
}

Result<std::unique_ptr<Client>> Client::connect(Connector& connector,
                                                std::unique_ptr<Credentials> credentials,
                                                uint64_t group_key, uint64_t options) {
  if (const std::string* refusal = credentials->refusal()) return Failure{EPERM, *refusal};
  Result<std::unique_ptr<Channel>> channel = connector.connect(credentials->introduced());
  if (!channel.ok()) return channel.failure();
  const Channel::Facts& facts = (*channel)->facts();
  credentials->fit_to(facts.controller);
  Result<Protection> protection = (options & ARCKFS_NO_PROTECT) == 0
                                      ? Protection::of(facts.base, pool_bytes(facts.superblock),
                                                       (options & ARCKFS_PROTECT) != 0)
                                      : Protection();
  if (!protection.ok()) return protection.failure();
  std::unique_ptr<Client> client(
      new Client(std::move(*channel), std::move(credentials), group_key, *protection));
  if ((options & ARCKFS_DELEGATE) != 0) {
    Teams teams = plan_teams(facts.superblock.geometry, facts.nodes);
    if (!teams.all.empty()) client->copy_threads = std::make_unique<CopyThreads>(std::move(teams));
  }
  if (!client->locks.valid() || !client->nodes.valid() || !client->added_under.valid() ||
      !client->changes.of_files.valid() || !client->workers.add(0)) {
    return Failure{ENOMEM, "out of memory"};
  }
  Call call(*client);
  errno = -client->identity.identify(call, call.caller.credentials()).result();
  if (errno == 0) return client;
  return system_failure(
      call.pool.failed() ? "the pool is stopped until its programs end, since a write to it failed"
                         : "the verifier did not admit this process");
}

}  // namespace arckfs_internal::libfs
