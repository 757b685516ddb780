// What the processes of a storm have begun and what the pool has acknowledged, in shared memory
// outside the pool. Each change is one store, so the ledger is right whenever a process dies.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace arckfs_test {

inline constexpr size_t kWriters = 3;
inline constexpr size_t kReaders = 2;
inline constexpr size_t kWorkers = kWriters + kReaders;

// Files live in a few fixed directories and in one moving box for each writer. Every writer has
// names of its own in all of them.
inline constexpr size_t kFixedDirectories = 3;
inline constexpr size_t kDirectories = kFixedDirectories + kWriters;
inline constexpr size_t kNamesInDirectory = 2;
inline constexpr size_t kNames = kDirectories * kNamesInDirectory;

inline constexpr size_t kMostRecords = 8000;  // that one writer appends to the log

// What may be seen lies between the two.
struct Versions {
  std::atomic<uint64_t> acknowledged;
  std::atomic<uint64_t> begun;
};

// All that one writer alone changes in the tree.
struct Holdings {
  struct Name {
    uint64_t file;  // zero if absent; equal for links to one file
    size_t bytes;
    size_t hash;
  };
  std::array<Name, kNames> names;
  size_t box_parent;
  bool has_spare_directory;
};

struct WriterLedger {
  Versions region;
  Versions edition;
  Versions mark;
  Versions sheet;
  std::atomic<uint64_t> records_begun;
  std::array<std::atomic<bool>, kMostRecords> record_acknowledged;

  // holdings[phase / 2 % 2] was acknowledged. While `phase` is odd, a call is changing it to the
  // other.
  std::array<Holdings, 2> holdings;
  std::atomic<uint64_t> phase;
};

enum class Count {
  kOverwrite,
  kAppend,
  kPatch,
  kBatch,
  kView,
  kMark,
  kPublish,
  kSetValue,
  kGetValue,
  kCreate,
  kWrite,
  kTruncate,
  kRenameWithin,
  kRenameAcross,
  kLink,
  kUnlink,
  kMoveDirectory,
  kMakeOrRemoveDirectory,
  kCheck,
  kSnapshot,
  kCutButDone,
  kCutAndNotDone,
};

inline constexpr std::array kCountNames{
    "shared overwrites",
    "shared appends",
    "patches",
    "batches",
    "views synced",
    "stores through mappings",
    "replacements",
    "values set by KVFS",
    "values got by KVFS",
    "creates",
    "writes",
    "truncates",
    "renames within a directory",
    "renames across directories",
    "links",
    "unlinks",
    "directory moves",
    "mkdirs and rmdirs",
    "checks by readers",
    "snapshots found unchanged",
    "interrupted calls found done",
    "interrupted calls found not done",
};

struct Ledger {
  void count(Count what) { ++counts.at(static_cast<size_t>(what)); }

  std::array<WriterLedger, kWriters> writers;
  std::array<std::atomic<uint64_t>, kWorkers> steps;
  std::array<std::atomic<uint64_t>, kCountNames.size()> counts;
  std::atomic<bool> over;
  std::array<bool, kWorkers> members;  // of one trust group
  bool has_sheets;
  std::array<std::atomic<bool>, kWriters> must_stamp;  // at the writer's next step
};

// Throws if a promise is broken, which ends the worker and so the storm.
inline void promise(bool kept, const std::string& otherwise) {
  if (!kept) throw std::runtime_error(otherwise);
}

}  // namespace arckfs_test
