// What the preload and the loader both do before the program runs. Between the two steps each
// begins to catch calls in its own way. Both are called inside a Section, with one thread.
#pragma once

#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {

// Is given the path of the preload. Null if no pool is named.
Settings* take_up_settings(std::string preload);
void take_up_inheritance(Settings& found, int count, char** arguments);

}  // namespace arckfs_internal::preload
