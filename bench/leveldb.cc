// arckfs-leveldb-workload: the six cases of Trio's table 5, after LevelDB's db_bench, which Debian
// does not ship. One thread, default options, 16-byte keys, and values of 100 bytes that compress
// to half. bench/workloads.h has its usage; `calls` is the number of keys.
#include <leveldb/db.h>

#include <array>
#include <memory>

#include "bench/measure.h"

namespace arckfs_internal::bench {
namespace {

void succeed(const leveldb::Status& status) {
  if (!status.ok()) errx(1, "%s", status.ToString().c_str());
}

class Database {
 public:
  Database(const char* name, size_t value_bytes) : value_bytes_(value_bytes) {
    const std::vector<uint32_t> letters = random_picks((kStarts + value_bytes) / 2 + 50, 95);
    for (size_t i = 0; i < kStarts + value_bytes; ++i) {
      text_ += static_cast<char>(' ' + letters[i / 100 * 50 + i % 50]);
    }
    leveldb::Options options;
    options.create_if_missing = options.error_if_exists = true;
    leveldb::DB* opened = nullptr;
    succeed(leveldb::DB::Open(options, name, &opened));
    db_.reset(opened);
  }

  Timing fill(const std::vector<uint32_t>& keys, bool sync = false) {
    leveldb::WriteOptions options;
    options.sync = sync;
    return timed(keys.size(),
                 [&](uint64_t i) { succeed(db_->Put(options, key(keys[i]), value(keys[i]))); });
  }

  Timing read(const std::vector<uint32_t>& keys) {
    std::string found;
    return timed(keys.size(), [&](uint64_t i) {
      succeed(db_->Get({}, key(keys[i]), &found));
      expect(found == value(keys[i]), "a key has the wrong value");
    });
  }

  Timing remove(const std::vector<uint32_t>& keys) {
    return timed(keys.size(), [&](uint64_t i) { succeed(db_->Delete({}, key(keys[i]))); });
  }

  // That it holds the keys below `count`, and no others.
  void check(uint32_t count) {
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    const std::unique_ptr<leveldb::Iterator> entry(db_->NewIterator(options));
    uint32_t seen = 0;
    for (entry->SeekToFirst(); entry->Valid(); entry->Next(), ++seen) {
      expect(entry->key() == key(seen) && entry->value() == value(seen), "a wrong key or value");
    }
    succeed(entry->status());
    expect(seen == count, "the database has the wrong number of keys");
  }

 private:
  static constexpr size_t kStarts = 1 << 20;  // how far into the text a value may begin

  leveldb::Slice key(uint32_t number) {
    std::snprintf(key_.data(), key_.size(), "%016u", number);
    return key_.data();
  }
  leveldb::Slice value(uint64_t number) const {
    return {&text_[number * 100 % kStarts], value_bytes_};
  }

  const size_t value_bytes_;
  std::string text_;
  std::array<char, 17> key_{};
  std::unique_ptr<leveldb::DB> db_;
};

// Each fill is of a new database.
void report_fill(const char* name, const std::vector<uint32_t>& keys, size_t bytes, bool sync) {
  Database database(name, bytes);
  report(name, database.fill(keys, sync).per_call_ns());
  database.check(keys.size());
}

Timing time_cases(const Scale& scale) {
  report_fill("fill_100k", shuffled(scale.calls / 1000), 100'000, false);
  report_fill("fill_seq", in_order(scale.calls), 100, false);
  report_fill("fill_sync", shuffled(scale.calls / 10), 100, true);
  Database database("fill_random", 100);
  const Timing filling = database.fill(shuffled(scale.calls));
  report("fill_random", filling.per_call_ns());
  report("read_random", database.read(shuffled(scale.calls, 1)).per_call_ns());
  report("delete_random", database.remove(shuffled(scale.calls, 2)).per_call_ns());
  database.check(0);
  return filling;
}

const Workloads kLevelDbWorkloads{{"leveldb", time_cases}};

}  // namespace
}  // namespace arckfs_internal::bench
