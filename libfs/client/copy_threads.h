// The threads that help one client with large copies.
//
// There is no queue. A caller borrows the threads that are free, offers them its errand, and sets
// to work itself; at the end it takes back the offers that were not taken up. So it waits only for
// a thread that is in the middle of its errand, and needs none to exist.
//
// A thread starts when it is first borrowed. Out of work it spins briefly, then sleeps, and then
// ends, so that it does not keep alive a process whose own threads have all gone.
#pragma once

#include <functional>
#include <memory>

#include "libfs/client/teams.h"

namespace arckfs_internal::libfs {

class Errand {
 public:
  // How many of a team's threads there is work for, if the caller did none of it.
  virtual size_t hands_for(size_t team) const = 0;
  // On a copy thread, with the caller's protection-key rights. libc may not know of that thread, so
  // this must not allocate, lock, set errno or use thread-local storage.
  virtual void help(size_t team) = 0;
  // On the caller, which is nearest to that team. It leaves nothing that has not been begun.
  virtual void lead(size_t team) = 0;

 protected:
  ~Errand() = default;
};

// How threads are made, and how they reach the kernel.
struct ThreadKit {
  // The thread has every signal blocked. Null if it cannot be started now.
  void* (*start)(void (*body)(void*), void* argument);
  void (*join)(void* thread);
  // Returns a negative errno on failure.
  long (*system_call)(long number, const long* six_arguments);
};

// For clients made from now on. It starts as POSIX threads.
extern const ThreadKit* thread_kit;

// A forked child must leave its parent's alone.
class CopyThreads {
 public:
  explicit CopyThreads(Teams plan, const ThreadKit& kit = *thread_kit);
  ~CopyThreads();

  // On return all of it has been done. Signals other than faults wait until then, since a handler
  // that did not return would leave the threads at work.
  void run(Errand& errand);
  // Ends the threads, and lets none start until action() has returned.
  void while_stopped(const std::function<void()>& action);

  const Teams teams;

 private:
  class Seat;

  // A team's seats are together.
  const size_t seat_count_;
  const std::unique_ptr<Seat[]> seats_;
};

}  // namespace arckfs_internal::libfs
