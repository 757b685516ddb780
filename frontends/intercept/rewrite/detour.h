// The code that takes one `syscall` instruction to the hook without a trap.
//
// Nothing is known of the code around such a site, and other threads may be running it. So every
// address that was the start of an instruction stays one, with the same effect, and the change is a
// single store. There are two ways to do that:
//
//   A pun       The syscall's two bytes become the start of a jump, whose distance the next three
//               bytes of code complete. So the stub must lie in the 256 bytes that those lead to.
//   A takeover  If `cmp $N, %rax` follows, as it does in glibc and Go, the two make room for a jump
//               to anywhere. The stub tells by the carry flag which of them the thread came for.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace arckfs_internal::preload {

// The syscall and what follows it.
using SiteCode = std::array<uint8_t, 8>;

// Calls that a stub sends to `entry`, with the address after the site in %rcx. It makes the others
// itself, so the net still catches them.
struct Diversion {
  uintptr_t entry;
  int32_t number;
  bool all_but;  // Otherwise only that number.
};

// The addresses, both included, at which a stub may start.
struct StubRange {
  uintptr_t first;
  uintptr_t last;
};

struct alignas(64) Stub {
  // A thread that is this far in has yet to make its call, and may be put back at the site.
  static constexpr size_t kFirstBeforeCall = 2;
  [[nodiscard]] bool is_before_call(size_t offset) const {
    return offset >= kFirstBeforeCall && offset < resumes;
  }

  std::array<uint8_t, 47> code;
  uint8_t resumes;
  uintptr_t site;
  uintptr_t entry;
};

struct Detour {
  Stub stub;
  SiteCode code;  // For the site.
  size_t changed_bytes;
};

// Nothing if the code is no syscall, or cannot be changed by one store.
std::optional<StubRange> range_for_stub(uintptr_t site, const SiteCode& code);
// `stub` is in that range.
Detour make_detour(uintptr_t site, const SiteCode& code, uintptr_t stub,
                   const Diversion& diversion);

}  // namespace arckfs_internal::preload
