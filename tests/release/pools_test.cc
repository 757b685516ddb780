// A pool that any release wrote opens whole. The archives never change; make_pools.cc made them.
#include <filesystem>
#include <fstream>

#include "corestate/format/format.h"
#include "tests/release/listing.h"
#include "tests/support/command.h"

namespace arckfs_test {
namespace {

struct ReleasedPool : testing::TestWithParam<std::tuple<int, std::string>> {
  ReleasedPool() {
    const auto& [format, moment] = GetParam();
    run({"tar", "--no-same-owner", "-xf", POOLS "/format-" + std::to_string(format) + ".tar.xz",
         "-C", home.path()});
    path = home.path() + '/' + moment + "/pool";
    listing = (std::ostringstream() << std::ifstream(home.path() + "/listing").rdbuf()).str();
  }

  void expect_whole() const {
    TempPool pool(Served{path});
    pool.expect_rollbacks(2);
    EXPECT_EQ(listing_of(Client(pool)), listing);
    expect_clean(path);
  }

  TempDirectory home;
  std::string path;
  std::string listing;
};

INSTANTIATE_TEST_SUITE_P(Format, ReleasedPool,
                         testing::Combine(testing::Range(1, ARCKFS_FORMAT_VERSION + 1),
                                          testing::Values("at-work", "in-recovery")),
                         [](const auto& test) {
                           const bool again = std::get<1>(test.param) == "in-recovery";
                           return std::to_string(std::get<0>(test.param)) +
                                  (again ? "CutInRecovery" : "CutAtWork");
                         });

TEST_P(ReleasedPool, OpensWithAllThatItsWritersFinished) { expect_whole(); }

TEST_P(ReleasedPool, PassesFsckBeforeAnyProgramHasOpenedIt) {
  expect_clean(path);
  expect_whole();
}

TEST_P(ReleasedPool, CanBeGrownAndFilledAndStaysWhole) {
  run({built("arckfs"), "grow", path, "--size", "32M"});
  {
    TempPool pool(Served{path});
    pool.expect_rollbacks(2);
    const Client client(pool);
    const std::string text = pattern(1, 40 * kMiB);
    client.create("new", text);
    EXPECT_TRUE(Client(pool).read("new") == text);
    client.root().unlink("new").value();
  }
  expect_whole();
}

}  // namespace
}  // namespace arckfs_test
