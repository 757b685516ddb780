// A storm's workers, left in peace: they hand files to each other and keep a ledger.
#pragma once

#include <algorithm>
#include <list>

#include "tests/storm/worker.h"
#include "tests/support/child.h"
#include "tests/support/seed.h"

namespace arckfs_test {

class Workload {
 public:
  // Carries on from what the ledger says.
  Workload(const TempPool& pool, Ledger& ledger, Random& random) : ledger_(ledger) {
    ledger.over = false;
    for (size_t role = 0; role < kWorkers; ++role) {
      workers_.emplace_back([&, seed = random.next()] { work(pool, ledger, role, seed); });
    }
  }

  // Waits until each worker has taken that many more steps. Throws if one has failed.
  void advance(uint64_t steps) {
    std::array<uint64_t, kWorkers> goals{};
    for (size_t role = 0; role < kWorkers; ++role) goals.at(role) = ledger_.steps.at(role) + steps;
    wait_until([&] {
      for (Child& worker : workers_) promise(worker.running(), "a worker ended early");
      return std::ranges::equal(goals, ledger_.steps,
                                [](uint64_t goal, uint64_t taken) { return taken >= goal; });
    });
  }

  void finish() {
    ledger_.over = true;
    for (Child& worker : workers_) worker.join();
  }

 private:
  Ledger& ledger_;
  std::list<Child> workers_;
};

}  // namespace arckfs_test
