// The private heap behind this library's operator new.
#pragma once

#include <cstddef>

namespace arckfs_internal::preload {

// Fresh zeroed pages, backed only once touched. Null if there is no room.
void* map_pages(size_t bytes);

// Bracket a fork, so that the child's heap is whole. These locks are taken after all others.
void lock_heap();
void unlock_heap(bool in_child);

}  // namespace arckfs_internal::preload
