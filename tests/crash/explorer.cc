// Plays a recorded workload into the cache model, stopping before each fence.
#include "tests/crash/explorer.h"

#include <algorithm>
#include <filesystem>

namespace arckfs_test {
namespace {

void check_among(const std::vector<Tree>& allowed, const Tree& found) {
  if (std::ranges::any_of(allowed, [&](const Tree& tree) { return matches(tree, found); })) return;
  std::string text = "the tree is in no allowed state\n";
  for (const Tree& tree : allowed) text += " against one:\n" + differences(tree, found);
  throw Violation(text);
}

}  // namespace

// The compiler may have been given the file by any path, so this finds the end of it that is ours.
std::string name_of(Site site) {
  const std::string path = "/" + std::string(site.file);
  size_t slash = path.rfind('/');
  while (slash != 0 && !std::filesystem::exists(ARCKFS_SOURCE_DIR + path.substr(slash))) {
    slash = path.rfind('/', slash - 1);
  }
  return path.substr(slash + 1) + ":" + std::to_string(site.line);
}

std::string describe_cut(const Cache& cache, const TraceEvent* before) {
  return "a cut " +
         (before != nullptr ? "before the fence at " + name_of(before->site) : "at the end") +
         ", with these stores kept (page:line):" + cache.describe_losses();
}

Explorer::Explorer(Memory& memory, const Workload& workload, Tally& tally)
    : memory_(memory), tally_(tally), history_(record(memory, workload)), inspector_(memory) {
  note_sites(history_.trace);
}

void Explorer::explore(uint64_t seed, const Effort& effort, std::optional<Site> ignored) {
  random_ = Random(seed);
  effort_ = effort;
  ignored_ = ignored;
  const Excursion excursion(memory_);
  Cache cache(memory_, ignored);
  const std::span<const TraceEvent> events = history_.trace;
  size_t played = history_.setup_end;
  for (const TraceEvent& event : events.first(played)) cache.play(event);
  for (const Stretch& stretch : history_.stretches) {
    const Level level{stretch, stretch.operation->label, false};
    in_context([&] { walk(cache, events.subspan(played, stretch.end - played), level); },
               [&] { return "in " + stretch.operation->text; });
    played = stretch.end;
  }
  memory_.check_all_recorded();
}

void Explorer::walk(Cache& cache, std::span<const TraceEvent> events, const Level& level) {
  static const std::string after_a_kill = "(recovery after a kill)";
  for (const TraceEvent& event : events) {
    if (event.kind == TraceEvent::kFence) {
      cut(cache, level, &event);
      if (!level.deeper && level.stretch.outlasts_a_kill && effort_.kill_odds != 0 &&
          random_.one_in(effort_.kill_odds)) {
        in_context([&] { cut_recovery(cache, level.stretch.allowed, after_a_kill); },
                   [&] { return "after a kill before the fence at " + name_of(event.site); });
      }
    }
    cache.play(event);
  }
  cut(cache, level, nullptr);
}

// `before` is a fence, or null at the end of the stretch.
void Explorer::cut(const Cache& cache, const Level& level, const TraceEvent* before) {
  static const std::string after_a_cut = "(recovery after a cut)";
  const auto& allowed = before != nullptr ? level.stretch.allowed : level.stretch.afterwards;
  const auto check = [&] {
    tally_.count(memory_.hash(), level.label);
    const Tree& found = inspector_.inspect();
    check_among(allowed, found);
    if (before == nullptr && found.salvage.size() < allowed.front().salvage.size()) {
      throw Violation("lost+found lacks a file, though the rollback was not cut");
    }
    if (!level.deeper && effort_.recovery_odds != 0 && random_.one_in(effort_.recovery_odds)) {
      cut_recovery(Cache(memory_, ignored_), allowed, after_a_cut);
    }
  };
  const auto where = [&] {
    return (level.deeper ? "in recovery, " : "") + describe_cut(cache, before);
  };
  cache.for_each_image(level.deeper ? effort_.deeper_images : effort_.images, random_,
                       [&] { in_context(check, where); });
}

void Explorer::cut_recovery(Cache cache, const std::vector<Tree>& allowed,
                            const std::string& label) {
  Trace trace;
  Tree recovered = inspector_.inspect(&trace);
  check_among(allowed, recovered);
  recovered.mtimes.clear();
  note_sites(trace);
  const Stretch recovery{nullptr, trace.size(), allowed, {std::move(recovered)}};
  const Excursion excursion(memory_);
  walk(cache, trace, {recovery, label, true});
}

void Explorer::note_sites(const Trace& trace) {
  for (const TraceEvent& event : trace) {
    if (event.kind == TraceEvent::kStore) continue;
    const auto is_it = [&](Site site) { return same_site(site, event.site); };
    if (std::ranges::none_of(sites_, is_it)) sites_.push_back(event.site);
  }
}

}  // namespace arckfs_test
