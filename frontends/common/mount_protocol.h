// What the mount's server and the other programs of ArckFS say to each other, through the kernel.
#pragma once

#include <arckfs/process.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/ioctl.h>

#include <string>
#include <string_view>

#include "frontends/common/fields.h"

namespace arckfs_internal::frontends {

// Extended attributes of the mount's root. The kernel lets anyone read those in "system.".
inline constexpr const char* kMountPoolXattr = "system.arckfs.pool";  // its canonical path
inline constexpr const char* kMountPidXattr = "system.arckfs.pid";    // of the server

// ---- Moving a client's open file to the mount ----
//
// 1. The client reads describe_name(ticket), an attribute of the root, for the file's flags, mode
//    and inode number, as fields, and then its path if it has one.
// 2. It opens the file through the mount, by that path or else by an offer.
// 3. It gives the new descriptor the ticket, by kBeginMove. The open file's locks are then that
//    descriptor's too. The descriptor's next F_OFD_GETLK shows the server who the kernel says owns
//    them.
// 4. It puts the descriptor where the file's other holders can get it.
// 5. Any holder finishes the move, which is the only step that changes anything for the others.

inline constexpr std::string_view kDescribePrefix = "system.arckfs.open.";

inline std::string describe_name(const arckfs_ticket& ticket) {
  std::string name(kDescribePrefix);
  write_fields(name, ticket.opaque[0], ticket.opaque[1]);
  return name;
}

// An offer is for a regular file that no path leads to, or whose mode denies the client the access
// that it has. The client looks up two names in the root, both too long to be a file's. The first
// holds the file's ticket and a random nonce, and is never found. The second holds only the nonce,
// and is found once, by the same user. So the name that /proc then shows is of no use to anyone.
//
// That name is a directory, from which the file can be had once. Looking up kOfferedPath finds it.
// Creating kOfferedFile opens it, and the kernel checks no mode for a file that it has created.
inline constexpr std::string_view kOfferPrefix = ".arckfs-open-file-";
inline constexpr std::string_view kOfferedPath = "path";
inline constexpr std::string_view kOfferedFile = "file";

inline std::string offer_name(uint64_t nonce, const arckfs_ticket& ticket = {}) {
  std::string name(kOfferPrefix);
  write_fields(name, nonce, ticket.opaque[0], ticket.opaque[1]);
  name.resize(NAME_MAX + 1, '.');
  return name;
}

inline bool is_offer_name(std::string_view name) {
  return name.size() > NAME_MAX && name.starts_with(kOfferPrefix);
}

inline constexpr unsigned kBeginMove = _IOW(0xA7, 2, arckfs_ticket);

// A move is finished by lseek(SEEK_DATA) to the negative offset that encodes this. The server's
// answer becomes the kernel's offset. The kernel locks that offset until the answer comes, and
// waits for it even if the caller is killed, so no holder ever sees it unset.
//
// EALREADY means that the move is over, and EAGAIN that the flags are no longer the open file's.
struct MoveEnd {
  static constexpr int kCompared = O_APPEND | O_NONBLOCK | O_DIRECT;

  static MoveEnd decode(int64_t offset) {
    return {static_cast<uint32_t>(offset >> 32 & INT32_MAX), static_cast<int>(offset & kCompared)};
  }
  [[nodiscard]] int64_t encode() const { return INT64_MIN | int64_t{share} << 32 | flags; }

  uint32_t share;  // the first word of the ticket
  int flags;       // the descriptor's, of kCompared
};

// The kernel seeks in a directory by itself. So the client sets such a descriptor's offset to
// kMovedCookie, which stands for the open file's, and the move is finished by this ioctl.
inline constexpr unsigned kEndDirectoryMove = _IOW(0xA7, 3, int64_t);
inline constexpr int64_t kMovedCookie = INT64_MAX - 1;

}  // namespace arckfs_internal::frontends
