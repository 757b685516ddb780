// Tracks the lines that are not yet safe, and chooses images from them.
#include "tests/crash/cache.h"

#include <algorithm>
#include <cstring>

namespace arckfs_test {
namespace {

// The line part of the way through a store.
Line torn(const std::vector<Line>& versions, Random& random) {
  const size_t store = random.between(1, versions.size() - 1);
  Line line = versions[store - 1];
  const uint64_t arrived = random.next();
  for (size_t word = 0; word < line.size(); ++word) {
    if ((arrived >> word & 1) != 0) line[word] = versions[store][word];
  }
  return line;
}

}  // namespace

bool same_site(Site a, Site b) { return a.line == b.line && std::strcmp(a.file, b.file) == 0; }

void Cache::play(const TraceEvent& event) {
  if (event.kind == TraceEvent::kStore) {
    std::vector<Line>& versions = unsafe_[event.first].versions;
    if (versions.empty()) versions.push_back(memory_.line(event.first));
    versions.push_back(event.content);
    return memory_.set(event.first, event.content);
  }
  if (ignored_ && same_site(*ignored_, event.site)) return;
  if (event.kind == TraceEvent::kFence) return fence(event.thread);
  for (auto at = unsafe_.lower_bound(event.first);
       at != unsafe_.end() && at->first < event.first + event.lines; ++at) {
    at->second.written_back.emplace_back(event.thread, at->second.versions.size() - 1);
  }
}

void Cache::fence(uint32_t thread) {
  for (auto at = unsafe_.begin(); at != unsafe_.end();) {
    auto& [versions, written_back] = at->second;
    size_t safe = 0;
    for (const auto& [writer, version] : written_back) {
      if (writer == thread) safe = version;
    }
    versions.erase(versions.begin(), versions.begin() + safe);
    std::erase_if(written_back, [&](const auto& entry) { return entry.second <= safe; });
    for (auto& entry : written_back) entry.second -= safe;
    at = versions.size() == 1 ? unsafe_.erase(at) : std::next(at);
  }
}

void Cache::for_each_image(size_t most, Random& random, const std::function<void()>& visit) const {
  size_t prefixes = 1;
  for (const auto& [number, line] : unsafe_) {
    prefixes = std::min(prefixes * line.versions.size(), most + 1);
  }
  if (prefixes <= most) {
    show_every_prefix(prefixes, visit);
  } else {
    show_parts(most / 4, random, visit);
  }
  for (size_t i = 0; i < std::min(prefixes, most) / 2; ++i) show_random(random, visit);
}

void Cache::show(const Choice& choose, const std::function<void()>& visit) const {
  const Excursion excursion(memory_);
  for (const auto& [number, line] : unsafe_) memory_.set(number, choose(number, line.versions));
  visit();
}

void Cache::show_every_prefix(size_t count, const std::function<void()>& visit) const {
  for (size_t image = 0; image < count; ++image) {
    size_t digits = image;
    const auto next_digit = [&](LineNumber, const std::vector<Line>& versions) {
      return versions[std::exchange(digits, digits / versions.size()) % versions.size()];
    };
    show(next_digit, visit);
  }
}

// A missing order shows when one thing arrives alone, or alone fails to. A thing is nothing, a
// page, or a line, and the pages come first because there are fewer.
void Cache::show_parts(size_t most, Random& random, const std::function<void()>& visit) const {
  using Part = std::pair<LineNumber, LineNumber>;  // the first line, and how many
  std::vector<Part> parts{{0, 0}};
  for (const LineNumber size : {LineNumber{ARCKFS_PAGE_LINES}, LineNumber{1}}) {
    const size_t start = parts.size();
    for (const auto& [number, line] : unsafe_) {
      const Part part{number - number % size, size};
      if (part != parts.back()) parts.push_back(part);
    }
    for (size_t i = start; i < std::min(parts.size(), most); ++i) {
      std::swap(parts[i], parts[random.between(i, parts.size() - 1)]);
    }
  }
  parts.resize(std::clamp<size_t>(most, 1, parts.size()));
  for (const Part& part : parts) {
    for (const bool arrives : {true, false}) {
      const auto choose = [&](LineNumber number, const std::vector<Line>& versions) {
        return (number - part.first < part.second) == arrives ? versions.back() : versions.front();
      };
      show(choose, visit);
    }
  }
}

void Cache::show_random(Random& random, const std::function<void()>& visit) const {
  const uint64_t eighths_kept = random.between(1, 7);
  const auto choose = [&](LineNumber, const std::vector<Line>& versions) {
    if (random.below(8) < eighths_kept) return versions.back();
    return random.one_in(3) ? torn(versions, random) : versions[random.below(versions.size() - 1)];
  };
  show(choose, visit);
}

std::string Cache::describe_losses() const {
  constexpr size_t kMostListed = 24;
  std::string text;
  size_t listed = 0;
  for (const auto& [number, line] : unsafe_) {
    if (++listed > kMostListed) return text + " ... of " + std::to_string(unsafe_.size());
    const size_t kept =
        std::ranges::find(line.versions, memory_.line(number)) - line.versions.begin();
    text += " " + std::to_string(number / ARCKFS_PAGE_LINES) + ":" +
            std::to_string(number % ARCKFS_PAGE_LINES) + "=" +
            (kept == line.versions.size()
                 ? "torn"
                 : std::to_string(kept) + "/" + std::to_string(line.versions.size() - 1));
  }
  return text;
}

}  // namespace arckfs_test
