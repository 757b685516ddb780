// The environment for a new program: the caller's, plus whatever keeps it in the pool's world.
#pragma once

#include <string_view>
#include <vector>

namespace arckfs_internal::preload {

// What an exec tells the new process of its program, if the kernel will not know that.
struct ProgramNote {
  // The empty one, if this process was given none.
  static ProgramNote inherited();

  int descriptor = -1;         // For the loader, which maps the program from it.
  const char* path = nullptr;  // As the exec named it; or null.
};

// The loader's own ld.so and libc must not act on the variables that are meant for the program's.
// So it is started with those disguised, and this changes them back, in place.
void reveal_variables(char** entries);

// The first value of a variable, or null.
const char* find_in(const char* const* entries, std::string_view name);

// Made and destroyed inside a Section.
class Environment {
 public:
  // `given` may be null. `inheritance` is from bequeath().
  Environment(const char* const* given, std::string_view inheritance, const ProgramNote& program);

  [[nodiscard]] const char* const* entries() const { return entries_.data(); }
  // False if the caller has named another pool, or none.
  [[nodiscard]] bool keeps_pool() const;

 private:
  [[nodiscard]] const char* find(std::string_view name) const;
  // An empty value removes the variable.
  void set(std::string_view name, std::string_view value);
  void keep_preload();
  void suit_loader();

  std::vector<const char*> entries_;
  std::vector<std::vector<char>> added_;
};

}  // namespace arckfs_internal::preload
