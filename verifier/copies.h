// Tells a copy that was made while the pool was in use from the pool itself after a crash. A crash
// leaves one instant, which recovery can finish; a copy has each page from another instant.
//
// A count is odd while the pool is in use. It is kept at both ends of the pool, which a copy reads
// at different times, and in the name of an extended attribute, which a copy does not overwrite.
#pragma once

#include "corestate/storage.h"

namespace arckfs_internal {

// What is known of the first device, apart from its contents.
struct Whereabouts {
  static Whereabouts of(const Storage& storage);

  uint64_t place;  // as in the service record
  uint64_t count;  // the highest that this file is known to have held, or zero
};

// These work on a pool's memory, and on no file.
bool is_in_use(const Medium& pool);
bool is_live_copy(const Medium& pool, const arckfs_geometry& geometry, Whereabouts here);
void count_opening(Medium& pool, const arckfs_geometry& geometry, Whereabouts here, bool is_copy);
void count_stop(Medium& pool, const arckfs_geometry& geometry);

// These are for whoever has the pool's kVerifierLock. Its last page is not poisoned.
bool is_live_copy(const Storage& storage);
// From then on it counts as the pool itself, so a copy has been checked first.
Status note_opened(const Storage& storage, bool is_copy = false);
// Nobody else has the pool.
Status note_stopped(const Storage& storage);

// Raises the count while the pool is served, so that a copy which is put back after a crash is
// behind the file's count too.
class UseCounter {
 public:
  explicit UseCounter(const Storage& storage) : storage_(storage) {}
  // Call several times a second. It stores nothing while the pool is idle.
  void tick();

 private:
  const Storage& storage_;
  uint64_t work_ = 0;
};

inline constexpr const char* kLiveCopy = "it is a copy that was made while the pool was in use";
// For a copy that has passed its check.
std::string live_copy_warning();
// Whether the pool in that file was found to be such a copy when it was last opened, and has not
// been stopped since.
bool serves_live_copy(const std::string& path);

}  // namespace arckfs_internal
