// Pages that a client keeps without a lease, and the addresses at which the program sees them.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "corestate/base/mapping.h"
#include "corestate/base/mutex.h"
#include "libfs/base/protection.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {

// Adds the next page of a range. Page 0 stands for a hole.
void extend(std::vector<arckfs_extent>& runs, PageNumber page);

class Pins {
 public:
  // Past this many runs, mapping them would cost about what copying does.
  static constexpr size_t kMostRuns = 1024;
  using Slots = std::vector<uint32_t>;

  Pins(Channel& channel, Protection protection)
      : channel_(channel), control_(*channel.facts().control), protection_(protection) {}

  // Tells the controller, with a full fence. False if there is no room, and then `slots` is empty.
  bool list(std::span<const arckfs_extent> runs, arckfs_pin_kind kind, Slots& slots);
  // Adds an empty slot, for the controller to list a file in. False if there is no room.
  bool set_aside(Slots& slots);
  void unlist(Slots& slots);

  // The runs, one after another; or null. If that takes a mapping of its own, it is put in `own`.
  std::byte* show(std::span<const arckfs_extent> runs, bool writable, Mapping& own);
  // Undoes show() for whole writable pages, before they are put to another use.
  void hide_buffer(std::byte* start, size_t bytes) const;
  // Some pages of a mapped file, at new addresses; or nothing.
  Mapping show_mapped(arckfs_extent run) { return map({&run, 1}, false, true); }
  // Whether view() can work. The first call finds out.
  bool can_view();
  // The same as show_mapped(), but private, so that the kernel copies a page that is stored to; and
  // inherited by children. It has no access at first. Null on failure.
  void* view(arckfs_extent run) const;
  // In a forked child.
  void drop_private_window() { private_window_ = {}; }

 private:
  static constexpr int kMostFailures = 16;  // to map, each of which may leak a reservation

  bool is_guarded(bool writable) const { return writable && protection_; }
  bool take_slot(uint32_t& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool map_run(Mapping& mapping, uint64_t at, arckfs_extent run, bool mapped);
  Mapping map(std::span<const arckfs_extent> runs, bool writable, bool mapped);

  Channel& channel_;
  arckfs_control& control_;
  const Protection protection_;
  Mutex mutex_;
  Slots unused_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int> failures_ = 0;
  std::array<Mapping, 2> windows_
      ABSL_GUARDED_BY(mutex_);  // on the whole pool: to read, and to write
  Mapping private_window_;      // on the whole pool; set before `views_` says so
  enum class Views { kUntried, kPossible, kImpossible };
  std::atomic<Views> views_ = Views::kUntried;
};

// Sets a mapping's access, and keeps it from children. It loses the key of that protection.
bool seal(const Mapping& mapping, bool writable, Protection protection = {});

}  // namespace arckfs_internal::libfs
