// Makes stores to a pool on ordinary files durable with msync(), and stops them once that fails.
//
// The kernel may write any dirty page at any time, and one that it failed to write stays in the
// cache as if it had been. So after a failure nothing more may reach the files, from any process.
// They then hold what a power cut at that instant could have left, and recovery is the same.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "corestate/format/format.h"

namespace arckfs_internal {

// Addresses at which part of a file is mapped.
struct Window {
  std::byte* at;
  size_t bytes;
  int fd;  // -1 in a client, which keeps no descriptor
  uint64_t offset;

  // Keeps the contents, but from now on stores stay in this process.
  bool make_private() const;
};

// Of the first device, or of a whole pool, that is mapped at `base`.
inline arckfs_service_record& service_record(std::byte* base) {
  return reinterpret_cast<arckfs_home_page*>(base + ARCKFS_LABEL_PAGE * ARCKFS_PAGE_BYTES)->service;
}

class FileSync {
 public:
  // For the verifier or a tool. The first window starts the pool. Every Medium that is made on one
  // of the windows shares the result, so a fence of one covers the write-backs of all.
  static std::shared_ptr<FileSync> for_owner(const std::vector<Window>& windows);
  // The owner's for that mapping, or else a new one, for a client.
  static std::shared_ptr<FileSync> of(std::byte* base, size_t bytes);

  explicit FileSync(const std::vector<Window>& windows);

  // The errno that stopped this process or another, or zero.
  int error();
  // Processes also tell each other through `word`, which lies outside the pool: a full or broken
  // file system may not let the failure be recorded in it. Call before any other thread stores.
  void share_errors(uint32_t* word) { shared_error_ = word; }
  // Told of the error, once, when an owner stops.
  std::function<void(int error)> on_stop;
  // For a sync that was made by other means.
  void fail_to_write(int error);
  // Lets stores through again. Nobody else has the pool, and the caller erases the record.
  void resume() { error_ = 0; }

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
  struct Part {
    Window window;
    std::vector<Span> pending;  // whole pages, in order
  };

  static void add(std::vector<Span>& spans, Span added);
  void fail(int error, uint32_t& recorded);

  std::vector<Part> parts_;
  arckfs_service_record& record_;
  uint32_t* shared_error_ = nullptr;
  std::atomic<int> error_ = 0;
  std::once_flag made_private_;
  // The kernel reports an error once for each open file, to whichever thread syncs first. Taking
  // turns keeps the others from committing before that thread has told them.
  std::mutex turn_mutex_;
  std::mutex pending_mutex_;  // taken after turn_mutex_
};

}  // namespace arckfs_internal
