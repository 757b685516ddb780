// Sizes as people type and read them.
#include "tools/base/size.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>
#include <string_view>

#include "corestate/device/superblock.h"
#include "tools/base/memory.h"
#include "tools/base/messages.h"

namespace arckfs_internal::tools {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

// The power of two that a unit stands for.
std::optional<int> unit_exponent(const std::string& unit) {
  if (unit.empty() || unit == "B") return 0;
  const size_t prefix = kPrefixes.find(unit[0]);
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos ||
      !(rest.empty() || rest == "B" || rest == "I" || rest == "IB"))
    return {};
  return 10 * (prefix + 1);
}

Failure bad_size(const std::string& text, const std::string& why) {
  return {EINVAL, "'" + text + "' " + why};
}

// Reads `size`, which is what the user's `text` has after any sign.
Result<uint64_t> parse_unsigned_size(const std::string& text, std::string size) {
  absl::StripAsciiWhitespace(&size);
  if (const size_t comma = size.find(','); comma != size.npos) {
    if (std::strspn(&size[comma + 1], "0123456789") == 3) {
      return bad_size(
          text,
          "is ambiguous: the comma may mark thousands or a fraction; leave it out, or use a point");
    }
    size[comma] = '.';
  }
  double number = 0;
  const auto [rest, error] =
      std::from_chars(size.data(), size.data() + size.size(), number, std::chars_format::fixed);
  const std::string unit = absl::AsciiStrToUpper(absl::StripLeadingAsciiWhitespace(rest));
  const std::optional<int> exponent = unit_exponent(unit);
  if (error == std::errc::invalid_argument || (!exponent && unit != "%") ||
      !(absl::ascii_isdigit(size[0]) || size[0] == '.')) {
    return bad_size(text, "is not a size such as 512M, 4GiB, 1.5T or 10%");
  }
  // A double is exact up to 8 PiB, far beyond the largest pool.
  const double bytes = exponent ? std::ldexp(number, *exponent) : number * usable_memory() / 100;
  if (error != std::errc{} || bytes >= 0x1p63) return bad_size(text, "is too large");
  if (bytes < 1) return bad_size(text, "is less than a byte");
  const auto whole = static_cast<uint64_t>(bytes);
  return exponent ? whole : std::max(whole & -kHugePageBytes, kMinPoolBytes);
}

}  // namespace

Result<uint64_t> parse_size(const std::string& text) {
  if (text.starts_with('+'))
    return bad_size(text, "is not a size but a step, which only 'arckfs grow' takes");
  return parse_unsigned_size(text, text);
}

Result<NewSize> parse_new_size(const std::string& text) {
  if (text.starts_with('-')) return bad_size(text, "is negative, and a pool cannot shrink");
  const bool is_step = text.starts_with('+');
  if (is_step && text.find('%') != text.npos) {
    return bad_size(text,
                    "is ambiguous: a share of memory, or of the pool? Give a step such as +64M");
  }
  ASSIGN_OR_RETURN(bytes, parse_unsigned_size(text, text.substr(is_step ? 1 : 0)));
  return NewSize{bytes, is_step};
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double number = bytes / 1024.0;
  size_t prefix = 0;
  for (; number >= 1024; ++prefix) number /= 1024;
  return fmt::format("{:.4g} {}iB", number, kPrefixes[prefix]);
}

}  // namespace arckfs_internal::tools
