#include "verifier/engine.h"

#include "corestate/device/storage.h"

namespace arckfs_internal::verifier {

Engine::Engine(std::byte* base, const arckfs_geometry& geometry, Persistence mode,
               controller::Host* host)
    : pool_(base, geometry, mode), verifier_(pool_, tables_), platform_{host, &verifier_} {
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
  if (pool_.failed()) return written(pool_);
  if (error == -ENOMEM) return Failure{ENOMEM, "out of memory"};
  if (error != 0) return Failure{EUCLEAN, "the pool's table of leases is damaged"};
  return kOk;
}

}  // namespace arckfs_internal::verifier

bool arckfs_verifier_present(arckfs_platform*) { return true; }

// Every upcall comes here: from a core in this process, or by way of the kernel's service.
int arckfs_ask_verifier(arckfs_platform* platform, arckfs_upcall* up, const arckfs_credentials* who,
                        const uint32_t* numbers) {
  auto& verifier = *static_cast<arckfs_internal::verifier::Verifier*>(platform->verifier);
  switch (up->kind) {
    case ARCKFS_UP_CHECKPOINT:
      return verifier.checkpoint(up->checkpoint.record, up->checkpoint.lease, up->checkpoint.mode);
    case ARCKFS_UP_REPLAY:
      verifier.replay(up->client, arckfs_internal::PageNumber{up->log});
      return 0;
    case ARCKFS_UP_SETTLE:
      verifier.settle(up->client, *who, {numbers, up->number_count}, up->handoff);
      return 0;
    case ARCKFS_UP_ADOPT:
      verifier.adopt(up->client, *who, up->file);
      return 0;
    case ARCKFS_UP_DESTROY:
      verifier.destroy({numbers, up->number_count});
      return 0;
    case ARCKFS_UP_NAME_SALVAGE:
      return verifier.name_salvage(up->cleared);
    case ARCKFS_UP_FIND:
      return verifier.find(up->place);
    case ARCKFS_UP_PRIVILEGED:
      return verifier.privileged(*who, up->privileged.op, up->privileged.id,
                                 up->privileged.may_grow);
    case ARCKFS_UP_MAP:
      return verifier.map(up->map);
    case ARCKFS_UP_LOCATE:
      return verifier.locate(*who, up->location);
    default:
      return -EOPNOTSUPP;
  }
}
