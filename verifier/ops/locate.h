// Finds a path for an inode, to show to a person.
#pragma once

#include <optional>
#include <string>

#include "controller/abi/permission.h"
#include "corestate/views/pool.h"

namespace arckfs_internal::verifier {

// What one search may read, whatever the pool holds.
inline constexpr uint32_t kLocateDirectoryPages = 8192;
inline constexpr uint32_t kLocateDistance = 1 << 19;  // in pages, from a file to its name

// One of the file's paths from the pool's root, as last verified. Its names are bytes, not text.
// Nothing if the file is new, has no name, or is not found within the limits above; or if an
// `asker` could not have found that path by listing directories.
//
// It only reads, and the pool may be changing or damaged. The geometry has been checked.
std::optional<std::string> locate(const Pool& pool, const arckfs_geometry& geometry,
                                  InodeNumber inode, const arckfs_credentials* asker = nullptr);

}  // namespace arckfs_internal::verifier
