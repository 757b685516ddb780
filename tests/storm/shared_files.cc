// Writes and checks stamped data: a number, then bytes that follow from it.
#include "tests/storm/shared_files.h"

#include <cstring>
#include <functional>
#include <numeric>

namespace arckfs_test {
namespace {

// One within a page, one over several, and one that crosses into the index's second level.
constexpr std::array<size_t, kWriters> kRegionBytes{100, 9001, 530'003};
constexpr size_t kLargestEdition = 10'000;
constexpr size_t kSnapshotsKept = 4;

off_t region_offset(size_t writer) {
  return static_cast<off_t>(std::accumulate(kRegionBytes.begin(), kRegionBytes.begin() + writer,
                                            kWriters * sizeof(uint64_t) + 7));
}

std::string edition_key(size_t writer) { return "edition" + std::to_string(writer); }
std::string edition_path(size_t writer) { return "0/" + edition_key(writer); }

size_t edition_bytes(uint64_t version) { return kLargestEdition - version * 2731 % 9000; }

size_t record_bytes(uint64_t stamp) { return stamp % 50 == 0 ? 5000 : 16 + stamp * 37 % 200; }

std::string stamped(uint64_t stamp, size_t bytes) {
  std::string data = pattern(stamp, bytes);
  std::memcpy(data.data(), &stamp, sizeof(stamp));
  return data;
}

uint64_t stamp_of(std::string_view data) {
  uint64_t stamp = 0;
  data.copy(reinterpret_cast<char*>(&stamp), sizeof(stamp));
  return stamp;
}

void advance(Versions& versions, const std::function<void(uint64_t)>& write) {
  const uint64_t version = ++versions.begun;
  write(version);
  versions.acknowledged = version;
}

using Read = std::function<std::string()>;

void check(const std::string& what, const Versions& versions,
           const std::function<size_t(uint64_t)>& bytes_of, const Read& read) {
  const uint64_t least = versions.acknowledged;
  const std::string data = read();
  const uint64_t version = stamp_of(data);
  promise(data == stamped(version, bytes_of(version)), what + " is torn");
  promise(least <= version && version <= versions.begun,
          what + " has version " + std::to_string(version) + ", but " + std::to_string(least) +
              " was acknowledged");
}

void check_region_by(const Ledger& ledger, size_t writer, const Read& read) {
  const auto bytes_of = [&](uint64_t) { return kRegionBytes.at(writer); };
  check("region " + std::to_string(writer), ledger.writers.at(writer).region, bytes_of, read);
}

void check_edition_by(const Ledger& ledger, size_t writer, const Read& read) {
  check(edition_path(writer), ledger.writers.at(writer).edition, edition_bytes, read);
}

}  // namespace

void SharedFiles::set_up(const Client& client) {
  client.create("log");
  const arck::File regions = client.create("regions");
  for (size_t writer = 0; writer < kWriters; ++writer) {
    write_at(regions, region_offset(writer), stamped(0, kRegionBytes.at(writer)));
    client.create(edition_path(writer), stamped(0, edition_bytes(0)));
  }
}

SharedFiles::SharedFiles(const Client& client, Ledger& ledger)
    : client_(client),
      ledger_(ledger),
      regions_(client.open("regions")),
      log_(client.open("log", O_RDWR | O_APPEND)),
      editions_(arck::Kv::open(client.open("0", O_PATH)).value()) {}

void SharedFiles::overwrite(size_t writer) {
  advance(ledger_.writers.at(writer).region, [&](uint64_t version) {
    const off_t offset = region_offset(writer);
    const std::string data = stamped(version, kRegionBytes.at(writer));
    if (version % 3 == 0) {
      patch_at(client_, regions_, offset, data);
      return ledger_.count(Count::kPatch);
    }
    write_at(regions_, offset, data);
    ledger_.count(Count::kOverwrite);
  });
}

void SharedFiles::append(size_t writer) {
  WriterLedger& own = ledger_.writers.at(writer);
  if (own.records_begun == kMostRecords) return;
  const uint64_t record = own.records_begun++;
  const uint64_t stamp = record * kWriters + writer;
  write_next(log_, stamped(stamp, record_bytes(stamp)));
  own.record_acknowledged.at(record) = true;
  ledger_.count(Count::kAppend);
}

void SharedFiles::publish(size_t writer) {
  advance(ledger_.writers.at(writer).edition, [&](uint64_t version) {
    const std::string data = stamped(version, edition_bytes(version));
    if (version % 3 != 0) {
      editions_.set(edition_key(writer), data).value();
      return ledger_.count(Count::kSetValue);
    }
    const std::string draft = "1/draft" + std::to_string(writer);
    client_.create(draft, data);
    client_.root().rename(draft, client_.root(), edition_path(writer)).value();
    ledger_.count(Count::kPublish);
  });
}

void SharedFiles::toggle_mapping(size_t writer) {
  const bool ending = static_cast<bool>(mapping_);
  if (!ending) mapping_ = arck::Mapping::map(regions_, 0, region_offset(kWriters)).value();
  check_region_by(ledger_, writer, [&] {
    return std::string(mapping_.text().substr(region_offset(writer), kRegionBytes.at(writer)));
  });
  advance(ledger_.writers.at(writer).mark, [&](uint64_t version) {
    reinterpret_cast<std::atomic<uint64_t>*>(mapping_.data())[writer] = version;
    mapping_.msync().value();
  });
  ledger_.count(Count::kMark);
  if (ending) mapping_ = {};
}

void SharedFiles::check_region(size_t writer) const {
  const auto word = [](uint64_t) { return sizeof(uint64_t); };
  check("mark " + std::to_string(writer), ledger_.writers.at(writer).mark, word,
        [&] { return read_at(regions_, static_cast<off_t>(writer * word(0)), word(0)); });
  check_region_by(ledger_, writer, [&] {
    return read_at(regions_, region_offset(writer), kRegionBytes.at(writer));
  });
}

void SharedFiles::check_edition(size_t writer) const {
  check_edition_by(ledger_, writer, [&] {
    return read_at(client_.open(edition_path(writer), O_RDONLY), 0, kLargestEdition + 1);
  });
}

void SharedFiles::get_edition(size_t writer) const {
  check_edition_by(ledger_, writer, [&] { return editions_.get(edition_key(writer)).value(); });
  ledger_.count(Count::kGetValue);
}

void SharedFiles::peek_at_region(size_t writer) {
  check_region_by(ledger_, writer, [&] {
    return keep(peek(regions_, region_offset(writer), kRegionBytes.at(writer)));
  });
}

void SharedFiles::peek_at_edition(size_t writer) {
  check_edition_by(ledger_, writer,
                   [&] { return keep(peek(client_.open(edition_path(writer), O_RDONLY))); });
}

std::string SharedFiles::keep(arck::Snapshot snapshot) {
  if (snapshots_.size() == kSnapshotsKept) {
    promise(snapshots_.front().first.text() == snapshots_.front().second, "a snapshot changed");
    snapshots_.pop_front();
    ledger_.count(Count::kSnapshot);
  }
  std::string seen(snapshot.text());
  snapshots_.emplace_back(std::move(snapshot), seen);
  return seen;
}

// A writer's records are in order. One may be missing only if it was never acknowledged.
void SharedFiles::check_log() {
  std::array<uint64_t, kWriters> ended{};
  for (size_t writer = 0; writer < kWriters; ++writer) {
    const WriterLedger& own = ledger_.writers.at(writer);
    uint64_t& count = ended.at(writer) = own.records_begun;
    if (count > 0 && !own.record_acknowledged.at(count - 1)) --count;
  }
  const auto skip_to = [&](size_t writer, uint64_t record) {
    for (uint64_t& next = next_record_.at(writer); next < record; ++next) {
      promise(!ledger_.writers.at(writer).record_acknowledged.at(next),
              "the log lacks record " + std::to_string(next) + " of " + std::to_string(writer));
    }
  };

  const off_t size = log_.stat()->st_size;
  promise(size >= log_checked_, "the log shrank");
  const std::string tail = read_at(log_, log_checked_, static_cast<size_t>(size - log_checked_));
  for (std::string_view rest = tail; !rest.empty();) {
    const uint64_t stamp = stamp_of(rest);
    const size_t writer = stamp % kWriters;
    const uint64_t record = stamp / kWriters;
    promise(rest.starts_with(stamped(stamp, record_bytes(stamp))), "the log has a torn record");
    promise(record >= next_record_.at(writer), "the log has a record twice, or out of order");
    skip_to(writer, record);
    ++next_record_.at(writer);
    rest.remove_prefix(record_bytes(stamp));
  }
  log_checked_ = size;
  for (size_t writer = 0; writer < kWriters; ++writer) skip_to(writer, ended.at(writer));
}

}  // namespace arckfs_test
