#include "frontends/intercept/calls/held_pipes.h"

#include <charconv>

#include "frontends/intercept/calls/fifo_twins.h"
#include "frontends/intercept/calls/twins.h"

namespace arckfs_internal::preload {

void look_for_pipe(int descriptor) {
  if (!may_hold_pipes && looks_like_pipe_of_twin(descriptor)) may_hold_pipes = true;
}

void look_for_inherited_pipes() {
  const bool listed = for_each_host_name(kOwnDescriptors.data(), [](std::string_view name) {
    int descriptor = -1;
    std::from_chars(name.begin(), name.end(), descriptor);
    look_for_pipe(descriptor);
  });
  if (!listed) may_hold_pipes = true;
}

}  // namespace arckfs_internal::preload
