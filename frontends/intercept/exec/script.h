// A script in the pool. The kernel cannot read one, so its first line is read here, and its
// interpreter is run in its place.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace arckfs_internal::preload {

// Made and destroyed inside a Section.
class Script {
 public:
  // As much of a file as Linux looks at.
  static constexpr size_t kHeadBytes = 256;
  // How many may run each other, as on Linux.
  static constexpr int kMostNested = 5;

  // `head` is the start of the file, and `path` what the interpreter is to open it by. `given` is
  // the exec's arguments, or null. Null unless the head names an interpreter.
  static std::unique_ptr<Script> parse(std::string_view head, std::string path,
                                       const char* const* given);

  [[nodiscard]] const char* interpreter() const { return interpreter_.c_str(); }
  [[nodiscard]] const char* const* arguments() const { return arguments_.data(); }

  // What the first exec named, from which the process gets its name.
  [[nodiscard]] const std::string& first_path() const {
    return caller != nullptr ? caller->first_path() : path_;
  }
  [[nodiscard]] int depth() const { return caller != nullptr ? caller->depth() + 1 : 1; }

  const Script* caller = nullptr;  // The script whose interpreter this one is.
  // In a vfork child, the same. The parent frees them all.
  std::unique_ptr<Script> outer;

 private:
  std::string interpreter_;
  std::string option_;
  std::string path_;
  std::vector<const char*> arguments_;
};

}  // namespace arckfs_internal::preload
