#include "frontends/intercept/rewrite/hot_sites.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstring>
#include <span>

#include "frontends/intercept/base/system.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): ld.so's
extern "C" void* __libc_stack_end;

namespace arckfs_internal::preload {
namespace {

// Rewriting a site costs about as much as this many traps.
constexpr int kTrapsBeforeRewriting = 32;
constexpr uintptr_t kPage = kPageBytes;
constexpr int kRunnable = PROT_READ | PROT_EXEC;

// Threads race on these, which only makes a site's turn come sooner or later.
struct TrapCount {
  std::atomic<uintptr_t> site;
  std::atomic<int> count;
};

struct StubPage {
  std::atomic<uintptr_t> address;
  uint64_t taken;  // A bit for each stub.
};
static_assert(kPage / sizeof(Stub) == 64);

constinit std::array<TrapCount, 128> trap_counts{};
constinit std::array<StubPage, 128> stub_pages{};  // In use up to the first with no address.
constinit std::atomic<bool> rewriting{false};      // Held by whoever changes those, or any code.

// Whether a line of /proc/self/maps has all of a site's code, from a file and private.
bool shows_private_code(std::string_view line, uintptr_t site) {
  uintptr_t from = 0;
  uintptr_t to = 0;
  const char* next = std::from_chars(line.begin(), line.end(), from, 16).ptr;
  next = std::from_chars(std::min(next + 1, line.end()), line.end(), to, 16).ptr;
  const std::string_view rest(next, line.end());
  return from + HotSite::kBytesBefore <= site && site + HotSite::kBytesFrom <= to &&
         rest.starts_with(" r-xp") && (rest.find('/') != rest.npos || rest.ends_with("[vdso]"));
}

bool is_private_code(uintptr_t site) {
  const long maps = kernel(SYS_open, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (maps < 0) return false;
  static constinit std::array<char, kPage> block{};
  static constinit std::array<char, 96> line{};  // Its start, up to the first bytes of the name.
  size_t length = 0;
  bool found = false;
  for (long bytes = 0; !found && (bytes = kernel(SYS_read, maps, block.data(), kPage)) > 0;) {
    for (const char byte : std::span(block.data(), bytes)) {
      if (byte == '\n') {
        found = found || shows_private_code({line.data(), length}, site);
        length = 0;
      } else if (length < line.size()) {
        line[length++] = byte;
      }
    }
  }
  kernel(SYS_close, maps);
  return found;
}

// Whether the main thread's stack may yet grow over the page.
bool is_under_stack(uintptr_t page) {
  constexpr rlim_t kGap = 16 << 20;
  rlimit limit{};
  kernel(SYS_getrlimit, RLIMIT_STACK, &limit);
  const rlim_t depth = std::min<rlim_t>(limit.rlim_cur, INT32_MAX) + kGap;
  return to_word(__libc_stack_end) - page < depth;
}

// Zero if the page has no free stub in the range.
uintptr_t take_stub(StubPage& page, const StubRange& range) {
  for (unsigned index = 0; index < kPage / sizeof(Stub); ++index) {
    const uintptr_t stub = page.address + index * sizeof(Stub);
    if ((page.taken >> index & 1) != 0 || stub < range.first || stub > range.last) continue;
    page.taken |= uint64_t{1} << index;
    return stub;
  }
  return 0;
}

bool map_stub_page(uintptr_t page) {
  return !is_under_stack(page) &&
         kernel(SYS_mmap, page, kPage, kRunnable, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                -1, 0) == to_word(page);
}

// Tries a wide range under the site first, where it is least in the heap's way.
uintptr_t map_stub_page_in(uintptr_t site, const StubRange& range) {
  const uintptr_t first = (range.first + sizeof(Stub) - 1) & -sizeof(Stub);
  if (range.last - range.first < kPage) return map_stub_page(first & -kPage) ? first & -kPage : 0;
  for (const intptr_t direction : {-1, 1}) {
    for (intptr_t distance = 1 << 20; distance <= INT32_MAX; distance += distance / 2) {
      const uintptr_t page = (site + direction * distance) & -kPage;
      if (page >= range.first && page <= range.last && map_stub_page(page)) return page;
    }
  }
  return 0;
}

uintptr_t place_stub(uintptr_t site, const StubRange& range) {
  for (StubPage& page : stub_pages) {
    const bool is_new = page.address == 0;
    if (is_new) page.address = map_stub_page_in(site, range);
    if (page.address == 0) break;
    if (const uintptr_t stub = take_stub(page, range); stub != 0 || is_new) return stub;
  }
  return 0;
}

// Other threads may be running the page, so it stays executable.
template <typename Change>
bool change_code(uintptr_t at, Change change) {
  if (kernel(SYS_mprotect, at & -kPage, kPage, kRunnable | PROT_WRITE) < 0) return false;
  change(from_word<void*>(to_word(at)));
  kernel(SYS_mprotect, at & -kPage, kPage, kRunnable);
  return true;
}

bool install(const Detour& detour, uintptr_t stub) {
  return change_code(stub, [&](void* at) { std::memcpy(at, &detour.stub, sizeof(Stub)); }) &&
         change_code(detour.word_address, [&](void* at) {
           asm volatile("mov %1, (%0)" : : "r"(at), "r"(detour.word) : "memory");
         });
}

bool rewrite_site(HotSite site, const Diversion& diversion) {
  if (!is_private_code(site.address)) return false;
  std::memcpy(site.code.data(),
              from_word<const char*>(to_word(site.address)) - HotSite::kBytesBefore,
              site.code.size());
  for (const Method method : kMethods) {
    const std::optional<StubRange> range = range_for_stub(site, method);
    const uintptr_t stub = range ? place_stub(site.address, *range) : 0;
    if (stub != 0) return install(make_detour(site, method, stub, diversion), stub);
  }
  return false;
}

}  // namespace

void note_trap(uintptr_t site, int number, const Diversion& diversion) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  TrapCount& traps = trap_counts[(site * kGoldenRatio >> 32) % trap_counts.size()];
  // A site takes the place of another by wearing its count down.
  if (traps.site != site) {
    if (traps.count > 0 && --traps.count > 0) return;
    traps.site = site;
    traps.count = 0;
  }
  if ((traps.count += 2) < 2 * kTrapsBeforeRewriting || rewriting.exchange(true)) return;
  traps.count = rewrite_site({site, number, {}}, diversion) ? 0 : INT32_MIN;
  rewriting = false;
}

void leave_stub(ucontext_t& state) {
  greg_t* const registers = state.uc_mcontext.gregs;
  const auto next = static_cast<uintptr_t>(registers[REG_RIP]);
  for (const StubPage& page : stub_pages) {
    if (page.address == 0) return;
    if (page.address != (next & -kPage)) continue;
    const auto* const stub = from_word<const Stub*>(to_word(next & -sizeof(Stub)));
    registers[REG_RIP] =
        to_word(stub->place_at_site(next % sizeof(Stub), (registers[REG_EFL] & 1) != 0));
    return;
  }
}

}  // namespace arckfs_internal::preload
