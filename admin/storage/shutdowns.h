// Notices an unsafe shutdown: a power cut in which the memory failed to save what had been flushed.
// Each device's label has its memory's count of those, and says whether the pool is in use.
//
// The label of a device whose memory has never given a count is left alone.
#pragma once

#include "corestate/device/storage.h"

namespace arckfs_internal::admin {

// A line for each device that was in use when its count moved. That is recorded, so that it holds
// for a user who cannot read the count too.
std::vector<std::string> find_unsafe_shutdowns(const Storage& storage);

// Marks each label as in use, with the present count, and forgets any unsafe shutdown.
Status mark_in_use(const Storage& storage);
// Flushes each device to its medium, and marks its label as stopped. Nobody else has the pool.
Status mark_stopped(const Storage& storage);

}  // namespace arckfs_internal::admin
