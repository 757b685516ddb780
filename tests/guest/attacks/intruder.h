// A client that goes round its library, and the pool that it shares with a victim.
#pragma once

#include <functional>
#include <span>

#include "controller/abi/ioctl.h"
#include "libfs/attachment/attachment.h"
#include "tests/support/child.h"
#include "tests/support/client.h"
#include "tests/support/faults.h"

namespace arckfs_test {

using arckfs_internal::Descriptor;
using arckfs_internal::kPageBytes;

inline const User kVictim{1000, 1000, {}};
inline const User kAttacker{2000, 2000, {}};
inline constexpr std::string_view kSecret = "[the  secret ok]";

// The secret, over and over.
std::string secrets(size_t bytes = kPageBytes);
// The errno of a call that returns -1 on failure, or zero.
int error_of(long result);
inline uint64_t address(const void* at) { return reinterpret_cast<uintptr_t>(at); }

class Intruder : public Client {
 public:
  explicit Intruder(const TempPool& pool, const char* trust_group = nullptr)
      : Client(pool, ARCKFS_NO_PROTECT, trust_group) {}

  arckfs_internal::libfs::Client& inside() const { return *pool().get()->client(); }
  arckfs_control& control() const { return inside().control; }
  char* page(uint32_t number) const {
    return &inside().pool().at<char>(arckfs_internal::PageNumber{number});
  }
  std::span<char> whole_pool() const {
    return {page(0), arckfs_internal::pool_bytes(inside().channel->facts().superblock)};
  }
  // The control area, the shares and the pool.
  std::span<char> whole_view() const;

  // Of a file that it has a lease on.
  uint32_t page_of(const arck::File& file, uint64_t index = 0) const;
  arckfs_reply ask(const arckfs_request& request) const;
  std::vector<uint32_t> take_pages(uint32_t most) const;

  // Reads the whole pool.
  bool finds(std::string_view text) const;
  // Stores to every page of the pool that takes a store.
  void scribble() const;
};

class SharedPool : public testing::Test {
 protected:
  explicit SharedPool(const char* term = "600", uint64_t bytes = 16 * kMiB)
      : pool_({.bytes = bytes, .mode = 0666}, {"--lease-term", term}) {}

  // The body of a process with a client of that user's, whose umask is zero.
  std::function<void()> as(const User& user,
                           const std::function<void(const Intruder&)>& body) const;
  void run_as(const User& user, const std::function<void(const Intruder&)>& body) const {
    in_child(as(user, body));
  }
  arckfs_status status() const { return arck::Pool::attach(pool_.path())->status().value(); }

  TempPool pool_;
};

}  // namespace arckfs_test
