// The verifier with the hosted controller in its own process.
#include "controller/hosted/probes.h"
#include "controller/hosted/server.h"
#include "controller/hosted/stop.h"
#include "verifier/engine.h"
#include "verifier/service.h"

namespace arckfs_internal {

Status serve_hosted(const hosted::PoolFile& pool, const Service& service) {
  if (service.on_demand) {
    // Two clients may each have started one.
    if (!hosted::try_lock(pool.fd.get(), F_WRLCK, hosted::kVerifierLock)) return kOk;
  } else if (!take_over(pool)) {
    return Failure{EBUSY, "the pool has a verifier already, or is being checked or formatted"};
  }
  Result<Device> device = Device::map(pool.fd.get(), *pool.superblock);
  if (!device.ok()) return device.failure();
  Result<std::unique_ptr<hosted::Server>> server = hosted::Server::open(pool, *device);
  if (!server.ok()) return server.failure();
  const arckfs_geometry& geometry = pool.superblock->geometry;
  Result<std::unique_ptr<Engine>> opened = Engine::open(
      device->base(), geometry,
      device->resolve(static_cast<Persistence>(pool.superblock->persistence)), server->get());
  if (!opened.ok()) return opened.failure();

  Engine& engine = **opened;
  arckfs_core_set_term(engine.core(), service.term_ns);
  engine.verifier().on_rollback = std::bind_front(log_rollback, std::cref(engine.pool()), geometry);
  engine.verifier().on_settle = std::bind_front(hosted::probe::settle, st_dev_of(*pool.superblock));
  (*server)->admit_clients(engine.core());
  if (Status recovered = engine.recover(); !recovered.ok()) return recovered;
  (*server)->announce();
  service.ready();
  (*server)->run(engine.core(), engine.pool(), service.on_demand, service.interrupted,
                 service.alive);
  return kOk;
}

}  // namespace arckfs_internal
