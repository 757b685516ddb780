#include "tools/transfer/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "corestate/views/pool.h"
#include "tools/base/layout.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"

namespace arckfs_internal::tools::transfer {
namespace {

volatile sig_atomic_t caught_signal = 0;

}  // namespace

// A second signal kills, since a copy may be waiting for a holder that is stuck.
Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0) {
  struct sigaction stop {};
  stop.sa_handler = [](int number) { caught_signal = number; };
  stop.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal(number, SIG_IGN) != SIG_IGN) sigaction(number, &stop, nullptr);
  }
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
}

Progress::~Progress() { erase(); }

int Progress::interruption() { return caught_signal; }

void Progress::show(const std::string& doing) {
  if (!on_terminal_ || now_ns(CLOCK_MONOTONIC_COARSE) < next_showing_ns_) return;
  next_showing_ns_ = now_ns(CLOCK_MONOTONIC_COARSE) + kNanosecondsPerSecond / 10;
  // Wrapping is off meanwhile, so that a long name stays on the line.
  std::fputs(fmt::format("\r\033[K\033[?7l{}: {}\033[?7h", summary(), printable(doing)).c_str(),
             stderr);
  shown_ = true;
}

void Progress::erase() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
  next_showing_ns_ = 0;
}

void Progress::note(const std::string& path, const std::string& text) {
  erase();
  complain(path + ": " + text);
}

void Progress::leave_out(const std::string& path, const std::string& cause) {
  ++left_out_;
  note(path, "left out: " + cause);
}

void Progress::lose(const std::string& path, const std::string& kind, const std::string& detail) {
  if (++losses_[kind] <= kMostNamed) note(path, kind + " not kept: " + detail);
}

void Progress::conclude() {
  erase();
  for (const auto& [kind, count] : losses_) {
    if (count > kMostNamed) {
      complain(fmt::format("{} not kept in {}", kind,
                           counted(count - kMostNamed, "more case", "more cases")));
    }
  }
}

std::string Progress::summary() const {
  return fmt::format("{}, {}, {}{}", counted(files, "file", "files"),
                     counted(directories, "directory", "directories"), format_size(bytes),
                     left_out_ != 0 ? fmt::format("; {} left out", left_out_) : "");
}

}  // namespace arckfs_internal::tools::transfer
