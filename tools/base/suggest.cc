#include "tools/base/suggest.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace arckfs_internal::tools {
namespace {

// How many letters must be added, dropped, changed or swapped with a neighbour.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                       cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = std::min(best, cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string bare_word(const std::string& word) {
  return absl::AsciiStrToLower(word.substr(std::min(word.find_first_not_of('-'), word.size())));
}

}  // namespace

std::string suggest(const std::string& typed, const std::vector<std::string>& known) {
  const std::string word = bare_word(typed);
  std::string advice;
  size_t least = std::min<size_t>(word.size() / 2, 3) + 1;
  for (const std::string& candidate : known) {
    const std::string name = bare_word(candidate);
    const size_t distance =
        word.size() > 1 && name.starts_with(word) ? 0 : edit_distance(word, name);
    if (distance < least) {
      least = distance;
      advice = " (did you mean '" + candidate + "'?)";
    }
  }
  return advice;
}

}  // namespace arckfs_internal::tools
