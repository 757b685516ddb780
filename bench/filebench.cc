// Loops like Filebench's, over `names` files of `io_bytes`. A call is one time round the loop.
// As in Trio's evaluation, each thread has its own files, and here its own log too.
#include "bench/file_set.h"
#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

using Calls = WithDescriptors<LibcCalls>;

// What one thread works on.
class Server {
 public:
  Server(const Scale& scale, const std::string& directory)
      : files(kCalls, directory, scale.names / scale.threads, scale.io_bytes),
        log_((directory + "log").c_str(), O_RDWR | O_CREAT | O_APPEND),
        entry_(scale) {}

  void log() {
    entry_.stamp(logged_, 0);
    log_.append(entry_);
    logged_ += entry_.size();
  }

  void check() {
    files.check_every_byte();
    expect(log_.size() == logged_, "the log has the wrong size");
    for (uint64_t offset = 0; offset < logged_; offset += entry_.size()) {
      log_.read(entry_, offset);
      entry_.check(offset, 0);
    }
  }

  FileSet<Calls> files;

 private:
  static constexpr Calls kCalls{};

  const OpenFile log_;
  Piece entry_;
  uint64_t logged_ = 0;
};

// Times step(server, pick), where pick() gives a file at random.
template <typename Step>
Timing serve(const Scale& scale, Step step) {
  std::vector<std::unique_ptr<Server>> servers(scale.threads);
  const Timing timing = timed_in_threads(scale, scale.calls / scale.threads, [&](uint64_t thread) {
    const std::string directory = std::to_string(thread) + '/';
    Calls::mkdir(directory.c_str());
    servers[thread] = std::make_unique<Server>(scale, directory);
    return [step, &server = *servers[thread], next = uint16_t{0},
            picks = random_picks(1 << 16, scale.names / scale.threads, thread)](uint64_t) mutable {
      step(server, [&] { return picks[next++]; });
    };
  });
  for (const auto& server : servers) server->check();
  return timing;
}

Timing time_fileserver(const Scale& scale) {
  return serve(scale, [](Server& server, auto pick) {
    FileSet<Calls>& files = server.files;
    const uint32_t made = pick();
    Calls::remove(files.path(made));
    files.set(made);
    files.calls().set(files.path(made), files.extend(made, files.new_size() / 8), O_APPEND);
    files.get(pick());
    const uint32_t asked = pick();
    struct stat found {};
    Calls::stat(files.path(asked), &found);
    expect(std::cmp_equal(found.st_size, files.size(asked)), "stat gave the wrong size");
  });
}

Timing time_webserver(const Scale& scale) {
  return serve(scale, [](Server& server, auto pick) {
    for (int i = 0; i < 10; ++i) server.files.get(pick());
    server.log();
  });
}

Timing time_webproxy(const Scale& scale) {
  return serve(scale, [](Server& server, auto pick) {
    webproxy_step(server.files, pick);
    server.log();
  });
}

Timing time_varmail(const Scale& scale) {
  return serve(scale, [](Server& server, auto pick) { varmail_step(server.files, pick); });
}

const Workloads kFilebenchWorkloads{
    // Removes a file and writes it anew; appends an eighth; reads another; and stats a third.
    {"fileserver", time_fileserver},
    // Reads ten files, and appends to the log.
    {"webserver", time_webserver},
    // bench/file_set.h has these loops. Webproxy also appends to the log.
    {"webproxy", time_webproxy},
    {"varmail", time_varmail},
};

}  // namespace
}  // namespace arckfs_internal::bench
