// Stray-write protection. The client's view of the pool is under a protection key, which lets a
// thread store only while it is making a change.
//
// A thread's rights are never assumed. One that is older than the key, or is in a signal handler,
// or has jumped out of one, may not even load; so each call looks first.
#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "corestate/base/result.h"
#include "corestate/medium/cpu_keys.h"

namespace arckfs_internal::libfs {

// One that is default-constructed protects nothing, and needs nothing of the processor.
class Protection {
 public:
  // Puts the memory under the process's one key. Unless `strict`, it does without one if there is
  // none to be had. Needs the AttachLock.
  static Result<Protection> of(std::byte* base, size_t bytes, bool strict);

  explicit operator bool() const { return both_ != 0; }
  // Whether all of the memory has the key.
  bool is_whole() const { return whole_; }

  void allow_loads() const {
    if (both_ != 0 && (cpu::rights() & both_) != no_stores_) [[unlikely]] {
      forbid_stores();
    }
  }
  // The program's rights under keys of its own stay as they are.
  void allow_stores() const {
    if (both_ != 0) cpu::set_rights(cpu::rights() & ~both_);
  }
  void forbid_stores() const {
    if (both_ != 0) cpu::set_rights((cpu::rights() & ~both_) | no_stores_);
  }

 private:
  cpu::Rights both_ = 0;
  cpu::Rights no_stores_ = 0;
  bool whole_ = false;
};

}  // namespace arckfs_internal::libfs
