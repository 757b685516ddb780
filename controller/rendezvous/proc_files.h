// Reads /proc from inside any call of the library: with no cancellation point and no malloc().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace arckfs_internal::controller {

// A descriptor, or -1.
long open_to_read(const char* path);
// Closes the file. Empty, with errno set, if it could not be opened or read to its end.
std::string read_and_close(long file);

// The entries of a directory whose names are numbers. Empty if it cannot be listed.
std::vector<uint32_t> numbered_entries(const char* directory);

// What follows "NAME:" on its line of a status file; empty if there is no such line.
std::string_view status_field(std::string_view status, std::string_view name);

// The inode of the namespace that a link in /proc leads to. Zero if /proc does not say.
uint32_t namespace_inode(const char* path);

// This process's number for the one that is `pid` in the pid namespace whose inode is `space`. Zero
// if it has none here, or this user may not inspect it. Searches all of /proc.
uint32_t find_pid(uint32_t space, uint32_t pid);

}  // namespace arckfs_internal::controller
