// The verifier with the hosted controller in its own process.
#include <syslog.h>

#include "admin/open/opening.h"
#include "admin/storage/copies.h"
#include "controller/hosted/probes.h"
#include "controller/hosted/server.h"
#include "controller/rendezvous/stop.h"
#include "verifier/daemon/service.h"
#include "verifier/engine.h"

namespace arckfs_internal::service {

Status serve_hosted(const hosted::PoolFile& pool, const Service& service) {
  if (service.on_demand) {
    // Two clients may each have started one.
    if (!hosted::try_lock(pool.fd.get(), F_WRLCK, hosted::kVerifierLock)) return kOk;
  } else if (!controller::take_over(pool)) {
    return Failure{EBUSY, "the pool has a verifier already, or is being checked or formatted"};
  }
  Storage storage = VALUE_OR_RETURN(admin::open_storage(pool));
  const auto server = VALUE_OR_RETURN(hosted::Server::open(pool, storage));
  const arckfs_geometry& geometry = storage.geometry();
  const auto engine = VALUE_OR_RETURN(
      verifier::Engine::open(storage.base(), geometry, storage.persistence(), server.get()));

  for (const DeviceFile& device : storage.files()) {
    if (mapping_unit(device.fd.get()) == kPageBytes) continue;
    syslog(LOG_NOTICE, "files cannot be mapped: %s needs a namespace made with --align 4K",
           device.path.c_str());
  }

  std::ranges::copy(storage.nodes(), engine->tables().nodes);
  arckfs_core_set_term(engine->core(), service.term_ns);
  engine->verifier().on_rollback =
      std::bind_front(admin::log_rollback, std::cref(engine->pool()), geometry);
  engine->verifier().on_settle =
      std::bind_front(hosted::probe::settle, st_dev_of(*pool.superblock));
  verifier::MappedStores& mapped = engine->verifier().mapped_stores();
  if (server->starts_afresh()) mapped.assume_none_earlier();
  server->start(*engine);
  RETURN_IF_FAILED(engine->recover());
  server->announce();
  service.ready();
  admin::UseCounter counter(storage);
  server->run(service.on_demand, service.interrupted, [&] {
    counter.tick();
    service.alive();
  });
  mapped.write_back();
  return admin::close_storage(storage);
}

}  // namespace arckfs_internal::service
