#include "tests/storm/sheets.h"

#include "corestate/format/format.h"
#include "tests/support/edits.h"

namespace arckfs_test {
namespace {

// A checkpoint copies each leaf, and an acceptance has two records or more for each stamp.
constexpr size_t kLeaves = 220;
constexpr size_t kStampsInLeaf = 4;
constexpr size_t kStamps = kLeaves * kStampsInLeaf;

off_t place_of(size_t stamp) {
  const size_t page = stamp / kStampsInLeaf * ARCKFS_LEAF_ENTRIES + stamp % kStampsInLeaf;
  return static_cast<off_t>(page * ARCKFS_PAGE_BYTES);
}

void stamp_all(const arck::File& file, uint64_t version) {
  std::vector<arckfs_range> ranges;
  for (size_t stamp = 0; stamp < kStamps; ++stamp) {
    ranges.push_back({place_of(stamp), &version, sizeof version});
  }
  file.write_batch(ranges).value();
}

uint64_t read_stamp(const arck::File& file, size_t stamp) {
  uint64_t version = 0;
  promise(file.pread(&version, sizeof version, place_of(stamp)).value() == sizeof version,
          "a sheet has shrunk");
  return version;
}

}  // namespace

std::string sheet_of(size_t writer) { return "sheet" + std::to_string(writer); }

void make_sheets(const Client& client) {
  for (size_t writer = 0; writer < kWriters; ++writer)
    stamp_all(client.create(sheet_of(writer)), 0);
}

void stamp_sheet(const Client& client, Ledger& ledger, size_t writer) {
  Versions& versions = ledger.writers.at(writer).sheet;
  const arck::File file = client.open(sheet_of(writer));
  const uint64_t version = ++versions.begun;
  stamp_all(file, version);
  versions.acknowledged = version;
  file.commit().value();
}

void check_sheet(const Client& client, const Ledger& ledger, size_t writer) {
  const Versions& versions = ledger.writers.at(writer).sheet;
  const arck::File file = client.open(sheet_of(writer), O_RDONLY);
  const uint64_t version = read_stamp(file, 0);
  promise(versions.acknowledged <= version && version <= versions.begun,
          sheet_of(writer) + " has the wrong version");
  for (size_t stamp = 1; stamp < kStamps; ++stamp) {
    promise(read_stamp(file, stamp) == version, "a sheet is torn");
  }
}

void glance_at_sheet(const Client& client, const Ledger& ledger, size_t writer, Random& random) {
  const Versions& versions = ledger.writers.at(writer).sheet;
  const arck::File file = client.open(sheet_of(writer), O_RDONLY);
  uint64_t least = versions.acknowledged;
  for (int i = 0; i < 8; ++i) {
    const uint64_t version = read_stamp(file, random.below(kStamps));
    promise(least <= version && version <= versions.begun, sheet_of(writer) + " is stale or torn");
    least = version;
  }
}

}  // namespace arckfs_test
