// Threads that race on one pool, either as one client or as a client each.
#pragma once

#include <barrier>
#include <functional>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {

enum class Sharing { kOneClient, kClientEach };

class Race : public testing::TestWithParam<Sharing> {
 public:
  static auto both_ways() { return testing::Values(Sharing::kOneClient, Sharing::kClientEach); }
  static auto names() { return named({"Threads", "Clients"}); }

 protected:
  static constexpr int kRacers = 4;

  // Runs `body` in each racer, and returns when all have ended.
  void race(const std::function<void(const Client& client, int racer)>& body) {
    barrier_.emplace(kRacers);
    std::vector<std::jthread> racers;
    racers.reserve(kRacers);
    for (int racer = 0; racer < kRacers; ++racer) {
      racers.emplace_back([&, racer] {
        EXPECT_NO_THROW({
          std::optional<Client> own;
          if (GetParam() == Sharing::kClientEach) own.emplace(pool_);
          line_up();
          body(own ? *own : host_, racer);
        });
        barrier_->arrive_and_drop();  // NOLINT(bugprone-unchecked-optional-access)
      });
    }
  }

  // Waits for the racers that are still running.
  void line_up() { barrier_->arrive_and_wait(); }  // NOLINT(bugprone-unchecked-optional-access)

  static int rounds(uint64_t by_default) {
#ifdef __SANITIZE_THREAD__
    const uint64_t slowness = 3;
#else
    const uint64_t slowness = on_device() ? 10 : 1;  // of emulation
#endif
    return static_cast<int>(scaled(by_default, 3 * by_default) / slowness);
  }

  // The client that sets the scene, and that the racers share if they share one.
  const Client& host() const { return host_; }
  // A client that has seen nothing yet.
  Client witness() const { return Client(pool_); }

 private:
  TempPool pool_{{.bytes = 128 * kMiB, .persistence = Persistence::kFlush}};
  Client host_{pool_};
  std::optional<std::barrier<>> barrier_;
};

}  // namespace arckfs_test
