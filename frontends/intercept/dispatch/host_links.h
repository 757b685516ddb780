// Follows the host's symbolic links into the pool. The kernel would follow them to the *hidden
// directory*, which is whatever the host has at the pool's place.
//
// A path is walked link by link only if the kernel's answer could have come from there:
//
//   The hidden directory   Walked before the call            Walked after it
//   is absent              An open that may create           If it found nothing
//   is empty               All but stat, readlink and open   The same, or if it found that
//   directory holds anything         All                               None is the pool's mount
//   Those that change something       None
//
// Even then one system call usually shows that the path has no link. For an open, that call is the
// open itself.
#pragma once

#include <span>

#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {

// If a link takes the host's path into the pool, puts where it leads into the call and returns
// kAgain. Otherwise returns kPass, or a negative errno if that cannot be told. Not in a Section.
long enter_by_link(Call& call, const PathArgument& argument);

// For a call whose paths are all the host's. Returns as enter_by_link() does, or the
// call's result. It makes only those calls whose handlers would just pass them on; never an open.
long follow_host_paths(Call& call, std::span<const PathArgument> arguments);

// The same for an openat() or openat2() that its handler has passed on.
long open_on_host(Call& call);

// The short way is for the commonest calls on the host: an openat(), newfstatat() or statx() of a
// plain path, not by a vfork child. Such a call is made as it is. If its result is not the last
// word, it has changed nothing, and is made again in the usual way. These two use no thread state.
bool suits_short_way(const Frame& frame);
bool is_last_word(const Frame& frame, long result);
// Does all that. It goes on to `usual_way` itself, rather than return for that: each return that
// follows a system call is mispredicted.
long take_short_way(Frame* frame, long (*usual_way)(Frame*));

}  // namespace arckfs_internal::preload
