#include "libfs/client/client.h"

#include <arckfs/arckfs.h>

#include "corestate/medium/file_sync.h"
#include "libfs/client/call.h"
#include "libfs/client/copy_threads.h"

namespace arckfs_internal {
namespace {

constexpr size_t kRetiredBytes = 64 << 10;  // between attempts to free them

}  // namespace

Worker::~Worker() {
  for (const Retired& old : retired) old.destroy(old.object);
}

Client::Client(std::unique_ptr<Channel> connection, std::unique_ptr<Credentials> credentials,
               uint64_t group_key, Protection key)
    : channel(std::move(connection)),
      control(*channel->facts().control),
      pool(channel->facts().base, channel->facts().superblock.geometry,
           channel->facts().persistence),
      protection(key),
      device(st_dev_of(channel->facts().superblock)),
      nodes(pool.end()),
      added_under(pool.end()),
      changes(pool.end()),
      pins(*channel, key),
      stripes_(Mapping::of_zeros((RangeLock::kStripes + kNameStripes) * sizeof(Stripe))),
      group_key_(group_key),
      credentials_(credentials.release()) {
  if (FileSync* const sync = pool.file_sync()) sync->share_errors(channel->facts().storage_error);
  store_once(control.is_protected, protection.is_whole() ? 1 : 0);
}

Client::~Client() {
  nodes.for_each_nonzero([](Node* node) { delete node; });
  for (std::atomic<Worker*>& worker : workers_) delete worker.load();
  delete credentials_.load();
}

uint64_t Client::fresh_epoch() {
  static std::atomic<uint64_t> clients = 0;
  return ++clients << 36;
}

void Client::abandon() {
  channel->disown();
  channel.reset();
  stripes_ = {};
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
  if (client->stripes() == nullptr || !client->nodes.valid() || !client->added_under.valid() ||
      !client->changes.valid() || !client->add_worker(0)) {
    return Failure{ENOMEM, "out of memory"};
  }
  Call call(*client);
  errno = -client->identify(call, client->credentials());
  if (errno != 0 && client->pool.failed()) {
    return system_failure("the pool is stopped until its programs end, since a write to it failed");
  }
  if (errno != 0) return system_failure("the verifier did not admit this process");
  return client;
}

int Client::identify(Call& call, const Credentials& who) {
  arckfs_request request = new_request(ARCKFS_OP_IDENTIFY);
  // Clients of different users may all be user 0 to the controller, but share no trust group.
  const uint64_t true_user = who.privileged && group_key_ != 0 ? who.effective_uid : 0;
  request.group_key = group_key_ ^ true_user << ARCKFS_GROUP_BITS;
  arckfs_reply reply;
  if (const int error = call.request(request, reply)) return error;
  serial = reply.serial;
  number_ = reply.identity.client;
  if (const uint32_t group = reply.identity.group % ARCKFS_GROUP_NUMBERS) {
    arckfs_group* const locks = channel->group(group);
    if (locks == nullptr) return -ENOMEM;
    group_locks_ = reinterpret_cast<Stripe*>(locks);
  }
  return 0;
}

// The controller settles what was done as the old user first. A change that began before the flag
// was set is part of that, and none begins after it until both sides know the new user.
int Client::change_credentials(Call& call, std::unique_ptr<Credentials> fresh) {
  const std::unique_lock lock = call.lock_credentials();
  fresh->fit_to(channel->facts().controller);
  if (!changing_user && fresh->same_as(credentials())) return 0;
  if (changing_user || fresh->refusal() != nullptr || !fresh->introduced_as(credentials())) {
    // After a failure the controller may know either user, so changes stay refused.
    changing_user = true;
    if (fresh->refusal() != nullptr) return -EPERM;
    if (const int error =
            channel->introduce(fresh->introduced()) ? identify(call, *fresh) : -ENOMEM) {
      return error;
    }
  }
  retire(call.worker, const_cast<Credentials*>(credentials_.exchange(fresh.release())));
  ++own_paths_;
  changing_user = false;
  return 0;
}

int Client::change_credentials(std::unique_ptr<Credentials> fresh) {
  Call call(*this);  // first: calls that wait for the mutex keep their workers
  return change_credentials(call, std::move(fresh));
}

uint64_t Client::unused_pages() const {
  uint64_t pages = depot_.serial == grant_serial() ? depot_.count.load() : 0;
  for (const std::atomic<Worker*>& slot : workers_) {
    const Worker* worker = slot.load();
    if (worker != nullptr && worker->pages.serial() == grant_serial())
      pages += worker->pages.count();
  }
  return pages;
}

// Workers are added in order.
bool Client::add_worker(uint32_t number) {
  const std::lock_guard lock(workers_mutex_);
  if (workers_[number].load() != nullptr) return true;
  if (!channel->prepare(number)) return false;
  store_fenced(control.workers_used, number + 1);
  workers_[number] = new Worker(number, control, pool, depot_);
  return true;
}

// With every worker busy, a call waits for one.
Worker& Client::find_worker() {
  for (;; sleep_ns(50'000)) {
    for (uint32_t number = 0; number < workers_.size(); ++number) {
      if (workers_[number].load() == nullptr && !add_worker(number)) break;
      Worker& worker = *workers_[number].load();
      if (worker.epoch.load() == 0 && worker.try_borrow(epoch_.load())) {
        worker_hint = number;
        return worker;
      }
    }
  }
}

void Client::retire(Worker& worker, void* object, size_t weight, void (*destroy)(void*)) {
  // The store that unlinked the object must be visible before the epoch is read.
  weight += worker.retired_weight;
  single_threaded() ? store_once(worker.retired_weight, weight)
                    : store_fenced(worker.retired_weight, weight);
  worker.retired.push_back({epoch_.load(), object, destroy});
  if (worker.retired_weight < kRetiredBytes) return;
  worker.retired_weight = 0;

  uint64_t oldest = ++epoch_;
  for (const std::atomic<Worker*>& slot : workers_) {
    const Worker* other = slot.load();
    if (other == nullptr) break;
    if (const uint64_t epoch = other->epoch.load()) oldest = std::min(oldest, epoch);
  }
  for (; !worker.retired.empty() && worker.retired.front().epoch < oldest;
       worker.retired.pop_front()) {
    worker.retired.front().destroy(worker.retired.front().object);
  }
}

}  // namespace arckfs_internal
