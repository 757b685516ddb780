// Where `arckfs bench` runs its workloads, and how it cleans up however it ends.
#include "tools/bench_arena.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <spawn.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "admin/mkfs/mkfs.h"
#include "controller/rendezvous/stop.h"
#include "corestate/views/pool.h"
#include "tools/base/installation.h"
#include "tools/base/messages.h"

namespace arckfs_internal::tools {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP};
constexpr auto kSettlingLimit = 60s;

std::atomic<int> caught_signal;
std::atomic<pid_t> running_child;

void note_signal(int number) {
  const int saved_errno = errno;
  caught_signal = number;
  if (const pid_t child = running_child; child != 0) kill(-child, SIGKILL);
  errno = saved_errno;
}

// A signal that was being ignored, as under nohup(1), stays ignored.
void handle_ending_signals(sighandler_t handler) {
  for (const int number : kEndingSignals) {
    if (signal(number, handler) == SIG_IGN) signal(number, SIG_IGN);
  }
}

// Runs a program to its end. What it printed is the result, or the cause if it failed.
Result<std::string> capture(std::vector<std::string> words) {
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return system_failure("making a pipe");
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  // In a process group of its own, so that a signal can end its children too.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) return about(words[0], errno_failure(error));

  running_child = child;
  if (caught_signal != 0) kill(-child, SIGKILL);  // it came before the handler knew of the child
  std::string output;
  char chunk[256];
  for (ssize_t bytes; (bytes = read(ends[0], chunk, sizeof chunk)) > 0;)
    output.append(chunk, bytes);
  running_child = 0;  // before the wait frees its pid for reuse
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return system_failure("waiting for the workload");
  if (WIFSIGNALED(status)) return Failure{EIO, strsignal(WTERMSIG(status))};
  absl::StripTrailingAsciiWhitespace(&output);
  if (WEXITSTATUS(status) != 0) return Failure{EIO, output};
  return output;
}

}  // namespace

void show_progress(const std::string& text) {
  if (isatty(STDERR_FILENO)) std::fprintf(stderr, "\r\033[K%s", text.c_str());
}

Arena::Arena() { handle_ending_signals(note_signal); }

Arena::~Arena() {
  if (attachment_) {
    // A workload that was killed counts as attached until the verifier has settled it.
    (void)wait_until_settled();
    attachment_.reset();
    if (Result<bool> stopped = controller::stop_verifier(pool()); !stopped.ok()) {
      complain(about(pool(), stopped.failure()).cause);
    }
  }
  std::error_code error;
  if (!scratch_.empty()) fs::remove_all(scratch_, error);
  if (error) complain("removing " + scratch_ + ": " + error.message());
  handle_ending_signals(SIG_DFL);
  if (caught_signal != 0) raise(caught_signal);
}

Status Arena::prepare(const std::string& parent, uint64_t pool_bytes) {
  const char* preloads = getenv("LD_PRELOAD");
  if (preloads != nullptr && strstr(preloads, basename(kPreloadPart)) != nullptr) {
    return Failure{EINVAL, "bench cannot measure tmpfs fairly under 'arckfs run'"};
  }
  Result<std::string> program = find_part(kWorkloadPart);
  if (!program.ok()) return program.failure();
  program_ = *program;

  struct statfs medium {};
  if (statfs(parent.c_str(), &medium) != 0) return system_failure(parent);
  if (medium.f_type != TMPFS_MAGIC) return Failure{EINVAL, parent + " is not on a tmpfs"};
  std::string scratch = fs::canonical(parent) / "arckfs-bench-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return system_failure("making a directory in " + parent);
  scratch_ = scratch;
  fs::create_directory(directory(Side::kTmpfs));

  Result<admin::Formatted> made =
      admin::format_pool(pool(), {.bytes = pool_bytes, .persistence = Persistence::kFlush});
  if (!made.ok()) return about(pool(), made.failure());
  Result<Attachment> attached = Attachment::attach(pool());
  if (!attached.ok()) return attached.failure();
  attachment_ = std::move(*attached);
  return kOk;
}

Result<Turn> Arena::take_turn(Side side, const Workload& workload, bench::Scale scale) {
  const std::string doing = fmt::format("{} on {}", workload.title, name_of(side));
  scale.io_bytes = workload.io_bytes;
  std::vector<std::string> words{workload.kind};
  for (const auto& [name, field] : bench::kScaleSettings)
    words.push_back(fmt::format("{}={}", name, scale.*field));
  Result<std::string> output = run_workload(side, words);
  const auto settled_ns = static_cast<double>(now_ns(CLOCK_MONOTONIC));
  if (!output.ok()) return about(doing, output.failure());

  Turn turn{};
  try {
    const nlohmann::json figures = nlohmann::json::parse(*output);
    turn = {figures.at("ns"), (settled_ns - figures.at("ended_ns").get<double>()) /
                                  figures.at("calls").get<double>()};
  } catch (const nlohmann::json::exception&) {
    return about(doing, {EIO, "unexpected output: " + *output});
  }
  if (Result<std::string> cleared = run_workload(side, {"clear"}); !cleared.ok()) {
    return about("clearing up after " + doing, cleared.failure());
  }
  return turn;
}

Result<std::string> Arena::run_workload(Side side, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {program_, directory(side)});
  return run(side, std::move(arguments));
}

Result<std::string> Arena::run(Side side, std::vector<std::string> words) {
  if (caught_signal != 0) return Failure{EINTR, "interrupted"};
  if (side == Side::kArckfs) {
    words.insert(words.begin(),
                 {command_path(), "run", "--pool", pool(), "--at", directory(side), "--"});
  }
  Result<std::string> output = capture(std::move(words));
  if (!output.ok() || side == Side::kTmpfs) return output;
  if (Status settled = wait_until_settled(); !settled.ok()) return settled.failure();
  return output;
}

Status Arena::wait_until_settled() {
  const auto deadline = std::chrono::steady_clock::now() + kSettlingLimit;
  while (std::chrono::steady_clock::now() < deadline) {
    Result<arckfs_status> status = attachment_->status();
    if (!status.ok()) return status.failure();
    if (status->clients == 0) {
      if (status->rollbacks == 0) return kOk;
      return Failure{EUCLEAN, fmt::format("rolled back for {}", status->rollback_rule)};
    }
    std::this_thread::sleep_for(100us);
  }
  return Failure{ETIMEDOUT, "the verifier did not settle a process that had exited"};
}

}  // namespace arckfs_internal::tools
