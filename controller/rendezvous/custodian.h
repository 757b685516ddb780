// How a process reaches a pool whose file, control file or keepers' file has been removed while in
// use, as systemd removes all of a user's from /dev/shm at logout.
//
// The verifier then starts a custodian: a process that has them all open, and the life files too,
// and opens them again for whoever asks at its socket. It outlives a verifier that is killed.
//
// A crowded pool has one as well. The kernel walks all the locks of the pool's file at each close
// of it, so they must stay few. The custodian therefore gives all later clients one and the same
// open file, whose locks stand for them all.
#pragma once

#include <sys/socket.h>

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::hosted {

// Clients with lower numbers lock the pool's file themselves.
inline constexpr uint32_t kCrowd = 256;

enum class Kept : uint64_t { kPool, kControl, kKeepers, kLifeToLock, kLifeToTest, kCommonLocks };

constexpr int access_to(Kept file) {
  return file == Kept::kKeepers || file == Kept::kLifeToTest ? O_RDONLY : O_RDWR;
}

// Only those who have been able to read the pool know its UUID.
struct CustodianRequest {
  decltype(PoolIdentity::uuid) uuid;
  Kept file;
  uint64_t inode;  // of a life file
};

inline std::string custodian_path(const PoolIdentity& pool) {
  return pool.control_path() + ".socket";
}

// The answer: one byte, and with it a descriptor.
class DescriptorMessage {
 public:
  explicit DescriptorMessage(int fd = -1) {
    cmsghdr& part = *CMSG_FIRSTHDR(&header_);
    part.cmsg_len = CMSG_LEN(sizeof fd);
    part.cmsg_level = SOL_SOCKET;
    part.cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(&part), &fd, sizeof fd);
  }
  DescriptorMessage(const DescriptorMessage&) = delete;

  msghdr* get() { return &header_; }
  // Negative if none has come.
  int descriptor() const {
    int fd = -1;
    if (const cmsghdr* part = CMSG_FIRSTHDR(&header_)) std::memcpy(&fd, CMSG_DATA(part), sizeof fd);
    return fd;
  }

 private:
  char byte_ = 0;
  iovec data_{&byte_, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> rights_{};
  msghdr header_{nullptr, 0, &data_, 1, rights_.data(), rights_.size(), 0};
};

// ENOENT if there is no custodian whose socket is only_for_users_of() the pool's file.
Result<Descriptor> ask_custodian(const PoolIdentity& pool, Kept file, const struct stat& pool_file,
                                 uint64_t inode = 0);

}  // namespace arckfs_internal::hosted
