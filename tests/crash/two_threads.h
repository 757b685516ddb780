// Operations during which a second thread of the same process makes calls of its own.
#pragma once

#include "tests/crash/world.h"

namespace arckfs_test::op {

enum class Look { kStat, kList, kRead };

// The second thread looks at `path` after each step of a short operation. It must see what was
// there before or what is there afterwards, and once it has seen the latter no cut may undo that.
Operation watched(const Operation& operation, Look look, const std::string& path);

// The first thread is idle meanwhile, so what it has not fenced stays unfenced.
Operation on_second_thread(const Operation& operation);

// A copy thread does all the copying that it may, before the caller can do any.
Operation delegated(const Operation& operation);

// The second thread starts at the first one's first step, and overtakes it as soon as it can.
Operation create_two_at_once(const std::string& first, const std::string& second);

// The write must cover a hole, so that it lets go of its range to wait for the node's lock.
Operation append_overtaking_write(const std::string& file, uint64_t offset, size_t bytes);

}  // namespace arckfs_test::op
