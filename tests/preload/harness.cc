// Starts preloaded processes, and gives their bodies a shorthand.
#include "tests/preload/harness.h"

#include <linux/filter.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdio>
#include <filesystem>

namespace arckfs_test {
namespace {

constexpr int kSkipped = 77;
constexpr const char* kInnerVariable = "ARCKFS_TEST_PRELOADED";

[[noreturn]] void become_command(const TempPool& pool, const std::vector<std::string>& command,
                                 const Arguments& options) {
  const std::string at = pool.directory() + "/m";
  std::vector<const char*> words{ARCKFS_COMMAND,      "run",  "--pool",
                                 pool.path().c_str(), "--at", at.c_str()};
  for (const std::string& option : options) words.push_back(option.c_str());
  words.push_back("--");
  for (const std::string& word : command) words.push_back(word.c_str());
  words.push_back(nullptr);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  umask(022);
  setenv(kInnerVariable, "1", 1);
  setenv("HELPERS", HELPERS, 1);
  setenv("ARCKFS_SITES", ARCKFS_COMMAND "-sites", 1);  // and not in the user's own cache
  setenv("ARCKFS", ARCKFS_COMMAND, 1);
  setenv("TESTS", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  if (chdir(pool.directory().c_str()) == 0) execv(words[0], const_cast<char**>(words.data()));
  _exit(127);
}

std::string read_to_end(int descriptor) {
  std::string all;
  for (std::string part; !(part = get(descriptor, 65536)).empty();) all += part;
  return all;
}

}  // namespace

void run_on(const TempPool& pool, const std::vector<std::string>& command,
            const Arguments& options) {
  std::fflush(nullptr);
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) become_command(pool, command, options);
  const int status = wait_for(child);
  if (status == kSkipped) GTEST_SKIP() << "the reason is above";
  EXPECT_EQ(status, 0);
}

void preloaded(void (*body)(), const Arguments& options) {
  if (getenv(kInnerVariable) == nullptr) {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    run_on(TempPool(),
           {std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief",
            std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()},
           options);
    return;
  }
  require(chdir(in_pool().c_str()) == 0, "chdir");
  body();
  std::fflush(nullptr);
  if (testing::Test::HasFailure()) _exit(1);
  _exit(testing::Test::IsSkipped() ? kSkipped : 0);
}

bool has_net() {
  return getenv(kInnerVariable) != nullptr ||
         prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0;
}

std::string in_pool(const std::string& name) {
  static const std::string at = getenv("ARCKFS_AT");
  return name.empty() ? at : at + "/" + name;
}

std::string on_host(const std::string& name) {
  return std::filesystem::path(in_pool()).parent_path() / name;
}

int create(const std::string& path, std::string_view data, int flags) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | flags, 0666);
  require(descriptor >= 0, "create " + path);
  put(descriptor, data);
  return descriptor;
}

void put(int descriptor, std::string_view data) {
  require(write(descriptor, data.data(), data.size()) == std::ssize(data), "write");
}

std::string get(int descriptor, size_t bytes) {
  std::string data(bytes, '\0');
  const ssize_t count = read(descriptor, data.data(), bytes);
  require(count >= 0, "read");
  data.resize(count);
  return data;
}

std::string contents_of(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY);
  require(descriptor >= 0, "open " + path);
  std::string all = read_to_end(descriptor);
  close(descriptor);
  return all;
}

std::string output_of(const std::string& command) {
  FILE* stream = popen(command.c_str(), "r");
  require(stream != nullptr, "popen");
  std::string all = read_to_end(fileno(stream));
  pclose(stream);
  return all;
}

void answer_call(long number, uint32_t answer) {
  std::array<sock_filter, 4> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, answer),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "seccomp");
}

int wait_for(pid_t child) {
  int status = 0;
  require(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child, "waitpid");
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace arckfs_test
