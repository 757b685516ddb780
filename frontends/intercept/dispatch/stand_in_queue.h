// Leaves a descriptor in a stand-in, for all who hold that. The stand-in is a socket: it is
// connected once, to a peer that sends the descriptor and closes. Peeking then gives each holder a
// copy, and the queue's own goes when the last holder closes the stand-in. Inside a Section.
#pragma once

#include <cerrno>

namespace arckfs_internal::preload {

inline constexpr int kNothingQueued = -ENOTCONN;

// False for the real descriptor in the place of one.
bool is_stand_in(int descriptor);
// Returns a close-on-exec stand-in that belongs to no file, or a negative errno.
long new_stand_in();

// Returns 0 or a negative errno, which is -EISCONN if another holder came first.
long queue_in_stand_in(int stand_in, int descriptor);
// Returns a close-on-exec copy of the queued descriptor, kNothingQueued, or another negative errno.
long peek_at_queued(int stand_in);
// Whether a holder has queued a descriptor in it, or has begun to.
bool is_connected(int stand_in);

}  // namespace arckfs_internal::preload
