// A file that is about to be run, in the pool or on the host. It is opened and read as the program
// itself would, so an Executable is made and destroyed outside any Section.
#pragma once

#include "frontends/common/program.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/exec/script.h"

namespace arckfs_internal::preload {

class Executable {
 public:
  // `flags` are those of execveat().
  Executable(int directory, const char* path, int flags);
  // Takes over a descriptor.
  explicit Executable(int descriptor);
  Executable(const Executable&) = delete;
  ~Executable();

  // Negative if the file could not be read. The rest of this class is then of no use.
  [[nodiscard]] long error() const { return std::min(descriptor_, 0L); }
  [[nodiscard]] int descriptor() const { return static_cast<int>(descriptor_); }
  [[nodiscard]] bool is_in_pool() const { return descriptors().claims(descriptor()); }
  [[nodiscard]] const struct stat& status() const { return status_; }
  [[nodiscard]] std::string_view head() const { return {head_.data(), head_bytes_}; }
  [[nodiscard]] frontends::Format format() const { return format_; }
  // If that is its format.
  [[nodiscard]] const frontends::Program& program() const { return program_; }

  // The error, if any, that Linux would give for its mode, its mount or its writers.
  [[nodiscard]] long check_access() const;
  // Whether running it would change the process's user, group or capabilities.
  [[nodiscard]] bool gains_privilege() const;

  // Frees what it has on the heap, which a vfork child must do before its exec.
  void forget_program();

 private:
  void read();
  [[nodiscard]] bool honours_set_id() const;

  long descriptor_ = -EBADF;
  struct stat status_ {};
  std::array<char, Script::kHeadBytes> head_{};
  size_t head_bytes_ = 0;
  frontends::Format format_ = frontends::Format::kUnknown;
  frontends::Program program_;
};

}  // namespace arckfs_internal::preload
