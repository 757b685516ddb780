// Tells a copy that was made while the pool was in use from the pool itself after a crash. A crash
// leaves one instant, which recovery can finish; a copy has each page from another instant.
//
// A count is odd while the pool is in use. It is kept at both ends of the pool, which a copy reads
// at different times, and in the name of an extended attribute, which a copy does not overwrite.
#pragma once

#include "controller/rendezvous/live_copy.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::admin {

// What is known of the first device, apart from its contents.
struct Whereabouts {
  static Whereabouts of(const Storage& storage);

  uint64_t identity;  // as in the service record
  uint64_t count;     // the highest in the file's extended attributes, or zero
};

// These work on a pool's memory, and on no file.
bool is_in_use(const Medium& pool);
bool is_live_copy(const Medium& pool, const arckfs_geometry& geometry, Whereabouts here);
void count_opening(Medium& pool, const arckfs_geometry& geometry, Whereabouts here, bool is_copy);
void count_stop(Medium& pool, const arckfs_geometry& geometry);

enum class Origin {
  kOriginal,  // the pool itself, or a copy of it that was made while it was stopped
  kUnknown,   // left in use, with no count to tell a crash from a copy
  kLiveCopy,
};

// These are for whoever has the pool's kVerifierLock. No page of its tables is poisoned.
Origin origin_of(const Storage& storage);
// Keeps the origin kUnknown until note_opened(), though recovery erases the signs of use.
Status note_unknown_origin(const Storage& storage);
// Marks the pool as in use, and as the original. A pool of another origin must first pass a whole
// check. `is_copy` gives it the mark that its users are warned of.
Status note_opened(const Storage& storage, bool is_copy = false);
// The same, but removes that mark.
Status note_repaired(const Storage& storage);
bool has_live_copy_mark(const Storage& storage);
// Syncs the pool, and marks it as stopped. Nobody else has it.
Status note_stopped(const Storage& storage);

// Raises the count within a second of any change to a served pool. A copy that was being made then
// has two different counts, and an earlier one is behind the file's extended attribute.
class UseCounter {
 public:
  explicit UseCounter(const Storage& storage) : storage_(storage) {}
  // Call several times a second.
  void tick();

 private:
  bool may_have_changed() const;

  const Storage& storage_;
  int64_t looked_ns_ = 0;
  // As they were when the count was last raised.
  uint64_t verdicts_and_clients_ = 0;
  int64_t mtime_ns_ = 0;
};

}  // namespace arckfs_internal::admin
