#include "libfs/channel/places.h"

#include "libfs/channel/patience.h"

namespace arckfs_internal::libfs {

Result<LockedPlace> Places::lock_one(const hosted::PoolFile& pool,
                                     arckfs_client_standing standing) const {
  const hosted::ClaimedPlaces& claimed = header_->claimed;
  const uint32_t end = arckfs_places_for(count_, standing);
  for (Patience patience;;) {
    for (uint32_t place = claimed.next_free(0, end); place < end;
         place = claimed.next_free(place + 1, end)) {
      Descriptor life = VALUE_OR_RETURN(open_life_file(pool, lives_, place % lives_.count, O_RDWR));
      const bool locked = hosted::try_lock(life.get(), F_WRLCK, place);
      if (!locked && errno != EAGAIN) return system_failure("cannot lock a file in /dev/shm");
      if (locked && !claimed.has(place)) return LockedPlace{place, std::move(life)};
    }
    const bool all_live = VALUE_OR_RETURN(count_living(pool, lives_, claimed, end)) == end;
    if (!patience.wait(all_live ? patience_with_living_ns(standing) : kReapingNs)) return full();
  }
}

Result<int64_t> Places::room(const hosted::PoolFile& pool) const {
  return int64_t{limit()} - VALUE_OR_RETURN(count_living(pool, lives_, header_->claimed, count_));
}

Failure Places::full() const {
  const char* const why = header_->is_held_down != 0
                              ? ", since its verifier was started under ulimit -f or ulimit -v"
                          : count_ < ARCKFS_MAX_CLIENTS ? ", since it is so small"
                                                        : "";
  return {EUSERS, "the pool has its limit of " + std::to_string(limit()) + " clients" + why};
}

}  // namespace arckfs_internal::libfs
