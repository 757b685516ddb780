// A client's connection to a controller. Destroying it is the client's death.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "controller/abi/abi.h"
#include "controller/abi/admission.h"
#include "controller/abi/permission.h"
#include "corestate/base/mapping.h"
#include "corestate/base/result.h"
#include "corestate/device/superblock.h"
#include "libfs/base/wait.h"
#include "libfs/channel/credentials.h"

namespace arckfs_internal::libfs {

inline bool waits_for_lock(const arckfs_request& request) {
  return request.op == ARCKFS_OP_LOCK && request.lock.waits != 0;
}

inline Wait wait_for(const arckfs_request& request) {
  return Wait(waits_for_lock(request) ? Wait::kForLock : Wait::kForFile);
}

// Whether a program could never tell if the request was carried out. Its caller can then leave a
// controller that neither answers it nor lets it be withdrawn. A client is interrupted in
// ARCKFS_OP_IDENTIFY only as it attaches, and then dies.
inline bool can_be_abandoned(const arckfs_request& request) {
  switch (request.op) {
    case ARCKFS_OP_PRIVILEGED:
    case ARCKFS_OP_SHARE:
    case ARCKFS_OP_IMPORT:
      return false;
    case ARCKFS_OP_LOCK:
      return request.lock.only_test != 0 && request.lock.wants_lock_log == 0;
    case ARCKFS_OP_MAP:
      return request.map.pin == ARCKFS_MAX_PINS;
    case ARCKFS_OP_RUN:
      return request.run.kind != ARCKFS_DENY_WRITES;
    default:
      return true;
  }
}

class Channel {
 public:
  struct Facts {
    const char* controller;
    std::byte* base;
    arckfs_superblock superblock;
    Persistence persistence;
    bool emulated;
    arckfs_control* control;
    std::byte* shares;
    size_t share_stride;
    std::array<int32_t, ARCKFS_MAX_REGIONS> nodes{};  // of each region, or -1
    // What show() can map: nothing, in the tests' simulated memory; or only huge pages; or any.
    enum Shows { kNothing, kWholePool, kAnyPages } shows = kAnyPages;
    uint32_t* storage_error = nullptr;  // for FileSync::share_errors()

    arckfs_share& share(uint32_t number) const {
      return *reinterpret_cast<arckfs_share*>(shares + number * share_stride);
    }
  };

  virtual ~Channel() = default;
  virtual const Facts& facts() const = 0;
  // Zero if it has no number in this process's namespace that is known here.
  virtual uint32_t daemon_pid() const = 0;
  virtual arckfs_process daemon() const { return {daemon_pid(), 0, 0}; }

  // Called before a worker's first request. False if there is no memory for it.
  virtual bool prepare(uint32_t worker) = 0;
  // Called before ARCKFS_OP_IDENTIFY, for a controller that cannot see who is asking.
  virtual bool introduce(const arckfs_credentials& who) = 0;
  // The memory of the client's trust group, once it has been told its number; or null.
  virtual arckfs_group* group(uint32_t number) = 0;
  // Waits for the reply, across any restart of the controller. If a signal ends the wait, the
  // request is withdrawn and its result is -EINTR; unless it has been carried out meanwhile.
  virtual void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) = 0;
  // For a thread that has jumped out of request(), or been cancelled in it.
  virtual void withdraw(uint32_t /*worker*/) {}
  // Tells the controller, and waits for nothing.
  virtual void nudge(arckfs_nudge what) = 0;
  // A descriptor that keeps these shares alive, or a negative errno.
  virtual int keep(std::span<const uint32_t> shares) = 0;
  // EUSERS unless one more process could attach. `has_keeper` says that keep() has been called for
  // it. Each keeper counts as a client to come, so callers that race cannot all get one place.
  virtual Status find_room_for_child(bool /*has_keeper*/) { return kOk; }
  // The one descriptor that keep() needs, if there is one.
  virtual int own_descriptor() const { return -1; }
  // False if the pool would be out of reach once that descriptor was closed.
  virtual bool can_lose_descriptor() const { return true; }
  // Maps pages of the pool again, writable, over addresses that the caller has reserved. A failure
  // may leave them unreserved. `mapped` says that they are those of a mapping's pin.
  virtual bool show(std::byte* to, arckfs_extent pages, bool mapped) = 0;
  // All of the pool's pages, mapped privately and with no access; or nothing, if the pool cannot be
  // mapped so, or cannot then be executed.
  virtual Mapping map_privately() { return {}; }
  // For a thread that has long waited for the controller to act, and cannot make a request.
  virtual void rouse() {}
  // In a forked child, before the destructor: the parent's life is not the child's to end.
  virtual void disown() = 0;
};

// Makes a new client of one pool, each time it is asked.
class Connector {
 public:
  virtual ~Connector() = default;
  virtual Result<std::unique_ptr<Channel>> connect(const arckfs_credentials& who) = 0;
  // Text that leads the next program to the same pool, even if that is renamed or removed; or
  // nothing.
  virtual std::string bookmark() const { return {}; }

  arckfs_client_standing standing = ARCKFS_NEWCOMER;  // of the next client
};

// The last program's bookmark. Only the preload sets this: a program that names a pool itself means
// the one that has the name now.
inline const char* inherited_bookmark = nullptr;

// For whichever controller serves the pool.
Result<std::unique_ptr<Connector>> connector_for(const char* pool);
Result<std::unique_ptr<Connector>> hosted_connector(const char* pool);
Result<std::unique_ptr<Connector>> kernel_connector(const std::string& path);

}  // namespace arckfs_internal::libfs
