// The records of directory pages. Safe on pages that hold garbage or are changing.
#pragma once

#include <sys/stat.h>

#include <array>
#include <string_view>

#include "corestate/base/hash.h"
#include "corestate/views/index.h"

namespace arckfs_internal::inline corestate {

using DirectoryPage = std::array<arckfs_name_line, ARCKFS_PAGE_LINES>;

constexpr size_t lines_for(size_t name_bytes) {
  return divide_up(name_bytes, ARCKFS_LINE_NAME_BYTES);
}
inline constexpr size_t kMaxRecordLines = lines_for(ARCKFS_NAME_MAX);
using NameBuffer = std::array<char, kMaxRecordLines * ARCKFS_LINE_NAME_BYTES>;

struct Name {
  Name() = default;
  explicit Name(std::string_view bytes) : text(bytes), hash(hash_name(bytes)) {}

  std::string_view text;
  uint64_t hash = 0;
};

// Whether a directory may hold this name.
inline bool is_valid_name(std::string_view name) {
  return !name.empty() && name.size() <= ARCKFS_NAME_MAX && name != "." && name != ".." &&
         name.find('/') == name.npos && name.find('\0') == name.npos;
}

struct CommitWord {
  static CommitWord make(const Name& name, InodeNumber inode, mode_t mode) {
    return {inode | uint64_t{name.text.size()} << 32 | uint64_t{(mode & S_IFMT) >> 12} << 40 |
            name.hash << 44};
  }

  InodeNumber inode() const { return InodeNumber{arckfs_word_inode(bits)}; }
  size_t name_bytes() const { return bits >> 32 & 0xff; }
  mode_t type() const { return arckfs_word_type(bits); }
  size_t lines() const { return lines_for(name_bytes()); }
  uint64_t low_hash() const { return bits >> 44; }
  // The length and the hash: what equal names have in common.
  uint32_t signature() const { return high_half(bits) & ~0xf00U; }
  bool may_name(const Name& name) const {
    return signature() == make(name, kNoInode, 0).signature();
  }

  uint64_t bits = 0;
};

// Whether a name that Record::name() has read is valid, and is the one that its word was made for.
// A listing asks this of every name, so it reads the buffer by words, past the name's end.
inline bool is_sound_name(const NameBuffer& buffer, CommitWord word) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const auto zero_bytes = [](uint64_t bytes) { return (bytes - kOnes) & ~bytes & kOnes << 7; };
  const std::string_view name(buffer.data(), word.name_bytes());
  for (size_t at = 0; at < name.size(); at += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, &buffer[at], 8);
    const uint64_t forbidden = zero_bytes(bytes) | zero_bytes(bytes ^ kOnes * '/');
    if (forbidden != 0 && at + std::countr_zero(forbidden) / 8 < name.size()) return false;
  }
  return !name.empty() && name != "." && name != ".." && word.may_name(Name(name));
}

// A record, and its commit word as it was read.
struct Record {
  explicit operator bool() const { return line != nullptr; }

  // The accessors below need a record that ends inside its page, which is aligned.
  bool fits() const {
    const size_t first = reinterpret_cast<uintptr_t>(line) % kPageBytes / kLineBytes;
    return word.name_bytes() != 0 && first + word.lines() <= ARCKFS_PAGE_LINES;
  }

  std::string_view name(NameBuffer& buffer) const {
    for (size_t i = 0; i < word.lines(); ++i) {
      cpu::copy(&buffer[i * ARCKFS_LINE_NAME_BYTES], line[i].name, ARCKFS_LINE_NAME_BYTES);
    }
    return {buffer.data(), word.name_bytes()};
  }

  bool has(const Name& wanted) const {
    NameBuffer buffer;
    return word.may_name(wanted) && fits() && name(buffer) == wanted.text;
  }

  arckfs_name_line* line = nullptr;
  CommitWord word;
};

// A record's page in its directory, times 64, plus its line.
using Position = uint32_t;
inline constexpr PageIndex kMostDirectoryPages = (uint64_t{1} << 32) / ARCKFS_PAGE_LINES - 1;

