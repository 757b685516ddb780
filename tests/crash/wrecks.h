// Pools with the kinds of damage whose repair takes steps that must not pass each other.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace arckfs_test {

void for_each_wreck(const std::function<void(const char* name, std::span<const std::byte>)>& visit);

}  // namespace arckfs_test
