#include "controller/hosted/server.h"

#include <sys/mman.h>
#include <sys/prctl.h>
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
// A thread that gets its processor late has had more than its share of it, so it spins less.
constexpr int64_t kLateNs = 300'000;
constexpr int64_t kLateSpinNs = 15'000;
constexpr int64_t kLateForNs = 200'000'000;
constexpr int64_t kTimerSpinNs = 30'000;  // a sleep would overshoot so short a time
constexpr int64_t kTimerSlackNs = 5'000;
constexpr int64_t kRoundsNs = 100'000'000;
constexpr uint32_t kRecycledAreas = 16;  // a new client takes the lowest free place
constexpr int64_t kIdleNs = 5 * kNanosecondsPerSecond;

// Clears the bits, and calls visit(number) for each that was set.
template <size_t kWords, typename Visit>
void drain(uint64_t (&words)[kWords], Visit visit) {
  for (size_t i = 0; i < kWords; ++i) drain_word(words[i], i * 64, visit);
}

uint32_t key_of(uint32_t client, uint32_t worker) { return client * ARCKFS_MAX_WORKERS + worker; }

// Makes an area all zeros. If `recycles`, the pages that nearly every client uses stay allocated
// for the next. The first page goes first, so that the counts never cover entries that have gone.
void wipe(Area& area, bool recycles) {
  auto* const start = reinterpret_cast<std::byte*>(&area);
  size_t done = 0;
  const auto free_until = [&](size_t end) {
    if (end > done) ARCKFS_CHECK(madvise(start + done, end - done, MADV_REMOVE) == 0);
  };
  const auto clear = [&](const auto& part) {
    const size_t offset = reinterpret_cast<const std::byte*>(&part) - start;
    const size_t first = std::max<size_t>(done, offset / kPageBytes * kPageBytes);
    free_until(first);
    done = divide_up(offset + sizeof part, kPageBytes) * kPageBytes;
    std::memset(start + first, 0, done - first);
  };
  // Only such a client has surely backed them all. A store to a hole could raise SIGBUS.
  if (recycles && load_once(area.control.workers_used) != 0 &&
      load_once(area.control.opens_used) != 0) {
    clear(area.pending);
    clear(area.control.leases[0]);
    clear(area.control.opens[0]);
    clear(area.mailboxes[0]);
  }
  free_until(sizeof area);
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
  header.is_held_down = header.places < arckfs_places_in(&pool.superblock->geometry);
  header.persistence = storage.persistence();
  header.emulated = storage.emulated() ? 1 : 0;
  header.synchronous = storage.synchronous() ? 1 : 0;
  header.nodes = storage.nodes();
  header.stop = Farewell::kNone;
  if (!server->control_.has_clients) header.storage_error = 0;
  if (FileSync* const sync = storage.pool_medium().file_sync()) {
    sync->share_errors(&header.storage_error);
  }
  server->deaths_.emplace(server->control_.lives, server->control_.keepers, header.claimed,
                          server->control_.places, [&header] { header.ring(); });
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
  return client < control_.places && header().claimed.has(client);
}

arckfs_identity Server::identity(uint32_t client) const {
  const Area& from = area(client);
  return {
      {load_once(from.uid), load_once(from.gid), std::min(load_once(from.group_count), kMaxGroups),
       from.groups, 0, nullptr, load_once(from.true_uid)},
      load_once(from.pid),
      load_once(from.pid_space)};
}

bool Server::admit(uint32_t client) {
  if (!is_claimed(client)) return false;
  const arckfs_identity who = identity(client);
  ARCKFS_CHECK(arckfs_core_admit(core_, client, &area(client).control, &who) == 0);
  return true;
}

void Server::admit_all() {
  for (uint32_t client = 0; client < control_.places; ++client) admit(client);
}

void Server::start(controller::Machinery& machinery) {
  machinery_ = &machinery;
  core_ = machinery.core();
  admit_all();
}

void Server::announce() {
  // An earlier verifier may have cleared a request's bits, and died before it answered.
  for (uint32_t client = 0; client < control_.places; ++client) {
    if (!is_claimed(client)) continue;
    for (uint64_t& word : area(client).pending) store_once(word, ~uint64_t{0});
    header().pending.add(client);
  }
  pulse_.emplace(header().pulse);
  store_once(header().daemon_pid, getpid());
  store_once(header().daemon_pid_space, own_pid_space());
  ARCKFS_CHECK(try_lock(pool_.fd.get(), F_WRLCK, kReadyLock));
}

