#include "frontends/intercept/exec/executable.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>

#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// With O_NONBLOCK, in case it has just become a FIFO.
long open_to_read(int directory, const char* path) {
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  if (*path != '\0') return perform(SYS_openat, directory, path, kFlags);
  std::array<char, 32> link{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", directory);
  return perform(SYS_openat, AT_FDCWD, link.data(), kFlags);
}

}  // namespace

Executable::Executable(int directory, const char* path, int flags) {
  descriptor_ = perform(SYS_newfstatat, directory, path, &status_, flags);
  if (descriptor_ < 0) return;
  if (S_ISREG(status_.st_mode)) {
    descriptor_ = open_to_read(directory, path);
  } else {
    descriptor_ = S_ISLNK(status_.st_mode) ? -ELOOP : -EACCES;
  }
  if (descriptor_ >= 0) read();
}

Executable::Executable(int descriptor) : descriptor_(descriptor) { read(); }

Executable::~Executable() {
  forget_program();
  if (descriptor_ >= 0) perform(SYS_close, descriptor_);
}

void Executable::read() {
  perform(SYS_fstat, descriptor_, &status_);
  const Section section;
  const FileRef file = descriptors().get(descriptor());
  const frontends::ReadAt read_at = [&](std::span<char> to, uint64_t offset) -> long {
    return file ? arckfs_pread(file.get(), to.data(), to.size(), static_cast<off_t>(offset))
                : kernel(SYS_pread64, descriptor_, to.data(), to.size(), offset);
  };
  head_bytes_ = std::max(read_at(head_, 0), 0L);
  if (head().starts_with(ELFMAG)) format_ = read_program(read_at, status_.st_size, program_);
}

void Executable::forget_program() {
  const Section section;
  std::exchange(program_, {});
}

long Executable::check_access() const {
  const long error = perform(SYS_faccessat2, descriptor_, "", X_OK, AT_EMPTY_PATH | AT_EACCESS);
  if (error < 0) return error;
  const long result = on_descriptor(descriptor(), [&](FileRef& file) {
    return head().starts_with(ELFMAG) ? libfs::deny_writes(file.get())
                                      : libfs::check_no_writers(file.get());
  });
  return result == kPass ? 0 : result;
}

bool Executable::honours_set_id() const {
  if (is_in_pool() && !is_mounted()) return false;
  struct statfs mount {};
  const long error = is_in_pool() ? kernel(SYS_statfs, settings->at.c_str(), &mount)
                                  : kernel(SYS_fstatfs, descriptor_, &mount);
  return error < 0 || (mount.f_flags & ST_NOSUID) == 0;
}

bool Executable::gains_privilege() const {
  const auto asks = [&](mode_t bits) { return (status_.st_mode & bits) == bits; };
  const long user = kernel(SYS_getuid);
  const bool has_capabilities = user != 0 && descriptor_ >= 0 && !is_in_pool() &&
                                kernel(SYS_fgetxattr, descriptor_, "security.capability", 0, 0) > 0;
  const bool honoured = (has_capabilities || asks(S_ISUID) || asks(S_ISGID)) && honours_set_id();
  return (honoured && has_capabilities) ||
         (honoured && asks(S_ISUID) ? status_.st_uid : kernel(SYS_geteuid)) != user ||
         (honoured && asks(S_ISGID | S_IXGRP) ? status_.st_gid : kernel(SYS_getegid)) !=
             kernel(SYS_getgid);
}

}  // namespace arckfs_internal::preload
