// Shorthand for stores.
#pragma once

#include <algorithm>
#include <arckfs/kvfs.hpp>

#include "tests/library/fixture.h"

namespace arckfs_test {

inline arck::Kv store_at(const Client& client, const std::string& directory) {
  return arck::Kv::open(client.open(directory, O_PATH)).value();
}

inline Names keys_of(const arck::Kv& kv) {
  Names keys = kv.list().value();
  std::ranges::sort(keys);
  return keys;
}

// The value, or the error's name.
inline std::string value_of(const arck::Kv& kv, const std::string& key) {
  const auto value = kv.get(key);
  return value ? value.value() : error_name(value.error());
}

// The contents, or the error's name.
inline std::string file_at(const arck::File& directory, const std::string& path) {
  const auto file = directory.open(path, O_RDONLY);
  return file ? contents(file.value()) : error_name(file.error());
}

}  // namespace arckfs_test
