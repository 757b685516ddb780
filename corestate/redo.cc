#include "corestate/redo.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "corestate/hash.h"

namespace arckfs_internal {
namespace {

using Words = std::span<const uint64_t>;

uint64_t checksum_of(const arckfs_log_page& page) {
  return checksum(&page.used, sizeof page.used + sizeof page.next + page.used * 8) | 1;
}

constexpr size_t entry_words(size_t bytes) { return 2 * divide_up(8 + bytes, 16); }

// Calls visit(offset, bytes, payload) for each entry. False if visit() or an entry says no.
template <typename Visit>
bool for_each_store(Words words, Visit visit) {
  static constexpr std::array<uint64_t, kPageBytes / 8> kZeros{};
  while (!words.empty()) {
    const bool zeros = (words[0] & ARCKFS_LOG_ZEROS) != 0;
    const size_t bytes = (words[0] & ~ARCKFS_LOG_ZEROS) >> 48;
    const uint64_t offset = words[0] & ((uint64_t{1} << 48) - 1);
    const size_t length = entry_words(zeros ? 0 : bytes);
    if (bytes == 0 || length > words.size() ||
        !visit(offset, bytes, zeros ? kZeros.data() : &words[1])) {
      return false;
    }
    words = words.subspan(length);
  }
  return true;
}

void make_stores(Pool& pool, Words words) {
  for_each_store(words, [&](uint64_t offset, size_t bytes, const uint64_t* payload) {
    if (bytes == 8 && offset % 8 == 0) {
      pool.put(*reinterpret_cast<uint64_t*>(pool.base() + offset), *payload);
    } else {
      pool.put(pool.base() + offset, payload, bytes);
    }
    return true;
  });
  // A store to a line that is being written back would stall, so these come afterwards. So would
  // writing a line back again, and neighbours in an index share one.
  uint64_t last_line = UINT64_MAX;
  for_each_store(words, [&](uint64_t offset, size_t bytes, const uint64_t*) {
    const uint64_t line = (offset + bytes - 1) / kLineBytes;
    if (std::exchange(last_line, line) == line && offset / kLineBytes == line) return true;
    pool.write_back(pool.base() + offset, bytes);
    return true;
  });
  pool.fence();
}

void write_page(Pool& pool, PageNumber number, Words words, PageNumber next) {
  arckfs_log_page page;
  page.used = std::min<size_t>(words.size(), ARCKFS_LOG_WORDS);
  page.next = next;
  const size_t lines = divide_up(offsetof(arckfs_log_page, words) + page.used * 8, kLineBytes);
  std::memset(reinterpret_cast<char*>(&page) + (lines - 1) * kLineBytes + 16, 0, kLineBytes - 16);
  std::copy_n(words.begin(), page.used, page.words);
  page.checksum = checksum_of(page);
  pool.copy(&pool.at(number), &page, lines * kLineBytes);
}

// Replaying a log after later changes to the same words would undo them.
void retire(Pool& pool, PageNumber log) {
  pool.zero(&pool.at(log), kLineBytes);
  pool.fence();
}

}  // namespace

void Change::copy(void* to, const void* from, size_t bytes) {
  for (size_t done = 0, count = 0; done < bytes; done += count) {
    const size_t at = words_.size();
    count = std::min(bytes - done, (ARCKFS_LOG_WORDS - at % ARCKFS_LOG_WORDS - 1) * 8);
    words_.resize(at + entry_words(count));
    words_[at] = header(static_cast<std::byte*>(to) + done, count);
    cpu::copy(&words_[at + 1], static_cast<const std::byte*>(from) + done, count);
  }
}

void Change::commit_by_log(PageNumber log, std::span<const PageNumber> overflow) {
  const Words words = words_;
  for (size_t i = 0; i < overflow.size(); ++i) {
    write_page(pool_, overflow[i], words.subspan((i + 1) * ARCKFS_LOG_WORDS),
               i + 1 < overflow.size() ? overflow[i + 1] : 0);
  }
  // Otherwise the first page could lead to what an earlier log left in these.
  if (!overflow.empty()) pool_.fence();
  write_page(pool_, log, words, overflow.empty() ? 0 : overflow[0]);
  pool_.fence();  // the change has happened
  make_stores(pool_, words);
  retire(pool_, log);
  clear();
}

void replay_log(Pool& pool, PageNumber log, const std::function<bool(PageNumber)>& may_write) {
  if (load_once(pool.at<arckfs_log_page>(log).checksum) == 0) return;
  const auto allowed = [&](uint64_t page) { return pool.usable(page) && may_write(page); };
  uint64_t total = 0;  // a short log can order many zeros
  const auto in_bounds = [&](uint64_t offset, size_t bytes, const uint64_t*) {
    total += bytes;
    return allowed(offset / kPageBytes) && offset % kPageBytes + bytes <= kPageBytes &&
           total <= pool.end() * kPageBytes;
  };

  std::vector<uint64_t> words;
  std::unordered_set<PageNumber> visited;
  for (PageNumber number = log; visited.insert(number).second;) {
    arckfs_log_page page;
    cpu::copy(&page, &pool.at(number), sizeof page);
    if (page.used > ARCKFS_LOG_WORDS || page.checksum != checksum_of(page)) break;
    if (!for_each_store({page.words, page.used}, in_bounds)) break;
    words.insert(words.end(), page.words, page.words + page.used);
    // A client that was killed may have left its log in the cache alone.
    pool.write_back(&pool.at(number), kPageBytes);
    if (page.next == 0) {
      pool.fence();
      make_stores(pool, words);
    }
    if (!allowed(page.next)) break;
    number = page.next;
  }
  retire(pool, log);
}

}  // namespace arckfs_internal
