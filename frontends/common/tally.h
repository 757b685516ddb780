// What `arckfs run --report` counts: one file, which the command and all its descendants map.
//
// Nothing in it is locked, since a process may be killed at any point. Any of them can write
// anything to it, so it holds no pointers, and its names need not end.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "frontends/common/fields.h"

namespace arckfs_internal::frontends {

// The file's path.
inline constexpr std::string_view kReportVariable = "ARCKFS_REPORT";

// Counts things by a key, and keeps those that recur.
template <size_t kEntries>
struct Ranking {
  struct Entry {
    std::atomic<uint64_t> key;
    std::atomic<uint64_t> count;
    std::atomic<uint64_t> number;  // What to call it for want of a name.
    std::array<char, 488> name;

    [[nodiscard]] bool named() const { return name[0] != '\0'; }
    // One that is too long loses its start.
    void set_name(std::string_view text) {
      const std::string_view cut = text.size() > name.size() ? "..." : "";
      if (!cut.empty()) text = text.substr(text.size() - name.size() + cut.size());
      decltype(name) whole{};
      std::ranges::copy(text, std::ranges::copy(cut, whole.begin()).out);
      name = whole;
    }
  };

  // Counts one more. Null if there is no room.
  Entry* add(uint64_t key) {
    constexpr size_t kProbes = 16;
    key += key == 0 ? 1 : 0;
    Entry* seen_once = nullptr;
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Entry& entry = entries[(key + probe) % kEntries];
      uint64_t found = 0;
      if (entry.key.compare_exchange_strong(found, key) || found == key) {
        ++entry.count;
        return &entry;
      }
      if (entry.count == 1 && !entry.named() && (seen_once == nullptr || (key >> probe & 1) != 0)) {
        seen_once = &entry;
      }
    }
    if (seen_once != nullptr) seen_once->key = key;
    return seen_once;
  }

  std::array<Entry, kEntries> entries;
};

struct Tally {
  struct alignas(32) Counts {
    std::atomic<uint64_t> served;
    std::atomic<uint64_t> fell_back;
    std::atomic<uint64_t> refused;
    std::atomic<int> error;  // Of the latest refusal.
  };

  void add_out_of_reach(std::string_view program, std::string_view why) {
    const std::string text = std::string(program).append(" is ").append(why);
    if (auto* entry = out_of_reach.add(fingerprint(text))) entry->set_name(text);
  }

  // Uses no heap.
  void add_unattached(std::string_view program, std::string_view outcome, std::string_view cause) {
    decltype(decltype(unattached)::Entry::name) bytes;
    size_t used = 0;
    for (const std::string_view part : {program, {" "}, outcome, {": "}, cause}) {
      used += part.copy(bytes.data() + used, bytes.size() - used);
    }
    const std::string_view text(bytes.data(), used);
    if (auto* entry = unattached.add(fingerprint(text))) entry->set_name(text);
  }

  std::atomic<uint64_t> programs;     // That started with the preload.
  std::atomic<uint64_t> unprotected;  // Those that attached without stray-write protection.
  std::atomic<uint64_t> moved;        // Open files that were moved to the mount.
  std::array<Counts, 512> calls;      // By number.
  Ranking<64> out_of_reach;
  Ranking<64> unattached;
  Ranking<2048> handed_off;
};

}  // namespace arckfs_internal::frontends
