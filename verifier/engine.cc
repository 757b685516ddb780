#include "verifier/engine.h"

#include "corestate/device/storage.h"

namespace arckfs_internal::verifier {

// Each of its steps holds the core's lock, and nothing else that a job does.
class Engine::JobLedger final : public Ledger {
 public:
  JobLedger(Engine& engine, arckfs_job& job)
      : Ledger(engine.pool_, engine.tables_, engine.verifier_.backlog_lock()),
        lock_(engine.lock),
        job_(job) {}

 private:
  int promise(arckfs_reservation& reservation) override {
    const Guard guard(lock_);
    return arckfs_core_reserve(&job_, &reservation);
  }

  void commit_step(std::span<arckfs_journal_record> records) override {
    const Guard guard(lock_);
    ARCKFS_CHECK(arckfs_core_commit(&job_, records.data(), records.size()) == 0);
  }

  void commit_backlog(uint64_t count) override {
    const Guard guard(lock_);
    ARCKFS_CHECK(arckfs_core_start_backlog(&job_, count) == 0);
    int result = 0;
    while ((result = arckfs_core_step_backlog(&job_)) > 0) lock_.let_others_in();
    ARCKFS_CHECK(result == 0 || pool().failed());  // a block that cannot be read shows zeros
  }

  controller::CoreLock& lock_;
  arckfs_job& job_;
};

Engine::Engine(std::byte* base, const arckfs_geometry& geometry, Persistence mode,
               controller::Host* host)
    : pool_(base, geometry, mode), verifier_(pool_, tables_), platform_{host} {
  verifier_.anyone_may_be_user_zero = host == nullptr || !host->enforcing();
}

Engine::~Engine() {
  if (core_ != nullptr) arckfs_core_destroy(core_);
  arckfs_free(own_sharing_);
}

Result<std::unique_ptr<Engine>> Engine::open(std::byte* base, const arckfs_geometry& geometry,
                                             Persistence mode, controller::Host* host) {
  std::unique_ptr<Engine> engine(new Engine(base, geometry, mode, host));
  if (arckfs_tables_open(&engine->tables_, controller::as_medium(engine->pool_), base, &geometry) !=
      0) {
    return Failure{EUCLEAN, engine->tables_.state->journal == ARCKFS_JOURNAL_REPAIRING
                                ? "a repair was interrupted; run 'arckfs fsck --repair'"
                                : "the pool's journal is damaged"};
  }
  if (host == nullptr) {
    engine->own_sharing_ = static_cast<arckfs_sharing*>(arckfs_alloc(sizeof(arckfs_sharing)));
  }
  arckfs_sharing* sharing = host != nullptr ? &host->sharing() : engine->own_sharing_;
  if (sharing != nullptr) {
    const arckfs_policy policy{host != nullptr && host->enforcing(), ARCKFS_DEFAULT_TERM_NS,
                               UINT32_MAX, UINT32_MAX, UINT32_MAX};
    engine->core_ = arckfs_core_create(&engine->platform_, &engine->tables_, sharing, &policy);
  }
  if (engine->core_ == nullptr) return Failure{ENOMEM, "out of memory"};
  return engine;
}

Status Engine::recover() {
  const int error = arckfs_core_recover(core_);
  if (error == 0) settle_down();
  if (pool_.failed()) return written(pool_);
  if (error == -ENOMEM) return Failure{ENOMEM, "out of memory"};
  if (error != 0) return Failure{EUCLEAN, "the pool's table of leases is damaged"};
  return kOk;
}

int Engine::carry_out(arckfs_job& job) {
  JobLedger ledger(*this, job);
  return verifier_.carry_out(ledger, job.upcall, job.who, job.numbers);
}

bool Engine::run_until_idle() {
  bool had_job = false;
  do {
    arckfs_core_run(core_);
    while (arckfs_job* const job = arckfs_core_take_job(core_)) {
      arckfs_core_finish_job(job, carry_out(*job));
      had_job = true;
    }
  } while (arckfs_core_next_due(core_) == 0);
  return had_job;
}

void Engine::settle_down() {
  do {
    arckfs_core_tend(core_, true);
  } while (run_until_idle());
}

}  // namespace arckfs_internal::verifier
