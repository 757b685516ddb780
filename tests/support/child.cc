// Starts, signals and reaps a test's child processes.
#include "tests/support/child.h"

#include <grp.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace arckfs_test {
namespace {

void die_with(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
}

int failures_so_far() {
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  int failures = 0;
  for (int i = 0; test != nullptr && i < test->result()->total_part_count(); ++i) {
    if (test->result()->GetTestPartResult(i).failed()) ++failures;
  }
  return failures;
}

pid_t start(const std::function<void()>& body) {
  const pid_t parent = getpid();
  (void)std::fflush(nullptr);
  const pid_t pid = fork();
  require(pid >= 0, "fork");
  if (pid != 0) return pid;

  die_with(parent);
  const int inherited = failures_so_far();
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "exception in a child process: " << error.what();
  }
  (void)std::fflush(nullptr);
  _exit(failures_so_far() == inherited ? 0 : 1);
}

pid_t spawn(const Arguments& command, int output) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const pid_t parent = getpid();
  const pid_t pid = _Fork();
  require(pid >= 0, "fork");
  if (pid != 0) return pid;

  die_with(parent);
  if (dup2(output, STDOUT_FILENO) >= 0) execvp(words[0], words.data());
  _exit(127);
}

std::string describe(int status) {
  return WIFSIGNALED(status) ? "died of signal " + std::to_string(WTERMSIG(status))
                             : "exited with " + std::to_string(WEXITSTATUS(status));
}

}  // namespace

void require(bool succeeded, const std::string& doing) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), doing);
}

void wait_until(const std::function<bool()>& condition) {
  // Ever more slowly, since under emulation quick polling takes a whole processor.
  for (useconds_t pause = 200; !condition(); pause = std::min(pause + pause / 16, 10'000U)) {
    usleep(pause);
  }
}

std::string built(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Child::Child(const std::function<void()>& body) : pid_(start(body)) {}

Child::Child(const Arguments& command, int output) : pid_(spawn(command, output)) {}

Child::~Child() {
  if (!ended_) kill();
}

void Child::wait(int options) {
  if (ended_) return;
  const auto changed = TEMP_FAILURE_RETRY(waitpid(pid_, &status_, options));
  ended_ = changed < 0 || (changed == pid_ && !WIFSTOPPED(status_));
}

bool Child::running() {
  wait(WNOHANG);
  return !ended_;
}

void Child::join() {
  wait(0);
  EXPECT_TRUE(status_ == 0) << "child " << pid_ << ' ' << describe(status_);
}

void Child::kill() {
  if (!ended_) ::kill(pid_, SIGKILL);
  wait(0);
  if (!WIFSIGNALED(status_) || WTERMSIG(status_) != SIGKILL) join();
}

void Child::stop() {
  if (!ended_) ::kill(pid_, SIGSTOP);
  wait(WUNTRACED);
}

void Child::resume() {
  if (running()) ::kill(pid_, SIGCONT);
}

void become(const User& user) {
  const pid_t parent = getppid();
  require(setgroups(user.groups.size(), user.groups.data()) == 0, "setgroups");
  require(setgid(user.gid) == 0, "setgid");
  require(setuid(user.uid) == 0, "setuid");
  // A change of user clears both settings.
  prctl(PR_SET_DUMPABLE, 1);
  die_with(parent);
}

void Event::wait(Child& setter) const {
  wait_until([&] { return is_set() || !setter.running(); });
  if (!is_set()) throw std::runtime_error("a child process ended early");
}

}  // namespace arckfs_test
