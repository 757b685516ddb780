#include "tests/crash/turns.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "tests/crash/memory.h"

namespace arckfs_test {

void Turns::run(const std::function<void()>& first, const std::function<void()>& second,
                const std::function<void()>& on_switch) {
  Turns turns(on_switch);
  current = &turns;
  std::thread thread([&] {
    Memory::become_second_thread();
    turns.second_.acquire();
    turns.keeping_failure(second);
    turns.second_ended_ = true;
    on_switch();
    turns.first_.release();
  });
  turns.keeping_failure(first);
  while (!turns.second_ended_) turns.pass();
  thread.join();
  current = nullptr;
  if (turns.failure_) std::rethrow_exception(turns.failure_);
}

void Turns::pass() {
  if (second_ended_) return;
  const bool first = is_first();
  on_switch_();
  (first ? second_ : first_).release();
  (first ? first_ : second_).acquire();
}

void Turns::keeping_failure(const std::function<void()>& work) {
  try {
    work();
  } catch (const Violation&) {
    failure_ = std::current_exception();
  }
}

}  // namespace arckfs_test

using arckfs_test::Turns;

// The linker sends the product's calls here.
extern "C" int __real_sched_yield();
extern "C" int __wrap_sched_yield() {
  if (Turns::current == nullptr) return __real_sched_yield();
  Turns::current->pass();
  return 0;
}

extern "C" int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (Turns::current == nullptr) return __real_pthread_mutex_lock(mutex);
  int error = 0;
  while ((error = pthread_mutex_trylock(mutex)) == EBUSY) Turns::current->pass();
  return error;
}

// To a thread that would sleep, the word seems to have changed already.
extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  const bool sleeps = number == SYS_futex && (b & FUTEX_CMD_MASK) == FUTEX_WAIT;
  if (!sleeps || Turns::current == nullptr) return __real_syscall(number, a, b, c, d, e, f);
  Turns::current->pass();
  errno = EAGAIN;
  return -1;
}
