// A pool in plain memory whose controller runs inside its clients' calls, on the calling thread.
// It is the product's own core, verifier and library, with no daemon and so no chance in the
// result.
#pragma once

#include <arckfs/arckfs.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "corestate/base/mapping.h"
#include "corestate/device/superblock.h"
#include "tests/rig/stage.h"
#include "verifier/engine.h"

namespace arckfs_test {

// Memory for a pool, newly formatted, whose root anyone may write.
// It starts with a pool of the least size.
arckfs_internal::Mapping formatted_memory(uint64_t bytes = arckfs_internal::kMinPoolBytes);

class Rig : public arckfs_internal::controller::Host, public Stage {
 public:
  // Does the controller's work for a test whose clients take turns on several threads.
  class Crew {
   public:
    virtual ~Crew() = default;
    // Does all that can be done without waiting.
    virtual void work() = 0;
    // Lets the other threads go on. False if they will not.
    virtual bool await() = 0;
  };

  // Recovers the pool in `memory`, as after a power cut; all that was attached before is dead.
  static arckfs_internal::Result<std::unique_ptr<Rig>> open(std::span<std::byte> memory);
  // Clients must have been detached. It settles nothing: that is left to reap().
  ~Rig() override;

  // Here any of its clients may be used, and may be alive in reap().
  arckfs* attach() { return attach(0, 0, ""); }
  arckfs* attach(uid_t uid, gid_t gid, const char* trust_group) override;
  void reap() override { engine_->settle_down(); }
  arckfs_internal::admin::FsckReport fsck() override;
  arckfs_tables& tables() override { return engine_->tables(); }

  arckfs_internal::verifier::Engine& engine() { return *engine_; }
  // Called as a client makes a request, and again as it has the answer.
  std::function<void(bool is_answered)> on_request;
  Crew* crew = nullptr;
  // A request that would wait for longer than this gives EDEADLK.
  uint64_t patience_ns = 2 * ARCKFS_MAX_SLICE_NS;

  arckfs_sharing& sharing() override;
  arckfs_group* group(uint32_t number) override;
  bool client_alive(uint32_t client) override { return seats_.at(client).alive; }
  void notice_deaths() override;
  void client_reaped(uint32_t client) override;
  void answer(arckfs_pending& pending) override { answered_.push_back(&pending); }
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
  arckfs_internal::Mapping groups_ =
      arckfs_internal::Mapping::of_zeros(ARCKFS_GROUP_NUMBERS * sizeof(arckfs_group));
  std::vector<Seat> seats_;
  std::vector<const arckfs_pending*> answered_;
  std::unique_ptr<arckfs_internal::verifier::Engine> engine_;
};

}  // namespace arckfs_test
