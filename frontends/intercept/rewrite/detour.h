// The code that takes one `syscall` instruction to the hook without a trap.
//
// Nothing is known of the code around such a site, and other threads may be running it. So every
// address that was the start of an instruction stays one, with the same effect, and the change is a
// single store within one cache line.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace arckfs_internal::preload {

enum class Method : uint8_t {
  // If `cmp $N, %rax` follows, as it does in glibc and Go, the two make room for a jump to
  // anywhere.
  // The stub tells by the carry flag which of them the thread came for.
  kTakeover,
  // The syscall's two bytes become the start of a jump, whose distance the next three bytes of code
  // complete. So the stub must lie in the 256 bytes that those lead to.
  kPun,
  // If `mov $number, %eax` comes just before, that becomes the jump.
  kLeadIn,
};
inline constexpr std::array kMethods{Method::kTakeover, Method::kPun, Method::kLeadIn};

// A syscall that the net has caught, and the bytes around it.
struct HotSite {
  static constexpr int kBytesBefore = 12;
  static constexpr int kBytesFrom = 8;

  // Counted from the syscall.
  [[nodiscard]] const uint8_t& operator[](int index) const { return code[kBytesBefore + index]; }

  uintptr_t address;
  int32_t number;  // Of the call that it made.
  std::array<uint8_t, kBytesBefore + kBytesFrom> code;
};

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
  // The instruction of the site's at which a thread that is this far in may go on instead.
  [[nodiscard]] uintptr_t place_at_site(size_t offset, bool carry_flag) const;

  std::array<uint8_t, 44> code;
  Method method;
  uint8_t call_start;
  uint8_t after_own_call;
  uint8_t call_end;
  uintptr_t site;
  uintptr_t entry;
};

struct Detour {
  Stub stub;
  // The store that leads the site to the stub.
  uintptr_t word_address;
  uint64_t word;
};

// Nothing if the method does not suit the site.
std::optional<StubRange> range_for_stub(const HotSite& site, Method method);
// `stub` is in that range.
Detour make_detour(const HotSite& site, Method method, uintptr_t stub, const Diversion& diversion);

}  // namespace arckfs_internal::preload
