// Loads under which one process could hold up others that have nothing to do with it.
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "bench/crowd.h"
#include "bench/paths.h"
#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

void sleep_for_ms(uint64_t milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

// Makes the load's own directory, and has it settled, so that nothing else is handed off with it.
void enter_own_directory() {
  in_processes(1, [](uint64_t) { must(mkdir("load", 0700), "mkdir"); });
  must(chdir("load"), "chdir");
}

template <Timing (*kLoad)(const Scale&, Window&)>
Timing watched(const Scale& scale) {
  return beside_bystander(scale, [&](Window& window) {
    enter_own_directory();
    return kLoad(scale, window);
  });
}

// ---- Crowds ----

void set_lock(const Scale& scale, const OpenFile& file, bool locked) {
  if (scale.flock) {
    must(flock(file.fd(), locked ? LOCK_EX : LOCK_UN), "flock");
  } else {
    must(lockf(file.fd(), locked ? F_LOCK : F_ULOCK, 0), "lockf");
  }
}

uint64_t counter_in(const OpenFile& file) {
  uint64_t counter = 0;
  must(pread(file.fd(), &counter, sizeof counter, 0), "pread");
  return counter;
}

Timing time_lock_turns(const Scale& scale, Window& window) {
  expect(scale.processes != 0 && scale.calls >= scale.processes, "each process needs a turn");
  create_empty("counter");
  const uint64_t turns = scale.calls / scale.processes;
  const Timing timing = Crowd::make(scale).run(window, [&](uint64_t) {
    return [&, file = OpenFile("counter")] {
      for (uint64_t turn = 0; turn < turns; ++turn) {
        set_lock(scale, file, true);
        const uint64_t counter = counter_in(file) + 1;
        if (scale.hold_us != 0) usleep(scale.hold_us);
        must(pwrite(file.fd(), &counter, sizeof counter, 0), "pwrite");
        set_lock(scale, file, false);
      }
      return turns;
    };
  });
  expect(counter_in(OpenFile("counter")) == timing.calls, "the counter has missed a turn");
  return timing;
}

struct Log {
  void append(const void* from, size_t bytes) const {
    expect(must(write(file.fd(), from, bytes), "write") == static_cast<ssize_t>(bytes),
           "short write");
  }
  size_t read_at(void* to, size_t bytes, uint64_t offset) const {
    return must(pread(file.fd(), to, bytes, static_cast<off_t>(offset)), "pread");
  }

  OpenFile file{"log", O_RDWR | O_CREAT | O_APPEND};
};

Timing time_appends(const Scale& scale, Window& window) {
  rlimit descriptors{};
  must(getrlimit(RLIMIT_NOFILE, &descriptors), "getrlimit");
  descriptors.rlim_cur = std::max(descriptors.rlim_cur, scale.threads + 64);
  must(setrlimit(RLIMIT_NOFILE, &descriptors), "a descriptor for each thread");
  return time_crowd_of_appends(scale, window, [] { return Log(); });
}

// ---- Long work for the verifier ----

// So many processes each make `names` files in a directory of their own. While they live on, with
// all that unverified, another process runs take_over(), and this returns what that does.
Timing after_unverified_files(const Scale& scale, std::span<Paths> directories,
                              const std::function<Timing()>& take_over) {
  struct Meeting {
    Barrier barrier;
    Timing timing;
  };
  Meeting& meeting = shared_with_children<Meeting>();
  meeting.barrier.expect_arrivals(directories.size() + 1);
  in_processes(directories.size() + 1, [&](uint64_t role) {
    const bool is_maker = role < directories.size();
    // Nobody takes a directory from its maker by walking to another.
    for (const Paths& paths : directories) must(access(paths.directory().c_str(), F_OK), "access");
    meeting.barrier.arrive_and_wait();
    for (uint64_t i = 0; is_maker && i < scale.names; ++i) create_empty(directories[role][i]);
    meeting.barrier.arrive_and_wait();
    if (!is_maker) meeting.timing = take_over();
    meeting.barrier.arrive_and_wait();
  });
  return meeting.timing;
}

void find_last(const Scale& scale, Paths& paths) {
  struct stat status {};
  must(stat(paths[scale.names - 1], &status), "stat");
}

Timing time_large_hand_off(const Scale& scale, Window& window) {
  std::array directories{Paths(scale, "five")};
  return after_unverified_files(scale, directories, [&] {
    window.open();
    const Timing timing = timed(1, [&](uint64_t) { find_last(scale, directories[0]); });
    window.close();
    return timing;
  });
}

Timing time_two_settlings(const Scale& scale) {
  std::array directories{Paths(scale, "left"), Paths(scale, "right")};
  expect(scale.threads <= directories.size(), "there is work for two threads at most");
  const uint64_t each = directories.size() / scale.threads;
  return after_unverified_files(scale, directories, [&] {
    return timed_in_threads(scale, each, [&](uint64_t thread) {
      return [&, thread](uint64_t i) { find_last(scale, directories[thread * each + i]); };
    });
  });
}

Timing time_large_removal(const Scale& scale, Window& window) {
  in_processes(1, [&](uint64_t) {
    const OpenFile file("large");
    const Piece piece(scale, std::min<uint64_t>(scale.file_bytes, 1 << 20));
    for (uint64_t at = 0; at < scale.file_bytes; at += piece.size()) file.append(piece);
  });
  expect(OpenFile("large", O_RDONLY).size() >= scale.file_bytes, "the file has the wrong size");
  window.open();
  const uint64_t end_ms = monotonic_ns() / 1'000'000 + scale.milliseconds;
  const Timing timing = timed(1, [](uint64_t) { must(unlink("large"), "unlink"); });
  sleep_for_ms(end_ms - std::min(end_ms, monotonic_ns() / 1'000'000));
  window.close();
  expect(access("large", F_OK) != 0, "the file is still there");
  return timing;
}

// ---- Rest ----

uint64_t processor_time_ns(std::span<const std::atomic<pid_t>> processes) {
  uint64_t sum = 0;
  for (const pid_t process : processes) {
    clockid_t clock = 0;
    timespec used{};
    expect(clock_getcpuclockid(process, &clock) == 0, "a process has gone");
    must(clock_gettime(clock, &used), "clock_gettime");
    sum += used.tv_sec * 1'000'000'000 + used.tv_nsec;
  }
  return sum;
}

Timing time_rest(const Scale& scale) {
  struct Dormitory {
    Barrier start;
    Barrier end;
    std::array<std::atomic<pid_t>, 1 << 15> processes;
    Timing used;
  };
  Dormitory& all = shared_with_children<Dormitory>();
  const uint64_t clients = scale.processes + scale.waiters;
  expect(clients < all.processes.size(), "too many processes");
  all.start.expect_arrivals(clients + 1);
  all.end.expect_arrivals(scale.processes + 1);
  all.processes[clients] = static_cast<pid_t>(scale.verifier_pid);
  Paths own(scale, "five");
  create_empty("lock");

  in_processes(clients + 1, [&](uint64_t role) {
    if (role == clients) {
      const OpenFile lock("lock");
      set_lock(scale, lock, true);
      all.start.arrive_and_wait();
      sleep_for_ms(scale.milliseconds);  // for the others to fall asleep
      const auto counted = std::span(all.processes).first(clients + (scale.verifier_pid != 0));
      const uint64_t before_ns = processor_time_ns(counted);
      sleep_for_ms(scale.milliseconds);
      all.used = {scale.milliseconds, processor_time_ns(counted) - before_ns};
      return all.end.arrive_and_wait();
    }
    all.processes[role] = getpid();
    const bool waits = role >= scale.processes;
    const OpenFile file(waits ? "lock" : own[role]);
    if (!waits) file.append(Piece(scale));
    all.start.arrive_and_wait();
    waits ? set_lock(scale, file, true) : all.end.arrive_and_wait();
  });
  report("percent", all.used.per_call_ns() / 10'000);
  return all.used;
}

const Workloads kStallWorkloads{
    // `processes` share `calls` turns at one lock. A turn adds one to a counter in the locked file.
    {"lock_turns", watched<time_lock_turns>},
    {"crowd_appends", watched<time_appends>},

    // One stat, in a directory where another process has just made `names` files.
    {"large_hand_off", watched<time_large_hand_off>},
    // The same in two directories, by one thread or by two.
    {"two_settlings", time_two_settlings},
    // One unlink. The window lasts at least `milliseconds`, to take in work that is put off.
    {"large_removal", watched<time_large_removal>},

    // `processes` sleep, each having written a file that it keeps open, and `waiters` wait for a
    // lock. Reports the `percent` of a processor that they and the verifier use in `milliseconds`.
    {"rest", time_rest},
};

}  // namespace
}  // namespace arckfs_internal::bench
