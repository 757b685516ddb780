// What the library has put inside this process, as /proc shows it: views of a pool, and threads.
#pragma once

#include <sched.h>
#include <sys/mman.h>
#include <sys/platform/x86.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "controller/abi/ioctl.h"
#include "corestate/medium/cpu_keys.h"

#define NEEDS_PROTECTION_KEYS() \
  if (!CPU_FEATURE_PRESENT(OSPKE)) GTEST_SKIP() << "needs protection keys"
#define NEEDS_TWO_PROCESSORS() \
  if (::arckfs_test::processors_of(0).size() < 2) GTEST_SKIP() << "needs two processors"

namespace arckfs_test {

// The pages that start with `text`, in each mapping of the pool that is listed as writable. Call it
// just after the library, which is what lets a thread read those.
inline std::vector<char*> pages_with(const std::string& pool, std::string_view text) {
  constexpr uintptr_t kPage = ARCKFS_PAGE_BYTES;
  std::vector<char*> pages;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t from = 0;
    uintptr_t to = 0;
    uintptr_t offset = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> from >> dash >> to >> access >> offset;
    const bool in_kernel = line.find("[arckfs]") != line.npos;
    if (!(in_kernel || line.ends_with(" " + pool)) || access != "rw-s") continue;
    if (in_kernel) from += ARCKFS_VIEW_POOL * kPage - std::min(offset, ARCKFS_VIEW_POOL * kPage);
    for (; from < to; from += kPage) {
      char* const page = reinterpret_cast<char*>(from);
      if (std::string_view(page, text.size()) == text) pages.push_back(page);
    }
  }
  return pages;
}

// A line of a thread's status, such as "State". Empty if the thread has gone.
inline std::string status_of(pid_t thread, const std::string& field) {
  std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":\t")) return line.substr(field.size() + 2);
  }
  return "";
}

inline std::vector<pid_t> other_threads() {
  std::vector<pid_t> threads;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(entry.path().filename());
    if (thread != gettid()) threads.push_back(thread);
  }
  return threads;
}

inline bool rests(pid_t thread) {
  const std::string state = status_of(thread, "State");
  return state.empty() || state.starts_with("S");
}

inline std::vector<int> processors_of(pid_t thread) {
  cpu_set_t set{};
  sched_getaffinity(thread, sizeof set, &set);
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &set)) processors.push_back(processor);
  }
  return processors;
}

inline bool run_only_on(int processor) {
  cpu_set_t only{};
  CPU_SET(processor, &only);
  return sched_setaffinity(0, sizeof only, &only) == 0;
}

}  // namespace arckfs_test
