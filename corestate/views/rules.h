// The ways in which a file can fail verification. The pool stores these numbers, and status shows
// them.
#pragma once

#include <cstdint>

namespace arckfs_internal::inline corestate {

// Each rule, with its number, which never changes, and its words for a person.
// clang-format off
#define ARCKFS_RULES(RULE) \
  RULE(kNone, 0, "none") \
  RULE(kBadType, 1, "I1: invalid type or mode") \
  RULE(kBadSize, 2, "I1: invalid size") \
  RULE(kSpareBits, 3, "I1: spare bits are set") \
  RULE(kBadEntry, 4, "I1: invalid index entry") \
  RULE(kBadRecord, 5, "I1: malformed directory record") \
  RULE(kBadName, 6, "I1: invalid name") \
  RULE(kDuplicateName, 7, "I1: duplicate name") \
  RULE(kForeignPage, 8, "I2: page is not this file's") \
  RULE(kPageUsedTwice, 9, "I2: page is used twice") \
  RULE(kForeignInode, 10, "I2: name leads to no inode of this client") \
  RULE(kWrongType, 11, "I3: name has the wrong type") \
  RULE(kExtraName, 12, "I3: file gained a name") \
  RULE(kDirectoryMoved, 13, "I3: directory left its parent") \
  RULE(kDirectoryRemoved, 14, "I3: directory was removed unchecked") \
  RULE(kForgedOwner, 15, "I4: forged owner") \
  RULE(kForgedGeneration, 16, "I4: forged generation") \
  RULE(kForgedDevice, 17, "I4: device made without privilege") \
  RULE(kFixedField, 18, "I4: owner, mode or generation was rewritten") \
  RULE(kSticky, 19, "I4: name taken from a sticky directory") \
  RULE(kReserveSpent, 20, "I4: the reserve was spent on growth") \
  RULE(kNoPermit, 21, "I4: mode changed without a permit")
// clang-format on

#define ARCKFS_RULE_NUMBER(rule, number, words) rule = number,
enum class Rule : uint32_t { ARCKFS_RULES(ARCKFS_RULE_NUMBER) };

#define ARCKFS_RULE_WORDS(rule, number, words) \
  if (broken == Rule::rule) return words;
constexpr const char* name_of(Rule broken) {
  ARCKFS_RULES(ARCKFS_RULE_WORDS)
  return "unknown rule";
}

}  // namespace arckfs_internal::inline corestate
