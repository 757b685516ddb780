// Sleeps that a handler ends and a stop does not. The front end stops the process from a handler,
// so it must make them again.
#pragma once

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// Makes a poll(), a select(), a sleep or a wait for a signal. Not in a Section.
long sleep_through_stops(Call call);
// The same; or returns kPass, if no stop can be deferred before the call ends.
long pass_through_stops(Call& call);

}  // namespace arckfs_internal::preload
