// Turns the truncation of a control file from SIGBUS into errors.
//
// At the first fault, all of a client's mappings of the file become zeros of its own. It then seems
// to have no lease, so each call makes a request, which fails.
#pragma once

#include <atomic>
#include <deque>

#include "corestate/base/mapping.h"

namespace arckfs_internal::hosted {

class ControlMappings {
 public:
  ControlMappings() = default;
  ControlMappings(const ControlMappings&) = delete;
  ~ControlMappings();

  // Keeps the mapping for as long as this lives. One thread at a time.
  const Mapping& add(Mapping mapping);
  bool truncated() const { return truncated_; }

  // For a handler of SIGBUS. Whether the address lay in such a mapping, and now holds zeros.
  static bool answer_fault(const void* at);
  // Installs such a handler, once, which passes other faults on to the one before it.
  static void catch_faults();
  // If set, is called in that handler in place of going on.
  static inline void (*on_truncation)() = nullptr;
  // A front end that handles SIGBUS itself clears this.
  static inline bool needs_handler = true;

 private:
  struct Range;

  std::deque<Mapping> mappings_;
  std::atomic<bool> truncated_ = false;
};

}  // namespace arckfs_internal::hosted
