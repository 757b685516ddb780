// I1: a directory's pages parse, and its names are valid and unique.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>

#include "verifier/checks/checks.h"

namespace arckfs_internal::verifier {
namespace {

bool same_record(Record record, DirectoryPage* other_page, size_t line) {
  if (other_page == nullptr) return false;
  const Record other = record_at((*other_page)[line]);
  NameBuffer name;
  NameBuffer other_name;
  return other.word.bits == record.word.bits && other.name(other_name) == record.name(name);
}

// Compares one directory page with its checkpoint, line by line, since records never move.
Rule check_page(const Difference::Lines& page, Difference& out) {
  for (size_t line = 0, covered = 0; page.now != nullptr && line < page.now->size(); ++line) {
    const Record record = record_at((*page.now)[line]);
    if (record.word.bits == 0) continue;
    ARCKFS_REQUIRE(record.fits(), kBadRecord);
    ARCKFS_REQUIRE(line >= covered, kBadRecord);
    covered = line + record.word.lines();
    if (same_record(record, page.before, line)) continue;
    NameBuffer buffer;
    const Name name(record.name(buffer));
    ARCKFS_REQUIRE(is_valid_name(name.text), kBadName);
    ARCKFS_REQUIRE(record.word.may_name(name), kBadRecord);
    out.names_gained.push_back(record);
  }
  if (page.before != nullptr) {
    for_each_record(*page.before, 0, [&](Record record) {
      if (!same_record(record, page.now, record.line - page.before->data())) {
        out.names_lost.push_back(record);
      }
      return true;
    });
  }
  return Rule::kNone;
}

// Only names that share their length and hash with a new one are read.
bool names_are_unique(const Difference& difference) {
  absl::flat_hash_map<uint32_t, Record> first_with;
  first_with.reserve(difference.names_gained.size());
  for (const Record record : difference.names_gained) first_with[record.word.signature()] = record;

  absl::flat_hash_set<std::string> alike;
  const auto is_unique = [&](Record record) {
    const auto first = first_with.find(record.word.signature());
    if (first == first_with.end() || first->second.line == record.line) return true;
    NameBuffer name;
    NameBuffer first_name;
    return record.name(name) != first->second.name(first_name) &&
           alike.emplace(record.name(name)).second;
  };
  return std::ranges::all_of(difference.directory, [&](const Difference::Lines& page) {
    return page.now == nullptr || for_each_record(*page.now, 0, is_unique);
  });
}

}  // namespace

Rule check_names(Difference& difference) {
  for (const Difference::Lines& page : difference.directory) {
    if (page.changed()) ARCKFS_ALSO(check_page(page, difference));
  }
  ARCKFS_REQUIRE(difference.names_gained.empty() || names_are_unique(difference), kDuplicateName);
  return Rule::kNone;
}

}  // namespace arckfs_internal::verifier
