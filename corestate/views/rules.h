// The ways in which a file can fail verification. The pool stores these numbers, and status shows
// them.
#pragma once

#include <array>
#include <cstdint>

namespace arckfs_internal {

enum class Rule : uint32_t {
  kNone = 0,
  kBadType = 1,
  kBadSize = 2,
  kSpareBits = 3,
  kBadEntry = 4,
  kBadRecord = 5,
  kBadName = 6,
  kDuplicateName = 7,
  kForeignPage = 8,
  kPageUsedTwice = 9,
  kForeignInode = 10,
  kWrongType = 11,
  kExtraName = 12,
  kDirectoryMoved = 13,
  kDirectoryRemoved = 14,
  kForgedOwner = 15,
  kForgedGeneration = 16,
  kForgedDevice = 17,
  kFixedField = 18,
  kSticky = 19,
  kReserveSpent = 20,
};

inline constexpr std::array kRuleNames{
    "none",
    "I1: invalid type or mode",
    "I1: invalid size",
    "I1: spare bits are set",
    "I1: invalid index entry",
    "I1: malformed directory record",
    "I1: invalid name",
    "I1: duplicate name",
    "I2: page is not this file's",
    "I2: page is used twice",
    "I2: name leads to no inode of this client",
    "I3: name has the wrong type",
    "I3: file gained a name",
    "I3: directory left its parent",
    "I3: directory was removed unchecked",
    "I4: forged owner",
    "I4: forged generation",
    "I4: device made without privilege",
    "I4: owner, mode or generation was rewritten",
    "I4: name taken from a sticky directory",
    "I4: the reserve was spent on growth",
};
static_assert(kRuleNames.size() == static_cast<size_t>(Rule::kReserveSpent) + 1);

constexpr const char* name_of(Rule rule) {
  const auto number = static_cast<size_t>(rule);
  return number < kRuleNames.size() ? kRuleNames[number] : "unknown rule";
}

}  // namespace arckfs_internal
