// This runs with the program's %fs and vector registers. It is compiled to touch neither, and must
// call nothing that is not inlined.
#include "frontends/intercept/loader/filter.h"

#include "frontends/intercept/loader/context.h"
#include "frontends/intercept/process/process.h"

#include <linux/futex.h>

namespace arckfs_internal::preload {
namespace {

constinit std::array<bool, kCallNumbers> is_served{};

}  // namespace

void set_filter(const CallSet& served) {
  for (size_t number = 0; number < is_served.size(); ++number) is_served[number] = served[number];
}

extern "C" [[gnu::flatten]] bool arckfs_loader_must_serve(const Context* context) {
  const Frame& frame = context->program.frame;
  const auto number = static_cast<unsigned>(frame.number);
  if (number >= is_served.size() || !is_served[number]) return false;
  // A vfork child has descriptors of its own, and a buffer may need to be shown.
  if (context->own_fs != context->thread_state || !libfs::covered_regions.empty()) return true;
  switch (number) {
    case SYS_futex:
      return (frame.arguments[1] & FUTEX_PRIVATE_FLAG) == 0;
    case SYS_close:
      if (main_process.descriptors.claims(static_cast<int>(frame.arguments[0]))) return true;
      main_process.descriptors.note_closed(static_cast<int>(frame.arguments[0]));
      return false;
    case SYS_lseek:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
      return main_process.descriptors.claims(static_cast<int>(frame.arguments[0]));
    default:
      return true;
  }
}

}  // namespace arckfs_internal::preload
