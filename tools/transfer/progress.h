// What a copy tells the user: how far it is, and what it could not keep.
#pragma once

#include <csignal>
#include <cstdint>
#include <map>
#include <string>

namespace arckfs_internal::tools::transfer {

// Once there is one, a first SIGINT, SIGTERM or SIGHUP only asks the copy to stop.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress();

  // The signal, or zero.
  static int interruption();

  // On a terminal it rewrites one line, ten times a second at most.
  void show(const std::string& doing);
  void erase();

  void note(const std::string& path, const std::string& text);
  void leave_out(const std::string& path, const std::string& cause);
  // Only the first few of each kind are named, since a whole tree may lose its owners.
  void lose(const std::string& path, const std::string& kind, const std::string& detail);

  // Says how many losses were not named.
  void conclude();
  bool is_faithful() const { return left_out_ == 0 && losses_.empty(); }
  // Such as "12 files, 3 directories, 1.5 MiB".
  std::string summary() const;

  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;

 private:
  static constexpr uint64_t kMostNamed = 10;

  const bool on_terminal_;
  bool shown_ = false;
  int64_t next_showing_ns_ = 0;
  uint64_t left_out_ = 0;
  std::map<std::string, uint64_t> losses_;
};

}  // namespace arckfs_internal::tools::transfer
