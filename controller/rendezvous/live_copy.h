// The mark of a pool that has been found to be a copy that was made while it was in use. It stays
// until `arckfs fsck --repair`.
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <memory>
#include <string>
#include <tuple>

#include "controller/rendezvous/node.h"
#include "corestate/device/superblock.h"

namespace arckfs_internal::controller {

// Bits of arckfs_service_record::copied.
inline constexpr uint64_t kMarkedAsCopy = 1;
inline constexpr uint64_t kAwaitingCheck = 2;

inline constexpr const char* kLiveCopy = "it is a copy that was made while the pool was in use";
// Names a pool whose user has been warned already, so that a run's every process does not repeat
// it.
inline constexpr const char* kWarnedVariable = "ARCKFS_WARNED";

// `pool` is its file, its DAX device or its node. False if that cannot be read.
inline bool has_live_copy_mark(const std::string& pool) {
  constexpr int kFlags = O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  // The module's clients cannot open the device.
  if (const std::optional<std::string> name = node_of(pool)) {
    const Descriptor node(open(name->c_str(), kFlags));
    const auto description = std::make_unique<arckfs_description>();
    if (ioctl(node.get(), ARCKFS_IOC_DESCRIBE, description.get()) == 0) {
      return description->live_copy != 0;
    }
  }
  const Descriptor fd(open(medium_of(pool).c_str(), kFlags));
  const auto home = std::make_unique<arckfs_home_page>();
  return fd.valid() && read_pages(fd.get(), kLabelPage, home.get(), sizeof *home).ok() &&
         (home->service.copied & kMarkedAsCopy) != 0;
}

inline std::string live_copy_warning() {
  return std::string(kLiveCopy) +
         ", so files that were being written may be torn; 'arckfs fsck --repair' ends this warning";
}

// Writes one line to standard error, if the pool has the mark.
inline void warn_of_live_copy(const std::string& pool) {
  const char* const warned = secure_getenv(kWarnedVariable);
  if ((warned != nullptr && pool == warned) || !has_live_copy_mark(pool)) return;
  std::string shown = pool;
  std::ranges::replace_if(
      shown, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  const std::string line = "arckfs: warning: " + shown + ": " + live_copy_warning() + '\n';
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace arckfs_internal::controller
