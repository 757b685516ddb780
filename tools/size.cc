// Sizes as people type and read them.
#include "tools/size.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

namespace arckfs_internal {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

// The power of two that a unit stands for.
std::optional<int> unit_exponent(const std::string& unit) {
  if (unit.empty() || unit == "B") return 0;
  const size_t prefix = kPrefixes.find(unit[0]);
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "B" || rest == "IB")) return {};
  return 10 * (prefix + 1);
}

}  // namespace

Result<uint64_t> parse_size(const std::string& text) {
  double number = 0;
  const auto [unit, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  const std::optional<int> exponent =
      unit_exponent(absl::AsciiStrToUpper(absl::StripLeadingAsciiWhitespace(unit)));
  if (error == std::errc::invalid_argument || !exponent || !absl::ascii_isdigit(text[0])) {
    return Failure{EINVAL, "'" + text + "' is not a size such as 512M, 4GiB or 1.5T"};
  }
  // A double is exact up to 8 PiB, far beyond the largest pool.
  const double bytes = std::ldexp(number, *exponent);
  if (error != std::errc{} || bytes >= 0x1p63)
    return Failure{ERANGE, "'" + text + "' is too large"};
  if (bytes < 1) return Failure{ERANGE, "'" + text + "' is less than a byte"};
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double number = bytes / 1024.0;
  size_t prefix = 0;
  for (; number >= 1024; ++prefix) number /= 1024;
  return fmt::format("{:.4g} {}iB", number, kPrefixes[prefix]);
}

}  // namespace arckfs_internal
