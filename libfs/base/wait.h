// A thread's sleep inside the library, and how a signal ends it.
//
// In a program that links the library, handlers run during the sleep. A front end holds them back
// instead: the wait then ends with EINTR, the call unwinds having changed nothing, and the front
// end runs them and decides whether to make the call again.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <utility>

namespace arckfs_internal::libfs {

// What the signals that have come to a thread ask of its call.
enum class Signals : uint8_t { kNone, kRestart, kFail };

struct FrontEnd {
  // Those that it is holding back from this thread.
  Signals (*held_back)();
  // Whether a seccomp filter might punish a system call that is newer than the program.
  bool (*is_filtered)();
  // How long a wait goes on before it ends to be restarted. Most never last so long.
  int64_t restart_after_ns;
};
// Set once, before the first call.
inline constinit const FrontEnd* front_end = nullptr;

// How this thread's waits end. After the first that has, each request fails at once.
enum class Waits : uint8_t {
  kByDefault,  // by a handler that has run; or, under a front end, never
  kNeverEnd,
  kMayEnd,  // by what the front end holds back
  kEndedToRestart,
  kEndedToFail,
  kEndedForRoom,  // the front end calls await_room(), and then restarts the call
};

struct ThreadWaits {
  bool have_ended() const { return mode > Waits::kMayEnd; }
  // For a front end's handler, once it holds a signal back. The kernel reads these two as a sleep
  // starts, so even one that was about to start ends.
  void alert() {
    deadline = {};
    alerted = 1;
  }

  Waits mode;
  uint32_t alerted;
  timespec deadline;
  int64_t ended_ns;       // when a wait last ended to be restarted
  uint64_t seniority_ns;  // that of its call, which the next takes over
  uint64_t subject;       // what it would have waited for, if there had been room
};
inline constinit thread_local ThreadWaits thread_waits [[gnu::tls_model("initial-exec")]]{};

// For what can neither fail nor be made again, such as close() and the steps after a change.
class Uninterruptible {
 public:
  Uninterruptible() = default;
  Uninterruptible(const Uninterruptible&) = delete;
  ~Uninterruptible() { thread_waits.mode = before_; }

 private:
  const Waits before_ = std::exchange(thread_waits.mode, Waits::kNeverEnd);
};

// One wait, of any number of sleeps. Times are by CLOCK_MONOTONIC.
class Wait {
 public:
  enum Kind : uint8_t {
    kForFile,  // programs do not expect EINTR from a file, so it lasts 100 ms at least
    kForLock,  // a signal ends it at once, and the thread can be cancelled in it
  };
  static constexpr int64_t kNever = INT64_MAX;

  // A futex, which other processes may share, and what it holds while the wait must go on.
  struct Word {
    uint32_t* at = nullptr;
    uint32_t value = 0;
  };

  explicit Wait(Kind kind = kForFile);

  // Whether sleep() watches its second word. That needs Linux 5.16.
  static bool watches_two_words();
  // Returns when a word is woken or has changed, when the time comes, or when the wait is due to
  // end; and perhaps earlier.
  void sleep(Word word, int64_t until_ns, Word second);
  void sleep(Word word, int64_t until_ns = kNever) { sleep(word, until_ns, {}); }

  // Follows a sleep that gave EINTR. `minds_restart` says that SA_RESTART would have resumed it.
  void note_handler(bool minds_restart);

  // When the signals that have come so far end the wait; or kNever.
  int64_t due_ns() const;
  bool is_due() const;
  // Once it is due: tells the front end why the call is failing, and returns -EINTR.
  int end() const;

  // For an ioctl that sleeps, as in struct arckfs_asking: a word that says whether a signal has
  // come already, and how long to go on from now if one comes.
  struct Terms {
    const uint32_t* alerted;
    int64_t patience_ns;
  };
  Terms terms();
  // Makes that ioctl, and returns as it does.
  int sleep_in(int descriptor, unsigned long command, const void* argument);

 private:
  Signals signals() const;
  int allow_cancellation() const;
  static void forbid_cancellation(int allowed);

  const int64_t start_ns_;
  const Kind kind_;
  const bool can_end_;
  uint32_t interrupted_ = 0;  // by a handler without SA_RESTART
};

}  // namespace arckfs_internal::libfs
