// The steps of rewriting: find libc, plan every site, and only then patch.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "frontends/intercept/rewrite/rewrite.h"

namespace arckfs_internal::preload {

constexpr std::string_view kSyscall = "\x0f\x05";
constexpr unsigned kJumpBytes = 5;
// The most that a slot holds from either side of a syscall.
constexpr unsigned kMostDisplaced = 16;

constexpr std::string_view kCannotRewrite = "cannot reach this program's system calls";

// Says why, and returns false.
inline bool decline(std::string_view why) {
  complain(kCannotRewrite, why);
  return false;
}

// For the planner, which has a process to itself.
[[noreturn]] inline void cannot_rewrite(std::string_view why) { give_up(kCannotRewrite, why); }

// libc as it is loaded. Offsets are from the start of `text`.
struct Image {
  std::span<uint8_t> text;
  std::span<const uint8_t> constants;     // The segment that holds the jump tables.
  const uint8_t* unwind_index = nullptr;  // .eh_frame_hdr
  std::string_view build_id;              // Empty if there is none.
};

// The build ID of the preload itself. Empty if there is none.
std::string_view own_build_id();

// Has no text if libc has an unknown layout.
Image find_libc();

// Whole instructions, which run as well elsewhere, and which no branch enters but at the first.
// They end just before the syscall if that can be, since glibc 2.41 cancels a blocked thread only
// at the instruction's own address; otherwise they include it.
struct Site {
  uint32_t syscall;
  uint8_t before;  // Bytes displaced from before the syscall.
  uint8_t after;   // Bytes displaced from the syscall on: none, or at least its own two.

  [[nodiscard]] uint32_t start() const { return syscall - before; }
  [[nodiscard]] uint32_t end() const { return syscall + (after != 0 ? after : kSyscall.size()); }
};

struct Plan {
  // Whether libc was compiled to use AVX. If not, it keeps nothing beyond %xmm0-15 across a
  // syscall; nor do its callers, to whom every vector register is volatile.
  bool wide_vectors;
  uint64_t code;  // What code_at_sites() gave the planner.
  uint32_t count;
  std::array<Site, SLOT_COUNT> room;

  [[nodiscard]] std::span<const Site> sites() const { return {room.data(), count}; }
};

// Finds each site that may make one of `calls`, in order of address, or gives up. Loads Zydis.
void make_plan(const Image& libc, const CallSet& calls, Plan& plan);

// Gives the process its own copy of each page that has a site. That is cheapest before the page is
// first read. If it returns true, libc's code is writable until protect_code() or a patch().
bool copy_pages_of_sites(const Image& libc, const Plan& plan);
void protect_code(const Image& libc);

// A fingerprint of the bytes that are at the sites now.
uint64_t code_at_sites(const Image& libc, const Plan& plan);

// A plan as text. Reading fails unless the result is for this libc, and its sites fit in that.
std::string write_note(const Image& libc, const CallSet& calls, const Plan& plan);
bool read_note(std::string_view note, const Image& libc, const CallSet& calls, Plan& plan);

// A note in a directory of the user's. Loading gives the empty string if there is none to be
// trusted.
std::string load_note(const std::string& directory, const Image& libc);
void store_note(const std::string& directory, const Image& libc, std::string_view note);

// Declines, with libc as it was, if the sites no longer hold the code that was planned for.
bool patch(const Image& libc, const Plan& plan);

}  // namespace arckfs_internal::preload