bool Server::client_alive(uint32_t client) { return control_.lives.is_alive(client); }

void Server::notice_deaths() {
  deaths_->notice([&](uint32_t client) {
    admit(client);  // it may never have made a request
    arckfs_core_died(core_, client);
  });
}

void Server::client_reaped(uint32_t client) {
  if (!is_claimed(client)) return;  // it predates this control file
  wipe(area(client), client < kRecycledAreas);
  header().claimed.remove(client);
  deaths_->forget(client);
}

// A keeper has one lock for each run of shares, and an import may ask about thousands of them.
bool Server::share_kept(uint32_t share) {
  if (kept_for_import_ && kept_for_import_->contains(share)) return true;
  const LockedBytes found = find_lock(control_.keepers.get(), share);
  if (kept_for_import_) kept_for_import_ = found;
  return found.contains(share);
}

int Server::take_up(arckfs_pending& pending) {
  if (pending.request.op == ARCKFS_OP_IMPORT) kept_for_import_.emplace();
  Mailbox& mailbox = mailbox_of(pending.origin);
  // An earlier verifier may have carried it out, so it is too late to withdraw unless it must wait.
  if (load_once(mailbox.in_hand) == low_half(pending.origin.sequence)) return 0;
  store_fenced(mailbox.in_hand, low_half(pending.origin.sequence));
  return load_once(mailbox.withdrawn) == low_half(pending.origin.sequence) ? -EINTR : 0;
}

void Server::put_down(arckfs_pending& pending) {
  kept_for_import_.reset();
  const arckfs_origin& origin = pending.origin;
  store_once(mailbox_of(origin).in_hand, 0);
  if (load_once(mailbox_of(origin).withdrawn) != low_half(origin.sequence)) return;
  set_bit(area(origin.client).pending, origin.worker);
  header().pending.add(origin.client);
}

void Server::answer(arckfs_pending& pending) {
  kept_for_import_.reset();
  const arckfs_origin& origin = pending.origin;
  if (origin.contended != 0) {
    probe::recall_wait(st_dev_, origin.identity.pid, origin.contended,
                       arckfs_now_ns() - origin.arrived_ns);
  }
  probe::request(st_dev_, origin.identity.pid);
  if (machinery_->medium().failed()) pending.reply.result = -machinery_->medium().error();
  Mailbox& mailbox = mailbox_of(origin);
  asker_processor_.store(load_once(mailbox.processor), std::memory_order_relaxed);
  std::memcpy(&mailbox.reply, &pending.reply, arckfs_reply_bytes(pending.request.op));
  store_fenced(mailbox.answered, low_half(origin.sequence));
  if (load_once(mailbox.sleeping) != 0) wake(mailbox.answered);
  has_answered_ = true;
  spare_ = std::move(requests_.extract(key_of(origin.client, origin.worker)).mapped());
}

// A worker also calls for attention to withdraw its request.
void Server::take(uint32_t client, uint32_t worker) {
  const Area& from = area(client);
  if (worker >= load_once(from.control.workers_used)) return;
  const Mailbox& mailbox = from.mailboxes[worker];
  const uint64_t sequence = load_once(mailbox.posted);
  if (low_half(sequence) == load_once(mailbox.answered)) return;
  const auto [entry, is_new] = requests_.try_emplace(key_of(client, worker));
  if (!is_new) {
    if (load_once(mailbox.withdrawn) == low_half(entry->second->origin.sequence)) {
      arckfs_core_withdraw(core_, entry->second.get());
    }
    return;
  }
  entry->second = spare_ ? std::move(spare_) : std::make_unique<arckfs_pending>();
  arckfs_pending& pending = *entry->second;
  const uint64_t call = load_once(from.control.workers[worker].call);
  pending.origin = {client, worker, sequence, call, call, arckfs_now_ns(), identity(client), 0};
  pending.request.op = load_once(mailbox.request.op);
  std::memcpy(&pending.request.forget, &mailbox.request.forget,
              arckfs_request_bytes(pending.request.op) - offsetof(arckfs_request, forget));
  arckfs_core_submit(core_, &pending);
}

void Server::collect() {
  header().pending.drain([&](uint32_t client) {
    if (!admit(client)) return;
    Area& from = area(client);
    if (load_once(from.nudges) != 0) {
      arckfs_core_nudge(core_, client, std::atomic_ref(from.nudges).exchange(0));
    }
    drain(from.pending, [&](uint32_t worker) { take(client, worker); });
  });
}

