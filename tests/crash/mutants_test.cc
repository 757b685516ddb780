// Shows that the explorer bites: without any one fence or write-back, some workload fails.
//
// A mutant needs no rebuild. The cache model ignores the steps that were asked for at one site.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>

#include "tests/crash/explorer.h"
#include "tests/crash/workloads.h"

namespace arckfs_test {
namespace {

// The sites in these must all be reached. Elsewhere, those that are reached are mutated.
constexpr std::array kSearched{"corestate/", "libfs/", "verifier/settle/"};

// The end of the one line whose fence is only for speed: the commit that follows it starts with
// another, on the same thread.
constexpr std::string_view kForSpeed = "// here, since every other commit waits for the next one";

// Fixed, so that whether a mutant dies is no matter of luck.
constexpr uint64_t kSeed = 1;

std::vector<std::string> lines_of(const std::string& file) {
  std::ifstream in(ARCKFS_SOURCE_DIR "/" + file);
  std::vector<std::string> lines;
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

std::set<std::string> sites_in_the_source() {
  const std::regex step(
      R"((pool_?|medium_?|medium\(\))\.(fence|write_back|take_over|store|copy|zero)\()");
  std::set<std::string> sites;
  for (const char* top : {"corestate", "libfs", "verifier"}) {
    const std::filesystem::path source = ARCKFS_SOURCE_DIR;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source / top)) {
      const std::string file = entry.path().lexically_relative(source);
      const auto covers = [&](const char* start) { return file.starts_with(start); };
      if (!entry.is_regular_file() || std::ranges::none_of(kSearched, covers)) continue;
      if (file == "corestate/device/storage.cc") continue;       // tools_test.cc hunts there
      if (file == "verifier/settle/mapped_stores.cc") continue;  // some are for msync alone
      int number = 0;
      for (const std::string& line : lines_of(file)) {
        ++number;
        if (line.ends_with(", site);")) continue;  // it is its callers' step
        if (std::regex_search(line, step)) sites.insert(name_of({file.c_str(), number}));
      }
    }
  }
  return sites;
}

std::string text_at(const std::string& site) {
  const size_t colon = site.rfind(':');
  return lines_of(site.substr(0, colon)).at(std::stoul(site.substr(colon + 1)) - 1);
}

class Hunt {
 public:
  // Tries each mutant that is still alive, if the workload reaches its site.
  void try_on(const Workload& workload, const Effort& effort) {
    Explorer explorer(memory_, workload, tally_);
    // A failure means nothing unless this passes. It also finds the sites that recovery reaches.
    const auto explore_unchanged = [&] { explorer.explore(kSeed, effort); };
    if (effort.kill_odds != 0) explore_unchanged();
    for (const Site site : std::vector(explorer.sites())) {
      const std::string name = name_of(site);
      if (name.starts_with("tests/")) continue;
      std::string& killer = killers[name];
      if (!killer.empty()) continue;
      try {
        explorer.explore(kSeed, effort, site);
      } catch (const Violation&) {
        explore_unchanged();
        killer = workload.name;
      }
    }
  }

  // For each site that was reached, the first workload that failed without it, if one did.
  std::map<std::string, std::string> killers;

 private:
  Memory memory_;
  Tally tally_;
};

TEST(Mutants, EveryFenceAndWriteBackIsMissedWhenIgnored) {
  Hunt hunt;
  for (const Workload& workload : kill_cases()) hunt.try_on(workload, {8, 8, 0, 1});
  // Backwards, since recycled pages show the most.
  for (const std::vector<Workload>& workloads : {single_moves(), special_cases()}) {
    for (auto at = workloads.rbegin(); at != workloads.rend(); ++at)
      hunt.try_on(*at, {16, 0, 0, 0});
  }
  for (const std::vector<Workload>& steps : stuck_calls())
    hunt.try_on(steps.front(), {16, 0, 0, 0});
  for (const Workload& workload : long_verdicts()) hunt.try_on(workload, {4, 0, 0, 0});

  size_t killed = 0;
  for (const auto& [site, killer] : hunt.killers) {
    if (text_at(site).ends_with(kForSpeed)) {
      EXPECT_EQ(killer, "") << site << " is needed after all";
    } else if (killer.empty()) {
      ADD_FAILURE() << "nothing fails without " << site
                    << "; either a workload is missing, or the step is redundant\n"
                    << text_at(site);
    } else {
      ++killed;
      std::cout << site << " is missed by: " << killer << '\n';
    }
  }
  std::cout << killed << " of " << hunt.killers.size() << " mutants were killed\n";

  const std::set<std::string> sites = sites_in_the_source();
  EXPECT_FALSE(sites.empty());
  for (const std::string& site : sites) {
    EXPECT_TRUE(hunt.killers.contains(site)) << "nothing reaches " << site << '\n' << text_at(site);
  }
}

}  // namespace
}  // namespace arckfs_test
