// The hosted controller: takes requests from the control file to the core.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <csignal>
#include <functional>
#include <optional>

#include "controller/core/core.h"
#include "controller/hosted/control_file.h"
#include "controller/hosted/crew.h"
#include "controller/hosted/deaths.h"
#include "controller/hosted/platform.h"
#include "controller/rendezvous/truncation.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::hosted {

class Server final : public controller::Host, private Duties {
 public:
  // The caller holds kVerifierLock. Takes over the control file that a dead verifier left, if any.
  static Result<std::unique_ptr<Server>> open(const PoolFile& pool, const Storage& storage);

  // False if the last verifier did not leave in good order.
  bool starts_afresh() const { return control_.is_new; }
  // Takes up a core that has yet to recover, and admits every client that has claimed a place.
  void start(controller::Machinery& machinery);
  // Lets new clients in.
  void announce();
  // Returns when asked to stop and no client is attached, or at once when `interrupted` is set. If
  // `on_demand`, also when the pool has been idle for a while, or another verifier wants it.
  void run(bool on_demand, const volatile sig_atomic_t& interrupted,
           const std::function<void()>& alive);

  arckfs_sharing& sharing() override { return header().sharing; }
  arckfs_group* group(uint32_t number) override;
  bool client_alive(uint32_t client) override;
  void notice_deaths() override;
  void client_reaped(uint32_t client) override;
  bool share_kept(uint32_t share) override;
  int take_up(arckfs_pending& pending) override;
  void put_down(arckfs_pending& pending) override;
  void answer(arckfs_pending& pending) override;

 private:
  // Of the present run().
  struct Orders {
    bool on_demand;
    const volatile sig_atomic_t& interrupted;
    const std::function<void()>& alive;
  };

  Server(const PoolFile& pool, ControlFile control) : pool_(pool), control_(std::move(control)) {}

  Header& header() const { return *reinterpret_cast<Header*>(memory_); }
  Area& area(uint32_t client) const {
    return *reinterpret_cast<Area*>(memory_ + area_offset(client));
  }
  bool is_claimed(uint32_t client) const;
  arckfs_identity identity(uint32_t client) const;
  Mailbox& mailbox_of(const arckfs_origin& origin) const {
    return area(origin.client).mailboxes[origin.worker];
  }
  bool admit(uint32_t client);
  void admit_all();
  void collect();
  void take(uint32_t client, uint32_t worker);
  bool attend() override;
  bool do_rounds(int64_t now);
  bool has_mail();
  void await(uint64_t due_ns) override;
  void ring() override;
  bool close_gate() { return try_lock(pool_.fd.get(), F_WRLCK, kGateLock); }
  bool try_to_leave();

  const PoolFile& pool_;
  const dev_t st_dev_ = st_dev_of(*pool_.superblock);
  const ControlFile control_;
  ControlMappings mappings_;
  std::byte* memory_ = nullptr;
  std::optional<Deaths> deaths_;
  std::optional<ShownPulse> pulse_;
  controller::Machinery* machinery_ = nullptr;
  arckfs_core* core_ = nullptr;
  const Orders* orders_ = nullptr;

  // The requests that the core has, by client and worker; and memory for the next.
  absl::flat_hash_map<uint32_t, std::unique_ptr<arckfs_pending>> requests_;
  std::unique_ptr<arckfs_pending> spare_;
  // Only while an import is being carried out: the keeper's lock that was last found.
  std::optional<LockedBytes> kept_for_import_;
  int64_t needed_ns_ = 0;
  bool has_answered_ = false;  // since attend() last looked
  // These four are also for await().
  std::atomic<int64_t> answered_ns_ = 0;
  std::atomic<int64_t> late_ns_ = 0;       // when it last woke late
  std::atomic<int> asker_processor_ = -1;  // of the last to be answered
  std::atomic<bool> is_rung_ = false;
  int64_t rounds_ns_ = 0;  // when they are next due
};

}  // namespace arckfs_internal::hosted
