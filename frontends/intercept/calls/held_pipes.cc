#include "frontends/intercept/calls/held_pipes.h"

#include "frontends/intercept/calls/fifo_twins.h"

#include <charconv>

namespace arckfs_internal::preload {
namespace {

// True as well if the descriptors cannot be listed.
bool search_finds_pipe() {
  const Section section;
  bool found = false;
  const bool listed = for_each_host_name(kOwnDescriptors.data(), [&](std::string_view name) {
    int descriptor = -1;
    std::from_chars(name.begin(), name.end(), descriptor);
    struct stat status {};
    found |= kernel(SYS_fstat, descriptor, &status) == 0 && may_be_pipe_of_twin(status.st_mode);
  });
  return found || !listed;
}

}  // namespace

// A vfork child's descriptors are not those of its parent, whose memory this is.
void count_look_for_pipe() {
  int left = looks_until_search;
  if (left == 0 || this_process().shares_memory) return;
  if (left == 1 && search_finds_pipe()) uses_twins = true;
  // This fails if a descriptor has come meanwhile.
  looks_until_search.compare_exchange_strong(left, left - 1);
}

}  // namespace arckfs_internal::preload
