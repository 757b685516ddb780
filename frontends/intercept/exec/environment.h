// The environment for a new program: the caller's, plus whatever keeps the preload in place.
#pragma once

#include <string_view>
#include <vector>

namespace arckfs_internal::preload {

// Made and destroyed inside a Section.
class Environment {
 public:
  // `given` may be null. `inheritance` is from bequeath().
  Environment(const char* const* given, std::string_view inheritance);

  [[nodiscard]] const char* const* entries() const { return entries_.data(); }
  // False if the caller has named another pool, or none.
  [[nodiscard]] bool keeps_pool() const;

 private:
  [[nodiscard]] const char* find(std::string_view name) const;
  // An empty value removes the variable.
  void set(std::string_view name, std::string_view value);
  void keep_preload();

  std::vector<const char*> entries_;
  std::vector<std::vector<char>> added_;
};

}  // namespace arckfs_internal::preload
