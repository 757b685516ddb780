// The settings of a workload, for the programs that run workloads and for `arckfs bench`.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace arckfs_internal::bench {

// Threads divide the names and the calls among them.
struct Scale {
  uint64_t file_bytes = 256 << 20;
  uint64_t io_bytes = 4096;
  uint64_t names = 10'000;
  uint64_t calls = 1 << 18;  // for the workloads whose calls can be repeated at will
  uint64_t threads = 1;
  uint64_t milliseconds = 500;  // for which processes compete

  // Each of these is off at 0.
  uint64_t floor = 0;     // use bare memory in place of the file
  uint64_t apart = 0;     // give each thread a directory, or a descriptor, of its own
  uint64_t absolute = 0;  // name files by absolute paths
  uint64_t foreign = 0;   // have another process make the files
  uint64_t latency = 0;   // time each call too, which slows them
  uint64_t kvfs = 0;      // call KVFS in place of the library's open, read, write and close
  uint64_t libc = 0;      // call libc in place of the library
  uint64_t flock = 0;     // lock by flock() in place of lockf()
  uint64_t busy = 0;      // time by the first processor's busy time, in place of the clock

  uint64_t processes = 0;     // in a crowd, in place of threads
  uint64_t waiters = 0;       // for a lock, besides those
  uint64_t hold_us = 0;       // for which a lock's holder sleeps
  uint64_t bystander = 0;     // the most rounds of calls that one makes
  uint64_t verifier_pid = 0;  // of a process whose time counts too

  uint64_t attach_flags = 0;  // those of arckfs_options
};

// Their names on the command line.
inline constexpr std::pair<std::string_view, uint64_t Scale::*> kScaleSettings[] = {
    {"file_bytes", &Scale::file_bytes},
    {"io_bytes", &Scale::io_bytes},
    {"names", &Scale::names},
    {"calls", &Scale::calls},
    {"threads", &Scale::threads},
    {"milliseconds", &Scale::milliseconds},
    {"floor", &Scale::floor},
    {"apart", &Scale::apart},
    {"absolute", &Scale::absolute},
    {"foreign", &Scale::foreign},
    {"latency", &Scale::latency},
    {"kvfs", &Scale::kvfs},
    {"libc", &Scale::libc},
    {"flock", &Scale::flock},
    {"busy", &Scale::busy},
    {"processes", &Scale::processes},
    {"waiters", &Scale::waiters},
    {"hold_us", &Scale::hold_us},
    {"bystander", &Scale::bystander},
    {"verifier_pid", &Scale::verifier_pid},
    {"attach_flags", &Scale::attach_flags}};

}  // namespace arckfs_internal::bench
