// Finds a client its place in a hosted pool's control file, or says that the pool is full.
#pragma once

#include "controller/abi/admission.h"
#include "controller/rendezvous/lives.h"

namespace arckfs_internal::libfs {

// A free place, which nobody else can take while `life` stays open.
struct LockedPlace {
  uint32_t number;
  Descriptor life;
};

class Places {
 public:
  Places() = default;
  Places(const hosted::Header& header, uint32_t count, const hosted::LifeTable& lives)
      : header_(&header), count_(count), lives_(lives) {}

  // Takes the lowest. EUSERS if the living have all that a client of this standing may take. ENOENT
  // if a life file is out of reach.
  Result<LockedPlace> lock_one(const hosted::PoolFile& pool, arckfs_client_standing standing) const;

  // How many more newcomers there may be, if all who have places are alive.
  int64_t least_room() const { return int64_t{limit()} - header_->claimed.count(); }
  // The same, having tested which are.
  Result<int64_t> room(const hosted::PoolFile& pool) const;
  // Names the limit.
  Failure full() const;

 private:
  uint32_t limit() const { return arckfs_places_for(count_, ARCKFS_NEWCOMER); }

  const hosted::Header* header_ = nullptr;
  uint32_t count_ = 0;
  hosted::LifeTable lives_{};
};

}  // namespace arckfs_internal::libfs
