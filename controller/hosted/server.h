// The hosted controller: takes requests from the control file to the core, on one thread.
#pragma once

#include <csignal>
#include <functional>
#include <vector>

#include "controller/core/core.h"
#include "controller/hosted/control_file.h"
#include "controller/hosted/platform.h"
#include "controller/rendezvous/truncation.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::hosted {

class Server : public controller::Host {
 public:
  // The caller holds kVerifierLock. Takes over the control file that a dead verifier left, if any.
  static Result<std::unique_ptr<Server>> open(const PoolFile& pool, const Storage& storage);

  // False if the last verifier did not leave in good order.
  bool starts_afresh() const { return control_.is_new; }
  // Admits every client that has claimed a slot.
  void admit_clients(arckfs_core* core);
  // Lets new clients in.
  void announce();
  // Returns when asked to stop and no client is attached, or at once when `interrupted` is set. If
  // `on_demand`, also when the pool has been idle for a while, or another verifier wants it.
  void run(arckfs_core* core, const Medium& medium, bool on_demand,
           const volatile sig_atomic_t& interrupted, const std::function<void()>& alive);

  arckfs_sharing& sharing() override { return header().sharing; }
  arckfs_group* group(uint32_t number) override;
  bool client_alive(uint32_t client) override;
  void client_reaped(uint32_t client) override;
  bool share_kept(uint32_t share) override;

 private:
  struct Waiting {
    arckfs_origin origin;
    arckfs_request request;
    bool over;
  };

  Server(const PoolFile& pool, ControlFile control) : pool_(pool), control_(std::move(control)) {}

  Header& header() const { return *reinterpret_cast<Header*>(memory_); }
  Area& area(uint32_t client) const {
    return *reinterpret_cast<Area*>(memory_ + area_offset(client));
  }
  bool is_claimed(uint32_t client) const;
  arckfs_identity identity(uint32_t client) const;
  bool admit(arckfs_core* core, uint32_t client);
  void collect(arckfs_core* core);
  void take(arckfs_core* core, uint32_t client, uint32_t worker);
  bool serve_waiting(arckfs_core* core, const Medium& medium);
  bool try_to_leave(arckfs_core* core);
  void doze(int64_t timeout_ns);

  const PoolFile& pool_;
  const dev_t st_dev_ = st_dev_of(*pool_.superblock);
  const ControlFile control_;
  ControlMappings mappings_;
  std::byte* memory_ = nullptr;
  std::vector<Waiting> waiting_;  // most senior first
  int asker_processor_ = -1;      // of the last to be answered
};

}  // namespace arckfs_internal::hosted
