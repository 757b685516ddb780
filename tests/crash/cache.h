// The persistence model: which stores a power cut may still take away.
//
// Stores to one line reach the medium in order, and one of several words may stop at any subset of
// them. Lines are independent. A store is safe once a thread has written its line back and that
// same thread has fenced.
#pragma once

#include <functional>
#include <map>

#include "tests/crash/memory.h"
#include "tests/support/seed.h"

namespace arckfs_test {

bool same_site(Site a, Site b);

class Cache {
 public:
  // The memory holds what the medium does. Steps asked for at `ignored` have no effect.
  Cache(Memory& memory, std::optional<Site> ignored) : memory_(memory), ignored_(ignored) {}

  // Afterwards the memory holds what the processor sees.
  void play(const TraceEvent& event);

  // Calls visit() with the memory holding each of the images that a cut could leave now: all those
  // that keep whole stores, if there are at most `most`, or else about that many; and torn ones.
  void for_each_image(size_t most, Random& random, const std::function<void()>& visit) const;

  // Which unsafe lines the memory now differs in from what the processor sees.
  std::string describe_losses() const;

 private:
  struct Unsafe {
    std::vector<Line> versions;  // the medium's, then the line after each store
    std::vector<std::pair<uint32_t, size_t>> written_back;  // by which thread, up to which version
  };
  using Choice = std::function<Line(LineNumber, const std::vector<Line>&)>;

  void fence(uint32_t thread);
  void show(const Choice& choose, const std::function<void()>& visit) const;
  void show_every_prefix(size_t count, const std::function<void()>& visit) const;
  void show_parts(size_t most, Random& random, const std::function<void()>& visit) const;
  void show_random(Random& random, const std::function<void()>& visit) const;

  Memory& memory_;
  const std::optional<Site> ignored_;
  std::map<LineNumber, Unsafe> unsafe_;
};

}  // namespace arckfs_test
