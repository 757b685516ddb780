// Reads ARCKFS_SEED and ARCKFS_LONG.
#include "tests/support/seed.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <string>

namespace arckfs_test {

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread sets one
  return value != nullptr ? value : "";
}

uint64_t test_seed() {
  const std::string given = variable("ARCKFS_SEED");
  const uint64_t seed = given.empty() ? std::random_device()() : std::stoull(given, nullptr, 0);
  std::cout << "replay with: " << (long_run() ? "ARCKFS_LONG=1 " : "") << "ARCKFS_SEED=" << seed
            << ' ' << program_invocation_name;
  if (const auto* test = testing::UnitTest::GetInstance()->current_test_info()) {
    std::cout << " --gtest_filter=" << test->test_suite_name() << '.' << test->name();
  }
  std::cout << '\n' << std::flush;
  return seed;
}

bool long_run() { return variable("ARCKFS_LONG") == "1"; }

}  // namespace arckfs_test
