// The trusted side of one mapped pool: its tables, the controller's core, and the verifier.
#pragma once

#include <memory>

#include "controller/core/core.h"
#include "controller/hosted/platform.h"
#include "corestate/base/result.h"
#include "verifier/ops/verifier.h"

namespace arckfs_internal::verifier {

class Engine final : public controller::Machinery {
 public:
  // Finishes the journal. With no `host` there are no clients, so recovery reaps every one.
  static Result<std::unique_ptr<Engine>> open(std::byte* base, const arckfs_geometry& geometry,
                                              Persistence mode, controller::Host* host = nullptr);
  Engine(const Engine&) = delete;
  ~Engine() override;

  // Call after admitting the clients that are still alive.
  Status recover();
  int carry_out(arckfs_job& job) override;
  void settle_down() override;
  // Has this thread do all that can be done without waiting. Returns whether there was any job.
  bool run_until_idle();

  Pool& pool() { return pool_; }
  arckfs_tables& tables() { return tables_; }
  Verifier& verifier() { return verifier_; }
  arckfs_core* core() const override { return core_; }
  const Medium& medium() const override { return pool_; }

 private:
  class JobLedger;

  Engine(std::byte* base, const arckfs_geometry& geometry, Persistence mode,
         controller::Host* host);

  Pool pool_;
  arckfs_tables tables_{};
  Verifier verifier_;
  arckfs_platform platform_;
  arckfs_sharing* own_sharing_ = nullptr;
  arckfs_core* core_ = nullptr;
};

}  // namespace arckfs_internal::verifier