constexpr Position position_of(PageIndex page, size_t line) {
  return page * ARCKFS_PAGE_LINES + line;
}
constexpr PageIndex page_index_of(Position position) { return position / ARCKFS_PAGE_LINES; }

struct Entry {
  Record record;
  Position position = 0;
};

inline Record record_at(arckfs_name_line& line) { return {&line, {load_once(line.word)}}; }

// Calls write(destination, bytes) for each line's share of the name.
template <typename Write>
void spread_name(arckfs_name_line* line, std::string_view name, Write write) {
  for (size_t at = 0; at < name.size(); at += ARCKFS_LINE_NAME_BYTES) {
    write(line++->name, name.substr(at, ARCKFS_LINE_NAME_BYTES));
  }
}

// Calls visit(record) for each live record from `line` on, while it returns true.
template <typename Visit>
bool for_each_record(DirectoryPage& page, size_t line, Visit visit) {
  for (; line < page.size(); ++line) {
    const Record record = record_at(page[line]);
    if (record.word.bits != 0 && record.fits() && !visit(record)) return false;
  }
  return true;
}

// A bit for each line that no record covers.
inline uint64_t free_lines(DirectoryPage& page) {
  uint64_t free = ~uint64_t{0};
  for_each_record(page, 0, [&](Record record) {
    free &= ~(((uint64_t{1} << record.word.lines()) - 1) << (record.line - page.data()));
    return true;
  });
  return free;
}

// The first of `count` adjacent set bits, or 64.
constexpr size_t find_lines(uint64_t free, size_t count) {
  for (size_t i = 1; i < count; ++i) free &= free >> 1;
  return std::countr_zero(free);
}

// A directory has no holes, so the first one is its end.
class DirectoryView {
 public:
  DirectoryView(const Pool& pool, InodeNumber inode)
      : pool_(pool), inode_(pool.inode_page(inode)) {}

  DirectoryPage* page(PageIndex index) const {
    if (index >= pool_.end()) return nullptr;  // bounds a walk round a loop
    const arckfs_entry* entry = run_at(pool_, inode_, index).entries;
    return entry != nullptr ? pool_.find<DirectoryPage>(home_of(load_once(entry->pages))) : nullptr;
  }

  arckfs_name_line* line_at(Position position) const {
    DirectoryPage* const lines = page(page_index_of(position));
    return lines != nullptr ? &(*lines)[position % ARCKFS_PAGE_LINES] : nullptr;
  }
  // It looks at few of the pages, and so takes the directory to have no holes.
  PageIndex page_count() const {
    PageIndex count = 0;
    PageIndex step = 1;
    for (; page(count + step - 1) != nullptr; step *= 2) count += step;
    while ((step /= 2) != 0) count += page(count + step - 1) != nullptr ? step : 0;
    return count;
  }

  // Calls visit(entry) for each record, while it returns true.
  template <typename Visit>
  bool for_each(Visit visit) const {
    for (PageIndex index = 0; DirectoryPage* const lines = page(index); ++index) {
      const auto visit_record = [&](Record record) {
        return visit(Entry{record, position_of(index, record.line - lines->data())});
      };
      if (!for_each_record(*lines, 0, visit_record)) return false;
    }
    return true;
  }
  // The first record for which test(record) holds.
  template <typename Test>
  Record find_if(Test test) const {
    Record found;
    for_each([&](const Entry& entry) {
      if (test(entry.record)) found = entry.record;
      return !found;
    });
    return found;
  }

  Entry find_entry(const Name& name) const {
    Entry found;
    for_each([&](const Entry& entry) {
      if (entry.record.has(name)) found = entry;
      return !found.record;
    });
    return found;
  }
  Record find(const Name& name) const { return find_entry(name).record; }
  bool empty() const {
    return !find_if([](Record) { return true; });
  }

 private:
  const Pool& pool_;
  arckfs_inode_page& inode_;
};

}  // namespace arckfs_internal::inline corestate
