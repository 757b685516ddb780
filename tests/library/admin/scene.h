// What the tests of the command on a live pool share. They run on either controller.
#pragma once

#include <sys/mman.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <optional>

#include "tests/library/fixture.h"
#include "tests/library/users.h"
#include "tests/support/command.h"

namespace arckfs_test {

using Json = nlohmann::json;

// Runs `arckfs`, perhaps under another program. The way to the build may be closed to other users.
inline std::string arckfs_says(const Arguments& words, Arguments command = {}) {
  command.insert(command.begin(), {"env", "--chdir", built(".")});
  command.push_back("./arckfs");
  command.insert(command.end(), words.begin(), words.end());
  std::string text;
  for (const std::string& line : run(command)) text += line + "\n";
  return text;
}

inline Arguments as_user(const User& user) {
  return {"setpriv",       "--reuid", std::to_string(user.uid), "--regid", std::to_string(user.gid),
          "--clear-groups"};
}

inline Json status_of(const TempPool& pool, const Arguments& wrapper = {}) {
  return Json::parse(arckfs_says({"status", "--json", pool.path()}, wrapper));
}

// Asks until it lists that many waits.
inline Json status_with_waits(const TempPool& pool, size_t count) {
  Json status;
  wait_until([&] { return (status = status_of(pool))["waits"].size() == count; });
  return status;
}

// Never returns: the source of its write cannot be read, and the handler stays there.
inline void get_stuck_writing(const arck::File& file, const Event& stuck) {
  static const Event* told = nullptr;
  told = &stuck;
  void* source = mmap(nullptr, 4 * kKiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, [](int) {
    for (told->set();;) pause();
  });
  file.pwrite(source, 4 * kKiB, 0).value();
  ADD_FAILURE() << "the write ended";
}

}  // namespace arckfs_test
