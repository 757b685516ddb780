// Tells a hosted pool's verifier when a client dies or a keeper is closed, at no cost while none
// is.
//
// A death closes a life file that was open for writing, which inotify reports. Only the clients of
// that file are then tested. The kernel reports a close just before it drops the locks, so the file
// is tested again, at growing intervals. Without inotify, each is tested ten times a second.
#pragma once

#include <atomic>
#include <bitset>
#include <functional>
#include <mutex>
#include <thread>

#include "controller/rendezvous/lives.h"

namespace arckfs_internal::hosted {

class Deaths {
 public:
  // Another thread calls `ring` whenever is_due() or has_closed_keeper() has become true.
  Deaths(const Lives& lives, const Descriptor& keepers, const ClaimedPlaces& claimed,
         uint32_t places, std::function<void()> ring);
  ~Deaths();

  // Whether notice() has a file to test. It makes no system call.
  bool is_due() const { return due_.load() != 0; }
  // Calls `died` once for each client that has a place and has died. It and forget() are for one
  // thread at a time.
  void notice(const std::function<void(uint32_t client)>& died);
  // Whether a keeper has been closed since this was last `cleared`.
  bool has_closed_keeper(bool cleared = false) {
    return closed_keeper_.load() && (!cleared || closed_keeper_.exchange(false));
  }
  // Says that the client's place is free again.
  void forget(uint32_t client) { reported_.reset(client); }

 private:
  using Files = uint64_t;  // a bit for each life file
  static_assert(kMostLifeFiles <= 64);

  // When a file is next to be tested again, if at all.
  struct Retest {
    int64_t at_ns = 0;
    int64_t interval_ns = 0;
  };

  void read_events();
  int64_t mark_retests();
  void watch();

  const Lives& lives_;
  const ClaimedPlaces& claimed_;
  const uint32_t places_;
  const std::function<void()> ring_;
  const Descriptor events_;
  const Descriptor prod_;     // an eventfd, which has the thread look at its timetable again
  std::vector<int> watches_;  // by file
  Files unwatched_ = 0;
  int keepers_watch_;
  std::atomic<bool> closed_keeper_{false};

  std::atomic<Files> due_{0};
  Files unexplained_ = 0;  // they have had a close, and no death has been found since
  std::bitset<ARCKFS_MAX_CLIENTS> reported_;

  std::mutex mutex_;  // held from reading an event until it is in all that follows
  std::array<Retest, kMostLifeFiles> retests_;
  Files closed_ = 0;  // since the last notice()
  std::atomic<bool> ending_{false};
  std::thread watcher_;
};

}  // namespace arckfs_internal::hosted
