#include "controller/hosted/deaths.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <csignal>
#include <span>

namespace arckfs_internal::hosted {
namespace {

constexpr int64_t kMillisecondNs = 1'000'000;
constexpr int64_t kFirstRetestNs = 2 * kMillisecondNs;
constexpr int64_t kRetestGrowth = 16;
constexpr int64_t kLastRetestNs = 10 * kNanosecondsPerSecond;
constexpr int64_t kUnwatchedNs = 100 * kMillisecondNs;

constexpr uint64_t bit_of(size_t file) { return uint64_t{1} << file; }

}  // namespace

Deaths::Deaths(const Lives& lives, const Descriptor& keepers, const ClaimedPlaces& claimed,
               uint32_t places, std::function<void()> ring)
    : lives_(lives),
      claimed_(claimed),
      places_(places),
      ring_(std::move(ring)),
      events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      prod_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  const auto add_watch = [&](const Descriptor& file, uint32_t mask) {
    const std::string path = "/proc/self/fd/" + std::to_string(file.get());
    return inotify_add_watch(events_.get(), path.c_str(), mask);
  };
  keepers_watch_ = add_watch(keepers, IN_CLOSE_NOWRITE);
  for (const Descriptor& file : lives.files()) {
    const int watch = add_watch(file, IN_CLOSE_WRITE);
    if (watch < 0) unwatched_ |= bit_of(watches_.size());
    due_ |= bit_of(watches_.size());  // clients may have died while there was no verifier
    retests_[watches_.size()] = {now_ns(CLOCK_MONOTONIC) + kFirstRetestNs, kFirstRetestNs};
    watches_.push_back(watch);
  }
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);  // which the control file raises if it is truncated
  pthread_sigmask(SIG_BLOCK, &all, &before);
  watcher_ = std::thread([this] { watch(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Deaths::~Deaths() {
  ending_ = true;
  eventfd_write(prod_.get(), 1);
  watcher_.join();
}

// Caller holds the mutex.
void Deaths::read_events() {
  std::array<inotify_event, kMostLifeFiles> events;  // those of a file come with no name
  for (ssize_t bytes = sizeof events; bytes == sizeof events;) {
    bytes = read(events_.get(), events.data(), sizeof events);
    if (bytes <= 0) return;
    const Retest retest{now_ns(CLOCK_MONOTONIC) + kFirstRetestNs, kFirstRetestNs};
    for (const inotify_event& event : std::span(events).first(bytes / sizeof(inotify_event))) {
      if (event.wd == keepers_watch_) closed_keeper_ = true;
      for (size_t file = 0; file < watches_.size(); ++file) {
        if (watches_[file] != event.wd && (event.mask & IN_Q_OVERFLOW) == 0) continue;
        retests_[file] = retest;
        closed_ |= bit_of(file);
        due_ |= bit_of(file);
      }
    }
  }
}

// Makes due the files whose time has come. Returns how long it is until the next, or -1. Caller
// holds the mutex.
int64_t Deaths::mark_retests() {
  const int64_t now = now_ns(CLOCK_MONOTONIC);
  int64_t least_ns = prod_.valid() ? -1 : kUnwatchedNs;
  for (size_t file = 0; file < watches_.size(); ++file) {
    Retest& retest = retests_[file];
    if (retest.at_ns != 0 && retest.at_ns <= now) {
      due_ |= bit_of(file);
      const bool is_watched = (unwatched_ & bit_of(file)) == 0;
      const int64_t interval_ns = is_watched ? retest.interval_ns * kRetestGrowth : kUnwatchedNs;
      retest = interval_ns > kLastRetestNs ? Retest{} : Retest{now + interval_ns, interval_ns};
    }
    if (retest.at_ns != 0 && (least_ns < 0 || retest.at_ns - now < least_ns)) {
      least_ns = retest.at_ns - now;
    }
  }
  return least_ns;
}

void Deaths::watch() {
  std::array<pollfd, 2> sources{{{events_.get(), POLLIN, 0}, {prod_.get(), POLLIN, 0}}};
  while (!ending_) {
    std::unique_lock lock(mutex_);
    read_events();
    const int64_t next_ns = mark_retests();
    lock.unlock();
    if (is_due() || has_closed_keeper()) ring_();
    poll(sources.data(), sources.size(),
         next_ns < 0 ? -1 : static_cast<int>(divide_up(next_ns, kMillisecondNs)));
    eventfd_t prods = 0;
    if (sources[1].revents != 0) eventfd_read(prod_.get(), &prods);
  }
}

void Deaths::notice(const std::function<void(uint32_t)>& died) {
  std::unique_lock lock(mutex_);
  const Files known = closed_;
  read_events();
  const Files closed = std::exchange(closed_, 0);
  const Files due = due_.exchange(0);
  // A close that is still unexplained at its file's last test was no death.
  for (Files rest = unexplained_; rest != 0; rest &= rest - 1) {
    const int file = std::countr_zero(rest);
    if (retests_[file].at_ns == 0) unexplained_ &= ~bit_of(file);
  }
  lock.unlock();
  if (closed != known) eventfd_write(prod_.get(), 1);

  unexplained_ |= closed;
  for (Files rest = due | unexplained_ | unwatched_; rest != 0; rest &= rest - 1) {
    const int file = std::countr_zero(rest);
    for (uint32_t client = file; client < places_; client += watches_.size()) {
      if (!claimed_.has(client) || reported_[client] || lives_.is_alive(client)) continue;
      unexplained_ &= ~bit_of(file);
      reported_.set(client);
      died(client);
    }
  }
}

}  // namespace arckfs_internal::hosted
