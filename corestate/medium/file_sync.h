// Makes stores to a pool on ordinary files durable with msync(), and stops them once that fails.
//
// The kernel may write any dirty page at any time, and one that it failed to write stays in the
// cache as if it had been. So after a failure nothing more may reach the files, from any process.
// They then hold what a power cut at that instant could have left, and recovery is the same.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <memory>
#include <vector>

#include "corestate/base/mutex.h"
#include "corestate/format/format.h"

namespace arckfs_internal::inline corestate {

// Addresses at which part of a file is mapped.
struct Window {
  std::byte* at;
  size_t bytes;
  int fd;  // -1 in a client, which keeps no descriptor
  uint64_t offset;

  // Keeps the contents, but from now on stores stay in this process.
  bool make_private() const;
};

// `base` is where the first device, or the whole pool, is mapped.
inline arckfs_service_record& service_record(std::byte* base) {
  return reinterpret_cast<arckfs_home_page*>(base + ARCKFS_LABEL_PAGE * ARCKFS_PAGE_BYTES)->service;
}

class FileSync {
 public:
  // For the verifier or a tool. The first window starts the pool. Every Medium that is made on one
  // of the windows shares the result, so a fence of one covers the write-backs of all.
  //
  // From then on, a load from a block that the disk cannot read raises no SIGBUS in this process.
  // It stops the pool as a failed write does, and the block's page reads as zeros.
  static std::shared_ptr<FileSync> for_owner(const std::vector<Window>& windows);
  // The FileSync that for_owner() made for that mapping; or else a new one, for a client.
  static std::shared_ptr<FileSync> of(std::byte* base, size_t bytes);

  explicit FileSync(const std::vector<Window>& windows);

  // The errno that stopped this process or another, or zero.
  int error();
  // Processes also tell each other through `word`, which lies outside the pool: a full or broken
  // file system may not let the failure be recorded in it. Call before any other thread stores.
  void share_errors(uint32_t* word) { shared_error_ = word; }
  // Whether the cause was a block that this process could not read.
  bool met_unreadable_block() const { return met_unreadable_block_; }
  // Called once, when a failure makes an owner's windows private.
  std::function<void()> on_stop;
  // Stops the pool because a sync that was not made through this class has failed.
  void fail_to_write(int error);
  // Lets stores through again. Nobody else has the pool, and the caller erases the record.
  void resume() { error_ = met_unreadable_block_ ? EIO : 0; }
  // The owner has made its windows private itself, so a failure must not map them afresh.
  void note_private() {
    std::call_once(made_private_, [] {});
  }

  // Whether to make a store. After a failure a client makes none, as if it had been killed. An
  // owner relies on reading its stores back, so it goes on with private copies of its windows.
  bool admits(void* to, size_t bytes);
  // These bytes have been stored, and the next sync() of any thread must cover them.
  void note(const void* from, size_t bytes);
  void sync();

 private:
  struct Span {
    uintptr_t from;
    uintptr_t to;
  };

  static void add(std::vector<Span>& spans, Span added);
  // Null if no owner has a window that holds `at`.
  static std::shared_ptr<FileSync> owner_of(const void* at);
  static void on_bus_error(int signal, siginfo_t* info, void* context);
  void fail(int error, uint32_t& recorded);
  void fail_to_read();
  void keep_stores_private();

  const std::vector<Window> windows_;
  // For each window, the pages that the next sync() must cover, in order.
  std::vector<std::vector<Span>> pending_ ABSL_GUARDED_BY(pending_mutex_);
  arckfs_service_record& record_;
  uint32_t* shared_error_ = nullptr;
  std::atomic<int> error_ = 0;
  std::atomic<bool> met_unreadable_block_ = false;
  std::once_flag made_private_;
  // The kernel reports an error once for each open file, to whichever thread syncs first. Taking
  // turns keeps the others from committing before that thread has told them.
  Mutex turn_mutex_;
  Mutex pending_mutex_ ABSL_ACQUIRED_AFTER(turn_mutex_);
};

}  // namespace arckfs_internal::inline corestate
