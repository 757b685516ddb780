// Carries an open file of the pool through a Unix socket, as a descriptor of the host.
//
// That descriptor, the envelope, is a listening socket, so a receiver without the preload can
// neither read nor write it. It has three parts:
//
//   Its abstract name says that it is an envelope, for which pool, and for which of the pool's
//   shared files. Anyone can read that.
//   Its pacing rate, an option that a Unix socket only remembers, is the key of the file's ticket.
//   Only its holders can read that.
//   Its one pending connection holds the keeper, so the ticket is good while the envelope lasts.
//
// Opening an envelope takes nothing out of it, so it may be peeked at, or sent on, any number of
// times. A holder that accepts the connection has the keeper itself, which has nothing to read.
//
// Everything here is used inside a Section.
#pragma once

#include "frontends/intercept/calls/temporary.h"

namespace arckfs_internal::preload {

Temporary make_envelope(arckfs_file* file);

// Empty if the descriptor is no envelope for this pool, or its file cannot be opened.
FileRef open_envelope(int descriptor);

}  // namespace arckfs_internal::preload
