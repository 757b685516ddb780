#include "controller/hosted/server.h"

#include <sys/mman.h>
#include <syslog.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "controller/hosted/custodian.h"
#include "controller/hosted/probes.h"
#include "corestate/medium/file_sync.h"

namespace arckfs_internal::hosted {
namespace {

constexpr int64_t kSpinNs = 200'000;  // after a request, since waking costs fifty microseconds
constexpr int64_t kWatchNs = 30'000;  // while one waits, since its holder needs the processor
constexpr int64_t kTendNs = 100'000'000;
constexpr int64_t kIdleNs = 5 * kNanosecondsPerSecond;

// Clears the bits, and calls visit(number) for each that was set.
template <size_t kWords, typename Visit>
void drain(uint64_t (&words)[kWords], Visit visit) {
  for (size_t i = 0; i < kWords; ++i) {
    if (load_once(words[i]) == 0) continue;
    for (uint64_t bits = __atomic_exchange_n(&words[i], 0, __ATOMIC_SEQ_CST); bits != 0;
         bits &= bits - 1) {
      visit(i * 64 + std::countr_zero(bits));
    }
  }
}

// With the announcements and the lists of open files gone, nothing can safely be settled or freed.
[[noreturn]] void leave_at_once() {
  syslog(LOG_ERR, "the shared memory has been truncated, or /dev/shm is full");
  _exit(EXIT_FAILURE);
}

}  // namespace

Result<std::unique_ptr<Server>> Server::open(const PoolFile& pool, const Storage& storage) {
  ControlFile control = VALUE_OR_RETURN(ControlFile::open(pool));
  Mapping memory =
      VALUE_OR_RETURN(Mapping::of_file(control.fd.get(), control_bytes(control.places), 0));

  std::unique_ptr<Server> server(new Server(pool, std::move(control)));
  ControlMappings::on_truncation = leave_at_once;
  ControlMappings::catch_faults();
  server->memory_ = server->mappings_.add(std::move(memory)).base();
  Header& header = server->header();
  header.places = server->control_.places;
  header.persistence = storage.persistence();
  header.emulated = storage.emulated() ? 1 : 0;
  header.synchronous = storage.synchronous() ? 1 : 0;
  header.nodes = storage.nodes();
  header.stop = Farewell::kNone;
  if (!server->control_.has_clients) header.storage_error = 0;
  if (FileSync* const sync = storage.pool_medium().file_sync()) {
    sync->share_errors(&header.storage_error);
  }
  store_once(header.abi, ARCKFS_ABI_VERSION);
  return server;
}

// A damaged pool may record any number.
arckfs_group* Server::group(uint32_t number) {
  const off_t offset = group_offset(number);
  return offset < control_bytes(control_.places) ? reinterpret_cast<arckfs_group*>(memory_ + offset)
                                                 : nullptr;
}

bool Server::is_claimed(uint32_t client) const {
  return client < control_.places && load_once(header().claimed[client]) != 0;
}

arckfs_identity Server::identity(uint32_t client) const {
  const Area& from = area(client);
  return {
      {load_once(from.uid), load_once(from.gid), std::min(load_once(from.group_count), kMaxGroups),
       from.groups, 0, nullptr, load_once(from.true_uid)},
      load_once(from.pid),
      load_once(from.pid_space)};
}

bool Server::admit(arckfs_core* core, uint32_t client) {
  if (!is_claimed(client)) return false;
  const arckfs_identity who = identity(client);
  ARCKFS_CHECK(arckfs_core_admit(core, client, &area(client).control, &who) == 0);
  return true;
}

void Server::admit_clients(arckfs_core* core) {
  for (uint32_t client = 0; client < ARCKFS_MAX_CLIENTS; ++client) admit(core, client);
}

void Server::announce() {
  // An earlier verifier may have cleared a request's bits, and died before it answered.
  for (uint32_t client = 0; client < ARCKFS_MAX_CLIENTS; ++client) {
    if (!is_claimed(client)) continue;
    for (uint64_t& word : area(client).pending) store_once(word, ~uint64_t{0});
    __atomic_fetch_or(&header().pending[client / 64], uint64_t{1} << client % 64, __ATOMIC_SEQ_CST);
  }
  store_once(header().daemon_pid, getpid());
  store_once(header().daemon_pid_space, own_pid_space());
  ARCKFS_CHECK(try_lock(pool_.fd.get(), F_WRLCK, kReadyLock));
}

bool Server::client_alive(uint32_t client) {
  return is_locked(pool_.fd.get(), kClientLocks + client);
}

void Server::client_reaped(uint32_t client) {
  for (Waiting& waiting : waiting_) waiting.over |= waiting.origin.client == client;
  if (!is_claimed(client)) return;  // it predates this control file
  ARCKFS_CHECK(madvise(&area(client), sizeof(Area), MADV_REMOVE) == 0);
  store_once(header().claimed[client], 0);
}

bool Server::share_kept(uint32_t share) { return is_locked(control_.keepers.get(), share); }

void Server::take(arckfs_core* core, uint32_t client, uint32_t worker) {
  const Area& from = area(client);
  if (worker >= load_once(from.control.workers_used)) return;
  const Mailbox& mailbox = from.mailboxes[worker];
  const uint64_t sequence = load_once(mailbox.posted);
  const auto same = [&](const Waiting& other) {
    return !other.over && other.origin.client == client && other.origin.worker == worker;
  };
  if (low_half(sequence) == load_once(mailbox.answered) || std::ranges::any_of(waiting_, same)) {
    return;
  }
  const uint64_t call = load_once(from.control.workers[worker].call);
  arckfs_origin origin{client, worker, sequence, call, call, arckfs_now_ns(), identity(client), 0};
  if (arckfs_core_has_done(core, &origin)) origin.rank = 0;
  const auto place = std::ranges::upper_bound(
      waiting_, origin.rank, {}, [](const Waiting& other) { return other.origin.rank; });
  waiting_.insert(place, {origin, mailbox.request, false});
}

void Server::collect(arckfs_core* core) {
  drain(header().pending, [&](uint32_t client) {
    if (!admit(core, client)) return;
    drain(area(client).pending, [&](uint32_t worker) { take(core, client, worker); });
  });
}

// Offers each waiting request once, the most senior first. Returns whether any was answered.
bool Server::serve_waiting(arckfs_core* core, const Medium& medium) {
  arckfs_core_begin_pass(core);
  for (Waiting& waiting : waiting_) {
    if (waiting.over) continue;
    arckfs_reply reply;
    if (arckfs_waits(arckfs_core_serve(core, &waiting.origin, &waiting.request, &reply))) continue;
    const uint32_t pid = waiting.origin.identity.pid;
    if (waiting.origin.contended != 0) {
      probe::recall_wait(st_dev_, pid, waiting.origin.contended,
                         arckfs_now_ns() - waiting.origin.arrived_ns);
    }
    probe::request(st_dev_, pid);
    if (medium.failed()) reply.result = -medium.error();
    Mailbox& mailbox = area(waiting.origin.client).mailboxes[waiting.origin.worker];
    asker_processor_ = load_once(mailbox.processor);
    std::memcpy(&mailbox.reply, &reply, reply_bytes(waiting.request.op));
    store_fenced(mailbox.answered, low_half(waiting.origin.sequence));
    if (load_once(mailbox.sleeping) != 0) wake(mailbox.answered);
    waiting.over = true;
  }
  return std::erase_if(waiting_, [](const Waiting& waiting) { return waiting.over; }) != 0;
}

// Holding the gate keeps clients out until this process has gone.
bool Server::try_to_leave(arckfs_core* core) {
  if (!try_lock(pool_.fd.get(), F_WRLCK, kGateLock)) return false;
  admit_clients(core);
  if (arckfs_core_tend(core)) {
    try_lock(pool_.fd.get(), F_UNLCK, kGateLock);
    return false;
  }
  pool_.remove_shared_files();
  return true;
}

void Server::doze(int64_t timeout_ns) {
  store_fenced(header().sleeping, 1);
  if (std::atomic_ref(header().stop).load() == Farewell::kNone &&
      std::ranges::all_of(header().pending, [](uint64_t& word) { return load_once(word) == 0; })) {
    wait_on(header().sleeping, 1, timeout_ns);
  }
  store_once(header().sleeping, 0);
}

void Server::run(arckfs_core* core, const Medium& medium, bool on_demand,
                 const volatile sig_atomic_t& interrupted, const std::function<void()>& alive) {
  int64_t answered_ns = now_ns(CLOCK_MONOTONIC);
  int64_t tended_ns = answered_ns;
  int64_t needed_ns = answered_ns;
  while (interrupted == 0) {
    const int processor = sched_getcpu();
    if (load_once(header().processor) != processor) store_once(header().processor, processor);
    if (load_once(header().abi) != ARCKFS_ABI_VERSION) leave_at_once();
    collect(core);
    const bool answered = serve_waiting(core, medium);
    const int64_t now = now_ns(CLOCK_MONOTONIC);
    if (answered) answered_ns = needed_ns = now;

    if (now - tended_ns >= kTendNs) {
      tended_ns = now;
      if (!places_in(control_.fd).ok()) leave_at_once();
      start_custodian_if_needed(pool_, control_);
      admit_clients(core);
      if (arckfs_core_tend(core)) needed_ns = now;
      alive();
      // After a failure, whoever opens the pool next says what is to be done.
      const bool useless = medium.failed() || (on_demand && now - needed_ns > kIdleNs);
      if (useless && try_to_leave(core)) return;
    }
    if (const Farewell asked = std::atomic_ref(header().stop).load(); asked != Farewell::kNone) {
      if (asked == Farewell::kIfOnDemand ? on_demand : try_to_leave(core)) return;
      std::atomic_ref(header().stop) = Farewell::kNone;
    }

    // Nothing says when a holder gets out of the way, so a waiting request is polled for.
    const int64_t quiet_ns = now - answered_ns;
    if (quiet_ns < (waiting_.empty() ? kSpinNs : kWatchNs) && processor != asker_processor_) {
      cpu::relax();
    } else {
      doze(waiting_.empty() ? kTendNs : std::clamp<int64_t>(quiet_ns / 8, 10'000, 2'000'000));
    }
  }
  if (!try_to_leave(core)) start_custodian_if_needed(pool_, control_);
}

}  // namespace arckfs_internal::hosted
