// What the rewriter offers.
#pragma once

#include "frontends/intercept/base/hook.h"

namespace arckfs_internal::preload {

// Sends every one of `calls` that libc makes to the hook; or says why not, changes nothing and
// returns false, as it does if there are threads. Leaves a `note` that spares another process the
// disassembly; one that is damaged, or was made for another libc or other calls, is ignored.
// If `note` is at first the absolute path of a directory, the note is also kept there.
[[nodiscard]] bool rewrite_libc(const CallSet& calls, std::string& note);

}  // namespace arckfs_internal::preload
