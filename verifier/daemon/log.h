// The log of a verifier that was started on demand, kept in /dev/shm for machines without syslog.
//
// Anyone may create names there. So a verifier writes only to a file that it has just created under
// a random name, for its user alone, and a reader ignores files whose owner cannot use the pool.
#pragma once

#include <string>
#include <vector>

#include "controller/rendezvous/hosted.h"
#include "corestate/base/mutex.h"

namespace arckfs_internal::service {

// Takes over standard error, to which syslog() copies its lines. No file is made until there is a
// line to keep. The oldest files are removed, so that a user's logs stay within 1 MiB.
class LogWriter {
 public:
  explicit LogWriter(const hosted::PoolFile& pool);
  LogWriter(const LogWriter&) = delete;
  ~LogWriter();

  // Moves the lines written so far to the log, with the time. Does nothing without a LogWriter.
  static void flush();

 private:
  void drain();
  void append(const std::string& line);

  const std::string prefix_;
  const gid_t pool_group_;
  Mutex mutex_;       // any thread may flush
  Descriptor lines_;  // the other end of standard error
  std::string unfinished_line_;
  Descriptor file_;
};

struct PoolLog {
  std::string text;               // oldest first; untrusted bytes
  std::vector<uid_t> unreadable;  // other users whose verifiers have written a part of it
  std::vector<std::string> files;
};

PoolLog read_log(const hosted::PoolFile& pool);
// Removes the files that this user may. Those of a verifier that started since are not among them.
void remove_log(const PoolLog& log);

}  // namespace arckfs_internal::service