// Returns false once it has closed the gate, to see whether it can leave.
bool Server::do_rounds(int64_t now) {
  rounds_ns_ = now + kRoundsNs;
  if (!places_in(control_.fd).ok()) leave_at_once();
  start_custodian_if_needed(pool_, control_, header());
  arckfs_core_tend(core_, false);
  if (arckfs_core_is_needed(core_)) needed_ns_ = now;
  orders_->alive();
  // After a failure, whoever opens the pool next says what is to be done.
  const bool useless =
      machinery_->medium().failed() || (orders_->on_demand && now - needed_ns_ > kIdleNs);
  return !useless || !close_gate();
}

bool Server::attend() {
  const int processor = sched_getcpu();
  if (load_once(header().processor) != processor) store_once(header().processor, processor);
  if (load_once(header().abi) != ARCKFS_ABI_VERSION) leave_at_once();
  is_rung_.store(false, std::memory_order_relaxed);
  if (deaths_->is_due()) notice_deaths();
  if (deaths_->has_closed_keeper(true)) arckfs_core_keeper_closed(core_);
  collect();
  const int64_t now = now_ns(CLOCK_MONOTONIC);
  const bool stays = now < rounds_ns_ || do_rounds(now);
  arckfs_core_run(core_);
  if (std::exchange(has_answered_, false)) {
    answered_ns_.store(needed_ns_ = now, std::memory_order_relaxed);
  }
  const Farewell asked = load_once(header().stop);
  if (asked == Farewell::kNone || !stays) return stays && orders_->interrupted == 0;
  if (asked == Farewell::kIfOnDemand ? orders_->on_demand : close_gate()) return false;
  store_once(header().stop, Farewell::kNone);
  return true;
}

bool Server::has_mail() {
  return !header().pending.empty() || is_rung_ || deaths_->is_due() ||
         deaths_->has_closed_keeper() || load_once(header().stop) != Farewell::kNone;
}

void Server::await(uint64_t due_ns) {
  const auto until_ns = static_cast<int64_t>(std::min<uint64_t>(due_ns, rounds_ns_));
  const bool may_spin = sched_getcpu() != asker_processor_.load(std::memory_order_relaxed);
  for (int64_t now = now_ns(CLOCK_MONOTONIC); now < until_ns && !has_mail();
       now = now_ns(CLOCK_MONOTONIC)) {
    const bool was_late = now - late_ns_.load(std::memory_order_relaxed) < kLateForNs;
    if (may_spin &&
        (now - answered_ns_.load(std::memory_order_relaxed) < (was_late ? kLateSpinNs : kSpinNs) ||
         until_ns - now < kTimerSpinNs)) {
      cpu::relax();
      continue;
    }
    store_fenced(header().sleeping, 1);
    if (!has_mail()) wait_on(header().sleeping, 1, until_ns - now);
    store_once(header().sleeping, 0);
    const int64_t rung_ns = load_once(header().rung_ns);
    const int64_t woken_ns = now_ns(CLOCK_MONOTONIC);
    if (rung_ns > now && woken_ns - rung_ns > kLateNs) late_ns_ = woken_ns;
    return;
  }
}

void Server::ring() {
  is_rung_ = true;
  header().ring();
}

// Holding the gate keeps clients out until this process has gone.
bool Server::try_to_leave() {
  if (!close_gate()) return false;
  admit_all();
  machinery_->settle_down();
  if (arckfs_core_is_needed(core_) && !machinery_->medium().failed()) {
    try_lock(pool_.fd.get(), F_UNLCK, kGateLock);
    return false;
  }
  pool_.remove_shared_files();
  return true;
}

void Server::run(bool on_demand, const volatile sig_atomic_t& interrupted,
                 const std::function<void()>& alive) {
  const Orders orders{on_demand, interrupted, alive};
  orders_ = &orders;
  prctl(PR_SET_TIMERSLACK, kTimerSlackNs);
  for (;;) {
    needed_ns_ = now_ns(CLOCK_MONOTONIC);
    rounds_ns_ = needed_ns_ + kRoundsNs;
    Crew(*machinery_, *this).run();
    if (on_demand && load_once(header().stop) == Farewell::kIfOnDemand) return;
    if (try_to_leave()) return;
    if (interrupted != 0) return start_custodian_if_needed(pool_, control_, header());
    store_once(header().stop, Farewell::kNone);
  }
}

}  // namespace arckfs_internal::hosted
