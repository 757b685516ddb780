// A client's view of its leases. The controller publishes each in a slot of the control area, and
// recalls it by zeroing that, so checking a lease is one load.
#pragma once

#include "controller/abi/abi.h"
#include "corestate/medium/cpu.h"

namespace arckfs_internal::libfs {

// Numbers the leases and grants that one client has been given. Later ones are greater.
enum class Serial : uint64_t {};
// Names one lease, by its serial and its slot. No other lease ever has the same.
enum class Token : uint64_t {};
inline constexpr Token kNoToken{};

constexpr uint64_t bits_of(Token token) { return static_cast<uint64_t>(token); }
constexpr Serial serial_of(Token token) { return Serial{bits_of(token) >> ARCKFS_SERIAL_SHIFT}; }
inline uint32_t slot_of(Token token) { return arckfs_lease_number(bits_of(token)); }
inline Token token_of_grant(Serial grant) {
  return Token{arckfs_lease_word(static_cast<uint64_t>(grant), ARCKFS_GRANT_SLOT, 0)};
}

// A new file, which only its creator knows of, has no lease of its own. It has the token of the
// adopted directory above it, or of the grant if it has no name, with the lowest bit set.
constexpr Token for_new_file(Token token) { return Token{bits_of(token) | 1}; }
constexpr bool is_for_new_file(Token token) { return (bits_of(token) & 1) != 0; }

// Names no lease, but keeps a slow thread from installing the token's lease again. A node that has
// one must stay for as long as that lease may last.
inline Token spent(Token token) { return token_of_grant(serial_of(token)); }
inline bool is_spent(Token token) { return token != kNoToken && token == spent(token); }

// One lease, as its slot showed it at one instant. Its mode is zero if it had ended.
class Lease {
 public:
  Lease(uint64_t slot, Token token)
      : word_(serial_of(Token{slot}) == serial_of(token) ? slot : 0) {}

  explicit operator bool() const { return mode() != 0; }
  uint32_t mode() const { return arckfs_lease_mode_in(word_); }
  arckfs_page_access access() const { return arckfs_lease_access(word_); }
  arckfs_data_policy policy() const { return arckfs_lease_policy(word_); }
  arckfs_holder holder() const { return arckfs_lease_holder(word_); }
  uint32_t set() const { return arckfs_lease_number(word_); }

  bool shows_contents() const { return *this && access() == ARCKFS_CONTENTS; }
  bool is_mapped() const { return policy() >= ARCKFS_IN_PLACE; }
  bool allows_snapshots() const { return mode() == ARCKFS_READ && (word_ & ARCKFS_PINNABLE) != 0; }
  bool is_permit() const { return mode() == ARCKFS_CLAIM && (word_ & ARCKFS_PERMIT) != 0; }
  // Of a write lease.
  bool copies_on_write() const { return (word_ & ARCKFS_COPY_ON_WRITE) != 0; }
  bool may_be_running() const { return (word_ & ARCKFS_RUNNING) != 0; }
  // Whether anyone can be changing the file under it: this client, or a member of its trust group.
  bool may_have_writer() const { return mode() != ARCKFS_READ || holder() == ARCKFS_TRUST_GROUP; }

 private:
  uint64_t word_;
};

class Leases {
 public:
  explicit Leases(const arckfs_control& control) : control_(control) {}

  Lease of(Token token) const { return {load_once(control_.leases[slot_of(token)]), token}; }
  // Whether `other` is held in at least that mode, and settles together with the write lease.
  bool are_joined(Token writer, Token other, arckfs_lease_mode mode) const {
    const Lease others = of(other);
    const Lease writers = of(writer);
    return others.mode() >= mode && writers.mode() == ARCKFS_WRITE && others.set() == writers.set();
  }
  // The present grant; zero while the controller is taking it back.
  Serial grant() const { return serial_of(Token{load_once(control_.leases[ARCKFS_GRANT_SLOT])}); }
  // Whether the controller has evicted this client since it gave that grant.
  bool evicted_since(Serial grant) const { return Serial{load_once(control_.evicted)} >= grant; }

 private:
  const arckfs_control& control_;
};

}  // namespace arckfs_internal::libfs
