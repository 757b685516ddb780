// Runs a test's body, or any command, under `arckfs run` on a fresh pool.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/client.h"
#include "tests/support/temp_pool.h"

// The body runs in a preloaded copy of this program, whose working directory is the pool's root.
#define PRELOADED_TEST(suite, name)                                  \
  void suite##name##Body();                                          \
  TEST(suite, name) { ::arckfs_test::preloaded(suite##name##Body); } \
  void suite##name##Body()

// The same for a test that needs the net, or the loader, which stands on that.
#define LOADER_TEST(suite, name)                                                        \
  void suite##name##Body();                                                             \
  TEST(suite, name) {                                                                   \
    if (!::arckfs_test::has_net()) GTEST_SKIP() << "there is no syscall user dispatch"; \
    ::arckfs_test::preloaded(suite##name##Body);                                        \
  }                                                                                     \
  void suite##name##Body()

// For a call that returns -1 and sets errno.
#define EXPECT_ERRNO(call, code) \
  EXPECT_EQ(::arckfs_test::error_name((call) == -1 ? errno : 0), ::arckfs_test::error_name(code))
#define EXPECT_WORKS(call) EXPECT_ERRNO(call, 0)

namespace arckfs_test {

// The pool appears as "m" in the directory that holds it, where the command starts. An exit status
// of 77 skips the test, and any other but 0 fails it. The options are those of `arckfs run`.
void run_on(const TempPool& pool, const std::vector<std::string>& command,
            const Arguments& options = {});

void preloaded(void (*body)(), const Arguments& options = {});

bool has_net();

// Absolute paths, for a preloaded body.
std::string in_pool(const std::string& name = "");
std::string on_host(const std::string& name);

// These throw if they fail.
int create(const std::string& path, std::string_view data = "", int flags = 0);
void put(int descriptor, std::string_view data);
std::string get(int descriptor, size_t bytes);
std::string contents_of(const std::string& path);
// What a shell command prints.
std::string output_of(const std::string& command);

// Installs a seccomp filter that gives that answer to one call.
void answer_call(long number, uint32_t answer);

// The exit status of a child, or -1 if it was killed.
int wait_for(pid_t child);

}  // namespace arckfs_test
