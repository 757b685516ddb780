// What a front end needs in order to restart calls, and to stop its process where that harms
// nobody.
#include "libfs/api/parts.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {

void await_room(arckfs* fs) {
  thread_waits.mode = Waits::kMayEnd;
  Wait wait;
  fs->client()->admission.await_room(thread_waits.subject, wait);
}

// A thread announces, makes a full fence, and looks for a pause. So either it is seen here, or it
// changes nothing.
void between_changes(arckfs* fs, void (*stop)(int), int argument) {
  constexpr int64_t kPauseNs = 100'000;
  constexpr int64_t kLongestChangeNs = 5 * kNanosecondsPerSecond;
  Client* const client = fs->client_;
  if (client == nullptr) return stop(argument);
  client->identity.pause();
  const int64_t end_ns = now_ns(CLOCK_MONOTONIC) + kLongestChangeNs;
  const arckfs_control& control = client->control;
  for (const arckfs_worker& worker : std::span(control.workers, load_once(control.workers_used))) {
    const auto is_changing = [&] {
      const uint32_t announced = load_once(worker.announced);
      return announced != 0 && announced < ARCKFS_ENDLESS_READ;
    };
    while (is_changing() && now_ns(CLOCK_MONOTONIC) < end_ns) sleep_ns(kPauseNs);
  }
  // The thread that was last in the way may be stopped before it can say that it has left.
  if (!single_threaded()) client->channel->nudge(ARCKFS_STEPPED_ASIDE);
  stop(argument);
  client->identity.resume();
}

}  // namespace arckfs_internal::libfs
