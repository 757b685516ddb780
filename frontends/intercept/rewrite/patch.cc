// Carries out a plan. Whatever can fail does so before the first byte of libc changes, and from
// then until the last has, no code of libc's runs but memcpy and memset, which hold no site.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <vector>

#include "frontends/common/fields.h"
#include "frontends/intercept/base/vectors.h"
#include "frontends/intercept/rewrite/plan.h"

// In entry.S.
extern "C" {
extern bool arckfs_preload_wide_vectors;
extern uint8_t arckfs_preload_slots[];
void arckfs_preload_entry();
}

namespace arckfs_internal::preload {
namespace {

constexpr std::string_view kJump = "\xe9";
constexpr std::string_view kLoadR11 = "\x4c\x8d\x1d";
constexpr std::string_view kPaddedSyscall = "\x66\x66\x90\x0f\x05";
constexpr uint8_t kTrap = 0xcc;

static_assert(kMostDisplaced + kLoadR11.size() + 4 + kJumpBytes <= SLOT_PASS);
static_assert(SLOT_PASS + kPaddedSyscall.size() == SLOT_SERVED);
static_assert(SLOT_SERVED + kMostDisplaced + kJumpBytes <= SLOT_CALLER);

// These return the address after what they wrote.
uint8_t* emit(uint8_t* at, const void* bytes, size_t count) {
  std::memcpy(at, bytes, count);
  return at + count;
}

// The instruction will run `shift` bytes from where it is written.
uint8_t* emit_relative(uint8_t* at, std::string_view opcode, const void* target, long shift = 0) {
  at = emit(at, opcode.data(), opcode.size());
  const auto distance = static_cast<int32_t>(to_word(target) - to_word(at + 4) - shift);
  return emit(at, &distance, sizeof(distance));
}

void fill_slot(uint8_t* slot, const uint8_t* syscall, const Site& site) {
  uint8_t* at = emit(slot, syscall - site.before, site.before);
  at = emit_relative(at, kLoadR11, slot);
  emit_relative(at, kJump, reinterpret_cast<const void*>(&arckfs_preload_entry));

  const uint8_t* next = syscall + kSyscall.size();
  emit(slot + SLOT_CALLER, &next, sizeof(next));
  if (site.after == 0) {
    at = emit_relative(slot + SLOT_PASS, kJump, syscall);
    emit_relative(at, kJump, next);
  } else {
    at = emit(slot + SLOT_PASS, kPaddedSyscall.data(), kPaddedSyscall.size());
    at = emit(at, next, site.after - kSyscall.size());
    emit_relative(at, kJump, syscall + site.after);
  }
}

std::span<uint8_t> whole_pages(std::span<uint8_t> code) {
  return {from_word<uint8_t*>(to_word(code.data()) & -kPageBytes),
          from_word<uint8_t*>((to_word(code.data() + code.size()) + kPageBytes - 1) & -kPageBytes)};
}

bool protect(std::span<uint8_t> code, int protection) {
  const std::span pages = whole_pages(code);
  return kernel(SYS_mprotect, pages.data(), pages.size(), protection) == 0;
}

// `text` is libc's code, or a copy that will take its place.
void write_jumps(uint8_t* text, const Image& libc, const Plan& plan) {
  const long shift = to_word(libc.text.data()) - to_word(text);
  for (const uint8_t* slot = arckfs_preload_slots; const Site& site : plan.sites()) {
    uint8_t* rest = emit_relative(&text[site.start()], kJump, slot, shift);
    std::memset(rest, kTrap, site.before + site.after - kJumpBytes);
    slot += SLOT_BYTES;
  }
}

// Maps a sealed file that holds `code` over `pages`, so that no mapping is ever both written and
// run.
bool map_sealed(std::span<uint8_t> pages, const uint8_t* code) {
  const long file = kernel(SYS_memfd_create, "arckfs-code", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) return false;
  const bool mapped =
      kernel(SYS_write, file, code, pages.size()) == std::ssize(pages) &&
      kernel(SYS_fcntl, file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0 &&
      kernel(SYS_mmap, pages.data(), pages.size(), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
             file, 0) >= 0;
  kernel(SYS_close, file);
  return mapped;
}

// For a process that may not make writable memory executable, but may still map code from a file.
bool patch_a_copy(const Image& libc, const Plan& plan, std::span<uint8_t> slots) {
  const std::span text = whole_pages(libc.text);
  std::vector copy(text.begin(), text.end());
  write_jumps(&copy[libc.text.data() - text.data()], libc, plan);
  // A write past RLIMIT_FSIZE would raise SIGXFSZ.
  rlimit limit{};
  kernel(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  return (limit.rlim_cur >= copy.size() && map_sealed(whole_pages(slots), slots.data()) &&
          map_sealed(text, copy.data())) ||
         decline(
             "this process may neither change its code (systemd's MemoryDenyWriteExecute=, "
             "PR_SET_MDWE or a security module forbids it) nor map a copy from memfd_create()");
}

}  // namespace

bool copy_pages_of_sites(const Image& libc, const Plan& plan) {
  if (!protect(libc.text, PROT_READ | PROT_WRITE | PROT_EXEC)) return false;
  for (const Site& site : plan.sites())
    asm volatile("orb $0, %0" : "+m"(libc.text[site.start()]) : : "cc");
  return true;
}

void protect_code(const Image& libc) {
  if (!protect(libc.text, PROT_READ | PROT_EXEC))
    cannot_rewrite("cannot protect libc's code again");
}

uint64_t code_at_sites(const Image& libc, const Plan& plan) {
  const char* text = reinterpret_cast<const char*>(libc.text.data());
  uint64_t code = frontends::fingerprint({});
  for (const Site& site : plan.sites()) {
    code = frontends::fingerprint({text + site.start(), text + site.end()}, code);
  }
  return code;
}

bool patch(const Image& libc, const Plan& plan) {
  // Neither a trap nor a jump would work in a slot, and its owner may yet put the old bytes back.
  if (code_at_sites(libc, plan) != plan.code) {
    return decline("a breakpoint, a probe or another library has already changed one in libc");
  }
  const std::span slots(arckfs_preload_slots, size_t{plan.count} * SLOT_BYTES);
  const long distance = to_word(slots.data()) - to_word(libc.text.data());
  if (std::abs(distance) + libc.text.size() + slots.size() > INT32_MAX) {
    return decline("libc is loaded over 2 GiB away");
  }
  find_vector_registers();
  arckfs_preload_wide_vectors = plan.wide_vectors;
  kernel(SYS_madvise, slots.data(), slots.size(), MADV_POPULATE_WRITE);  // It need not succeed.
  for (uint8_t* slot = slots.data(); const Site& site : plan.sites()) {
    fill_slot(slot, &libc.text[site.syscall], site);
    slot += SLOT_BYTES;
  }
  if (!protect(slots, PROT_READ | PROT_EXEC) ||
      !protect(libc.text, PROT_READ | PROT_WRITE | PROT_EXEC)) {
    return patch_a_copy(libc, plan, slots);
  }
  write_jumps(libc.text.data(), libc, plan);
  protect_code(libc);
  return true;
}

}  // namespace arckfs_internal::preload
