#include "tools/base/layout.h"

#include <fmt/core.h>

namespace arckfs_internal::tools {

std::string counted(uint64_t count, const char* one, const char* many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string format_duration(uint64_t ns) {
  if (ns == 0) return "0";
  if (ns < 999'500) return fmt::format("{:.3g} us", ns / 1e3);
  return ns < 999'500'000 ? fmt::format("{:.3g} ms", ns / 1e6) : fmt::format("{:.2f} s", ns / 1e9);
}

std::string format_table(TextTable rows) {
  for (size_t column = 0; column + 1 < rows[0].size(); ++column) {
    const bool left = rows[0][column].starts_with('<');
    rows[0][column].erase(0, left ? 1 : 0);
    size_t width = 0;
    for (const auto& row : rows) width = std::max(width, row[column].size());
    for (auto& row : rows) {
      row[column] = left ? fmt::format("{:<{}}  ", row[column], width)
                         : fmt::format("{:>{}}  ", row[column], width);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (const std::string& cell : row) text += cell;
    text += '\n';
  }
  return text;
}

}  // namespace arckfs_internal::tools
