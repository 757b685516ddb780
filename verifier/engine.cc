#include "verifier/engine.h"

#include "corestate/device/storage.h"

namespace arckfs_internal {

Engine::Engine(std::byte* base, const arckfs_geometry& geometry, Persistence mode, Host* host)
    : pool_(base, geometry, mode), verifier_(pool_, tables_), platform_{host, &verifier_} {
  verifier_.anyone_may_be_user_zero = host == nullptr || !host->enforcing();
}

Engine::~Engine() {
  if (core_ != nullptr) arckfs_core_destroy(core_);
  arckfs_free(own_sharing_);
}

Result<std::unique_ptr<Engine>> Engine::open(std::byte* base, const arckfs_geometry& geometry,
                                             Persistence mode, Host* host) {
  std::unique_ptr<Engine> engine(new Engine(base, geometry, mode, host));
  if (arckfs_tables_open(&engine->tables_, as_medium(engine->pool_), base, &geometry) != 0) {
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
  if (pool_.failed()) return written(pool_);
  if (error == -ENOMEM) return Failure{ENOMEM, "out of memory"};
  if (error != 0) return Failure{EUCLEAN, "the pool's table of leases is damaged"};
  return kOk;
}

}  // namespace arckfs_internal

bool arckfs_verifier_present(arckfs_platform*) { return true; }

int arckfs_verifier_checkpoint(arckfs_platform* platform, uint32_t record,
                               const arckfs_lease_record* lease, uint32_t mode) {
  return platform->verifier->checkpoint(record, *lease, mode);
}

int arckfs_verifier_replay(arckfs_platform* platform, uint32_t client, uint32_t log) {
  platform->verifier->replay(client, log);
  return 0;
}

int arckfs_verifier_settle(arckfs_platform* platform, uint32_t client,
                           const arckfs_credentials* who, const uint32_t* records, uint32_t count,
                           bool handoff) {
  platform->verifier->settle(client, *who, {records, count}, handoff);
  return 0;
}

int arckfs_verifier_adopt(arckfs_platform* platform, uint32_t client, const arckfs_credentials* who,
                          const arckfs_opened* file) {
  platform->verifier->adopt(client, *who, *file);
  return 0;
}

int arckfs_verifier_destroy(arckfs_platform* platform, const uint32_t* inodes, uint32_t count) {
  platform->verifier->destroy({inodes, count});
  return 0;
}

int arckfs_verifier_privileged(arckfs_platform* platform, const arckfs_credentials* who,
                               const arckfs_privileged_op* call, const uint64_t id[2],
                               bool may_grow) {
  return platform->verifier->privileged(*who, *call, id, may_grow);
}

int arckfs_verifier_map(arckfs_platform* platform, const arckfs_map_order* order) {
  return platform->verifier->map(*order);
}

int arckfs_verifier_name_salvage(arckfs_platform* platform, uint32_t* cleared) {
  return platform->verifier->name_salvage(*cleared);
}

int arckfs_verifier_find(arckfs_platform* platform, arckfs_place* place) {
  return platform->verifier->find(*place);
}

int arckfs_verifier_locate(arckfs_platform* platform, const arckfs_credentials* who,
                           arckfs_location* location) {
  return platform->verifier->locate(*who, *location);
}
