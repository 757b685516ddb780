// Finds in /proc the processes that a controller has told of.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "controller/abi/abi.h"

namespace arckfs_internal::tools {

class Processes {
 public:
  Processes();

  uint32_t own_space() const { return own_space_; }
  // Its number in this namespace; zero if it has none, or this user cannot find that out.
  uint32_t pid_of(const arckfs_process& process);
  // Bytes, not text.
  std::optional<std::string> command_of(uint32_t pid) const;

 private:
  using Key = std::pair<uint32_t, uint32_t>;  // a namespace, and a number in it

  const uint32_t own_space_;
  bool proc_is_ours_;  // and not that of an outer namespace
  std::map<Key, uint32_t> found_;
};

}  // namespace arckfs_internal::tools
