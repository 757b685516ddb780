// A runtime replaces much of libc. The preload runs beneath libc, inside those very replacements,
// so it must not call them: they would report its atomics as races, and run the program's signal
// handlers in the middle of an operation.
#include "frontends/intercept/preload/sanitizers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "frontends/intercept/base/linkage.h"
#include "frontends/intercept/dispatch/call.h"

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __lsan_init();
[[gnu::weak]] void __msan_init();
[[gnu::weak]] void __tsan_init();
// Every runtime has these two. It passes all that it prints to the second, whose body is empty.
[[gnu::weak]] void __sanitizer_set_report_path(const char* path);
[[gnu::weak]] void __sanitizer_on_print(const char* text);
}
#pragma GCC visibility pop

namespace arckfs_internal::preload {
namespace {

// The runtime's own write is inline, and fails on a stand-in.
void print_to_pool(const char* text) {
  if (descriptors().claims(STDERR_FILENO) && !this_thread.is_inside()) {
    perform(SYS_write, STDERR_FILENO, text, std::strlen(text));
  }
}

// Whether the function only returns, and is padded with no-ops up to the next one.
bool is_empty_function(std::string_view code) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kEndBranch = "\xf3\x0f\x1e\xfa";
  constexpr std::string_view kPadding = "\x00\x0f\x1f\x2e\x40\x44\x66\x80\x84\x90\xcc"sv;
  if (code.starts_with(kEndBranch)) code.remove_prefix(kEndBranch.size());
  return code.front() == '\xc3' && code.find_first_not_of(kPadding, 1) == code.npos;
}

}  // namespace

bool has_sanitizer() { return __sanitizer_set_report_path != nullptr; }

// A runtime may exec the program again as it starts, so it goes before anything is inherited.
void start_sanitizer() {
  if (!has_sanitizer()) return;
  // A shared AddressSanitizer refuses to start unless the first library has its name, lest that
  // library replace malloc(). This one replaces nothing of libc's.
  link_map& own = own_link_map();
  char* const name = std::exchange(own.l_name, const_cast<char*>("libasan.so"));
  for (void (*const start)() : {__asan_init, __lsan_init, __msan_init, __tsan_init}) {
    if (start != nullptr) start();
  }
  own.l_name = name;
  bind_to_libc();
}

// A static runtime's hook cannot be replaced by name, so a jump is written over it.
void forward_sanitizer_reports() {
  constexpr long kAlignment = 16;
  const long hook = to_word(&__sanitizer_on_print);
  if (hook == 0 || hook % kAlignment != 0 ||
      !is_empty_function({from_word<const char*>(hook), kAlignment}) ||
      kernel(SYS_mprotect, hook & -kPageBytes, kPageBytes, PROT_READ | PROT_WRITE | PROT_EXEC) <
          0) {
    return;
  }
  struct [[gnu::packed]] {
    uint16_t load_rax = 0xb848;
    void (*target)(const char*) = print_to_pool;
    uint16_t jump_to_rax = 0xe0ff;
  } const jump;
  std::memcpy(from_word<void*>(hook), &jump, sizeof(jump));
  kernel(SYS_mprotect, hook & -kPageBytes, kPageBytes, PROT_READ | PROT_EXEC);
}

}  // namespace arckfs_internal::preload
