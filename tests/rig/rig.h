// A pool in plain memory whose controller runs inside its clients' calls, on the calling thread.
// It is the product's own core, verifier and library, with no daemon and so no chance in the
// result.
#pragma once

#include <arckfs/arckfs.h>

#include <memory>
#include <span>
#include <vector>

#include "corestate/mapping.h"
#include "corestate/superblock.h"
#include "verifier/engine.h"
#include "verifier/fsck.h"

namespace arckfs_test {

// Memory for a pool, newly formatted, whose root anyone may write.
arckfs_internal::Mapping formatted_memory(uint64_t bytes = arckfs_internal::kMinPoolBytes);

class Rig : public arckfs_internal::Host {
 public:
  // Recovers the pool in `memory`, as after a power cut; all that was attached before is dead.
  static arckfs_internal::Result<std::unique_ptr<Rig>> open(std::span<std::byte> memory);
  // Clients must have been detached. It settles nothing: that is left to bury().
  ~Rig() override;

  // A new client, of any user. arckfs_detach() is its death. Its umask is zero.
  arckfs* attach(uid_t uid = 0, gid_t gid = 0);
  // What the daemon does ten times a second: buries the dead and frees orphans.
  void bury() { arckfs_core_tend(engine_->core()); }
  // Buries the dead first. No client may be alive.
  arckfs_internal::FsckReport fsck();

  arckfs_internal::Engine& engine() { return *engine_; }
  const arckfs_state& state() { return *engine_->tables().state; }

  arckfs_sharing& sharing() override;
  bool client_alive(uint32_t client) override { return seats_.at(client).alive; }
  void client_buried(uint32_t client) override;
  bool share_kept(uint32_t) override { return false; }
  bool enforcing() const override { return true; }

 private:
  class DirectChannel;
  class DirectConnector;
  struct Seat {
    arckfs_internal::Mapping control;
    bool alive = false;
  };

  Rig() = default;

  arckfs_superblock superblock_{};
  arckfs_internal::Mapping sharing_ = arckfs_internal::Mapping::of_zeros(sizeof(arckfs_sharing));
  std::vector<Seat> seats_;
  std::unique_ptr<arckfs_internal::Engine> engine_;
};

}  // namespace arckfs_test
