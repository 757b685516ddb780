#include "admin/storage/shutdowns.h"

namespace arckfs_internal::admin {
namespace {

// Flushes a label all the way to the medium, so as not to rely on the mechanism that is being
// watched. It fails for one who cannot see the device's region, as in a container.
bool flush_label(const Storage& storage, uint32_t number) {
  return flush_deeply(storage.files()[number].fd.get(), &storage.label(number), kPageBytes);
}

// Stores to the label's one line arrive in order.
Status set_use(const Storage& storage, uint32_t number, arckfs_use use) {
  arckfs_label& label = storage.label(number);
  Medium medium = storage.medium_of(number);
  if (const auto& now = storage.health(number).shutdowns; now && use != ARCKFS_SUSPECT) {
    medium.store(label.unsafe_shutdowns, now->unsafe);
    medium.store(label.memory, now->memory);
  }
  medium.store(label.use, use);
  medium.fence();
  flush_label(storage, number);
  return written(medium);
}

}  // namespace

// Other memory's count says nothing about the memory that the pool was in use on.
std::vector<std::string> find_unsafe_shutdowns(const Storage& storage) {
  std::vector<std::string> lines;
  for (uint32_t number = 0; number < storage.files().size(); ++number) {
    const arckfs_label& label = storage.label(number);
    const std::optional<Shutdowns>& now = storage.health(number).shutdowns;
    if (now && label.use == ARCKFS_IN_USE && label.memory != 0 &&
        (label.memory != now->memory || label.unsafe_shutdowns != now->unsafe)) {
      static_cast<void>(set_use(storage, number, ARCKFS_SUSPECT));  // or the count will say again
    }
    if (label.use < ARCKFS_SUSPECT) continue;
    const char* const line = now && label.memory != now->memory
                                 ? "it was moved while in use, and may have lost flushed data"
                                 : "it was in use at an unsafe shutdown, and may have lost "
                                   "flushed data";
    lines.push_back(about_device(storage.files(), number, {EUCLEAN, line}).cause);
  }
  return lines;
}

Status mark_in_use(const Storage& storage) {
  for (uint32_t number = 0; number < storage.files().size(); ++number) {
    const arckfs_label& label = storage.label(number);
    if (!storage.health(number).shutdowns && label.memory == 0 && label.use == 0) continue;
    RETURN_IF_FAILED(set_use(storage, number, ARCKFS_IN_USE));
  }
  return kOk;
}

// A user who cannot read the count leaves the pool in use, for the next who can to judge. So does a
// mode that writes nothing back: what it stored may stay in the caches for any time.
Status mark_stopped(const Storage& storage) {
  const Persistence mode = storage.persistence();
  if (mode == Persistence::kEadr || mode == Persistence::kVolatile) return kOk;
  for (uint32_t number = 0; number < storage.files().size(); ++number) {
    if (!storage.health(number).shutdowns || storage.label(number).use >= ARCKFS_SUSPECT) continue;
    if (!flush_label(storage, number)) continue;  // and with it all that the pool has stored
    RETURN_IF_FAILED(set_use(storage, number, ARCKFS_STOPPED));
  }
  return kOk;
}

}  // namespace arckfs_internal::admin
