// Writes and checks stamped data: a number, then bytes that follow from it.
#include "tests/storm/shared_files.h"

#include <cstring>
#include <functional>
#include <numeric>

namespace arckfs_test {
namespace {

// One within a page, one over several, and one that crosses into the index's second level.
constexpr std::array<size_t, kWriters> kRegionBytes{100, 9001, 530'003};
constexpr size_t kEditionBytes = 6000;

off_t region_offset(size_t writer) {
  return static_cast<off_t>(
      std::accumulate(kRegionBytes.begin(), kRegionBytes.begin() + writer, size_t{7}));
}

std::string edition_path(size_t writer) { return "0/edition" + std::to_string(writer); }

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

void check(const std::string& what, const Versions& versions, size_t bytes,
           const std::function<std::string()>& read) {
  const uint64_t least = versions.acknowledged;
  const std::string data = read();
  const uint64_t version = stamp_of(data);
  promise(data == stamped(version, bytes), what + " is torn");
  promise(least <= version && version <= versions.begun,
          what + " has version " + std::to_string(version) + ", but " + std::to_string(least) +
              " was acknowledged");
}

}  // namespace

void SharedFiles::set_up(const Client& client) {
  client.create("log");
  const arck::File regions = client.create("regions");
  for (size_t writer = 0; writer < kWriters; ++writer) {
    write_at(regions, region_offset(writer), stamped(0, kRegionBytes.at(writer)));
    client.create(edition_path(writer), stamped(0, kEditionBytes));
  }
}

SharedFiles::SharedFiles(const Client& client, Ledger& ledger)
    : client_(client),
      ledger_(ledger),
      regions_(client.open("regions")),
      log_(client.open("log", O_RDWR | O_APPEND)) {}

void SharedFiles::overwrite(size_t writer) {
  advance(ledger_.writers.at(writer).region, [&](uint64_t version) {
    write_at(regions_, region_offset(writer), stamped(version, kRegionBytes.at(writer)));
  });
  ledger_.count(Count::kOverwrite);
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
    const std::string draft = "1/draft" + std::to_string(writer);
    client_.create(draft, stamped(version, kEditionBytes));
    client_.root().rename(draft, client_.root(), edition_path(writer)).value();
  });
  ledger_.count(Count::kPublish);
}

void SharedFiles::check_region(size_t writer) const {
  const size_t bytes = kRegionBytes.at(writer);
  check("region " + std::to_string(writer), ledger_.writers.at(writer).region, bytes,
        [&] { return read_at(regions_, region_offset(writer), bytes); });
}

void SharedFiles::check_edition(size_t writer) const {
  check(edition_path(writer), ledger_.writers.at(writer).edition, kEditionBytes,
        [&] { return client_.read(edition_path(writer)); });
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
