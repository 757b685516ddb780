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

// Compares one directory page with its verified contents, line by line, since records never move.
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
    out.names_gained.push_back({record, position_of(page.index, line)});
  }
  if (page.before != nullptr) {
    for_each_record(*page.before, 0, [&](Record record) {
      const size_t line = record.line - page.before->data();
      if (!same_record(record, page.now, line))
        out.names_lost.push_back({record, position_of(page.index, line)});
      return true;
    });
  }
  return Rule::kNone;
}

// Only names that share their length and hash with a new one are read. With an index, no old name
// is looked at unless it may be the same.
bool names_are_unique(const Pool& pool, const std::optional<NameIndex>& index,
                      const Difference& difference) {
  absl::flat_hash_map<uint32_t, Record> first_with;
  first_with.reserve(difference.names_gained.size());
  for (const Entry& gained : difference.names_gained)
    first_with[gained.record.word.signature()] = gained.record;

  absl::flat_hash_set<std::string> alike;
  const auto is_unique = [&](const Entry& entry) {
    const Record record = entry.record;
    const auto first = first_with.find(record.word.signature());
    if (first == first_with.end() || first->second.line == record.line) return true;
    NameBuffer name;
    NameBuffer first_name;
    return record.name(name) != first->second.name(first_name) &&
           alike.emplace(record.name(name)).second;
  };
  if (!index) return DirectoryView(pool, difference.inode).for_each(is_unique);
  return std::ranges::all_of(difference.names_gained, [&](const Entry& gained) {
    NameBuffer name;
    return is_unique(gained) &&
           !index->find(Name(gained.record.name(name)), gained.record.line).record;
  });
}

}  // namespace

Rule check_names(const Pool& pool, const std::optional<NameIndex>& index, Difference& difference) {
  for (const Difference::Lines& page : difference.directory)
    ARCKFS_ALSO(check_page(page, difference));
  ARCKFS_REQUIRE(difference.names_gained.empty() || names_are_unique(pool, index, difference),
                 kDuplicateName);
  return Rule::kNone;
}

}  // namespace arckfs_internal::verifier
