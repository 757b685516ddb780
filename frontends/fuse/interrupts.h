// Ends the wait of a request whose caller has been signalled, and of all as the server leaves.
#pragma once

#include <fuse_lowlevel.h>

#include <atomic>

#include "libfs/internal.h"

namespace arckfs_internal::mounted {

// Before the first request.
void prepare_for_interrupts();
// Has the signals that end the session end all waits too. It follows fuse_set_signal_handlers(),
// and the caller is the process that will serve.
void end_waits_at_exit();
// For when the kernel has ended the session.
void end_all_waits();

// One request, while its thread serves it.
class Serving {
 public:
  // The kernel makes a lock's request again if the signal allows that. Any other EINTR reaches the
  // program, whatever its handler has asked for, and one in a page fault becomes SIGBUS.
  enum EndsBy { kAnySignal, kSignalToQuit, kFatalSignal };

  Serving(fuse_req_t request, arckfs* fs);
  Serving(const Serving&) = delete;
  ~Serving();

  // These are about the calling thread's request.
  static void let_end_by(EndsBy signals);
  // It has made a change, so its later steps must not fail, nor the whole be made again.
  static void let_never_end() { libfs::thread_waits.mode = libfs::Waits::kNeverEnd; }

  // Follows a failure. Returns the errno to reply with; or 0, to serve the request again.
  int after_failure(int error);

 private:
  friend void prepare_for_interrupts();
  friend void end_all_waits();

  static void on_interrupt(fuse_req_t request, void* number);
  static libfs::Signals held_back();

  arckfs* const fs_;
  const pid_t caller_;
  const pthread_t thread_ = pthread_self();
  uint64_t number_ = 0;
  EndsBy ends_by_ = kSignalToQuit;
  std::atomic<bool> is_interrupted_ = false;
};

}  // namespace arckfs_internal::mounted
