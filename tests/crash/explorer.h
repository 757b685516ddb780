// Cuts the power at every fence of a workload, and checks what each image recovers to.
//
// It also goes one level deeper, in two ways. It cuts the power again during the recovery of an
// image. And it kills every process, which leaves the cache as it is, and cuts the power during and
// after the recovery from that. Either way, what recovery has shown to a client must then last.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "tests/crash/cache.h"
#include "tests/crash/inspector.h"

namespace arckfs_test {

struct Effort {
  size_t images;           // at each fence of the workload
  size_t deeper_images;    // at each fence of a recovery
  uint64_t recovery_odds;  // one image in this many has its recovery cut; zero for none
  uint64_t kill_odds;      // one fence in this many has a kill before it; zero for none
};

// Counts images by their content, each under the operation that first left it.
class Tally {
 public:
  void count(uint64_t hash, const std::string& label) {
    by_label_[label] += seen_.insert(hash).second ? 1 : 0;
  }
  size_t total() const { return seen_.size(); }
  const std::map<std::string, uint64_t>& by_label() const { return by_label_; }

 private:
  absl::flat_hash_set<uint64_t> seen_;
  std::map<std::string, uint64_t> by_label_;
};

// Every function throws a Violation that says where the cut fell and what was wrong.
class Explorer {
 public:
  // Records the workload, which must outlive the explorer.
  Explorer(Memory& memory, const Workload& workload, Tally& tally);

  // With `ignored`, as if the product lacked the fence or write-back at that site.
  void explore(uint64_t seed, const Effort& effort, std::optional<Site> ignored = std::nullopt);

  // Where the workload, and the recoveries that were cut so far, fenced and wrote back.
  const std::vector<Site>& sites() const { return sites_; }

 private:
  struct Level {
    const Stretch& stretch;
    const std::string& label;
    bool deeper;
  };

  void walk(Cache& cache, std::span<const TraceEvent> events, const Level& level);
  void cut(const Cache& cache, const Level& level, const TraceEvent* before);
  void cut_recovery(Cache cache, const std::vector<Tree>& allowed, const std::string& label);
  void note_sites(const Trace& trace);

  Memory& memory_;
  Tally& tally_;
  const History history_;
  Inspector inspector_;
  std::vector<Site> sites_;
  Random random_{0};
  Effort effort_{};
  std::optional<Site> ignored_;
};

// From the top of the source tree, such as "libfs/file/write.cc:44".
std::string name_of(Site site);

// Of the image that the cache is showing. `before` is a fence, or null at the end.
std::string describe_cut(const Cache& cache, const TraceEvent* before);

// Puts where() in front of a Violation from step().
template <typename Step, typename Where>
void in_context(Step step, Where where) {
  try {
    step();
  } catch (const Violation& violation) {
    throw Violation(where() + "\n" + violation.what());
  }
}

}  // namespace arckfs_test
