#include "corestate/views/redo.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "corestate/base/hash.h"

namespace arckfs_internal::inline corestate {
namespace {

using Words = std::span<const uint64_t>;

uint64_t checksum_of(const arckfs_log_page& page) {
  return checksum(&page.used, sizeof page.used + sizeof page.next + page.used * 8) | 1;
}

constexpr size_t entry_words(size_t bytes) { return 2 * divide_up(8 + bytes, 16); }

// Two entries in a row for the same bytes come from Change::replace(), and count as one.
struct Store {
  uint64_t offset;
  size_t bytes;
  const std::byte* payload;
  const std::byte* replaced;  // the first of such a pair, or null
};

// Takes the first entry off `words`. Its length is zero if it is malformed.
Store take_entry(Words& words) {
  const bool zeros = (words[0] & ARCKFS_LOG_ZEROS) != 0;
  const size_t bytes = (words[0] & ~ARCKFS_LOG_ZEROS) >> 48;
  const size_t length = entry_words(zeros ? 0 : bytes);
  if (length > words.size()) return {};
  const Store entry{words[0] & ((uint64_t{1} << 48) - 1), bytes,
                    zeros ? kZeroPage : reinterpret_cast<const std::byte*>(&words[1]), nullptr};
  words = words.subspan(length);
  return entry;
}

// Calls visit(store) for each. False if visit() or an entry says no.
template <typename Visit>
bool for_each_store(Words words, Visit visit) {
  while (!words.empty()) {
    const uint64_t header = words[0] & ~ARCKFS_LOG_ZEROS;
    Store store = take_entry(words);
    if (store.bytes != 0 && !words.empty() && (words[0] & ~ARCKFS_LOG_ZEROS) == header) {
      const std::byte* const replaced = store.payload;
      store = take_entry(words);
      store.replaced = replaced;
    }
    if (store.bytes == 0 || !visit(store)) return false;
  }
  return true;
}

// One aligned word that a pair covers, at least in part, as it is now.
class ReplacedWord {
 public:
  ReplacedWord(const Pool& pool, const Store& store, uint64_t offset)
      : word_(*reinterpret_cast<uint64_t*>(pool.base() + offset)), now_(load_once(word_)) {
    const auto now = std::bit_cast<Bytes>(now_);
    after_ = now;
    for (uint64_t at = std::max(offset, store.offset);
         at < std::min(offset + 8, store.offset + store.bytes); ++at) {
      const std::byte before = store.replaced[at - store.offset];
      const std::byte after = after_[at - offset] = store.payload[at - store.offset];
      stored_to_ |= now[at - offset] != before && now[at - offset] != after;
      begun_ |= now[at - offset] != before;
    }
  }

  bool shows_the_change() const { return begun_ && !stored_to_; }
  // False if a mapping has stored to the word meanwhile.
  bool finish(Pool& pool) const {
    const auto after = std::bit_cast<uint64_t>(after_);
    return stored_to_ || after == now_ || pool.put_if(word_, now_, after);
  }

 private:
  using Bytes = std::array<std::byte, 8>;

  uint64_t& word_;
  const uint64_t now_;
  Bytes after_;
  bool stored_to_ = false;  // by someone other than the log's writer
  bool begun_ = false;
};

// Whether a log from Change::replace() should be dropped, and not finished. A word that holds its
// old bytes may be one that the dead writer never reached, or one that a mapping has since put
// back, and finishing would undo that store. If no word shows the change, the write, which never
// returned, can as well not have happened.
bool may_be_dropped(const Pool& pool, Words words) {
  bool has_pairs = false;
  const auto is_unseen = [&](const Store& store) {
    if (store.replaced == nullptr) {
      return std::memcmp(pool.base() + store.offset, store.payload, store.bytes) != 0;
    }
    has_pairs = true;
    for (uint64_t at = store.offset & -8; at < store.offset + store.bytes; at += 8) {
      if (ReplacedWord(pool, store, at).shows_the_change()) return false;
    }
    return true;
  };
  return for_each_store(words, is_unseen) && has_pairs;
}

enum class Turn { kWriter, kReplay };

void make_stores(Pool& pool, Words words, Turn turn) {
  for_each_store(words, [&](const Store& store) {
    std::byte* const to = pool.base() + store.offset;
    if (turn == Turn::kReplay && store.replaced != nullptr) {
      for (uint64_t at = store.offset & -8; at < store.offset + store.bytes; at += 8) {
        // A mapping that keeps the word changing has taken it over.
        for (int tries = 0; tries < 8 && !ReplacedWord(pool, store, at).finish(pool);) ++tries;
      }
    } else if (store.bytes == 8 && store.offset % 8 == 0) {
      pool.put(*reinterpret_cast<uint64_t*>(to), *reinterpret_cast<const uint64_t*>(store.payload));
    } else {
      pool.put(to, store.payload, store.bytes);
    }
    return true;
  });
  // The write-backs follow all the stores, and skip a line that the last one covered. Entries of an
  // index share lines, and touching a line that is being written back stalls.
  uint64_t last_line = UINT64_MAX;
  for_each_store(words, [&](const Store& store) {
    const uint64_t line = (store.offset + store.bytes - 1) / kLineBytes;
    if (std::exchange(last_line, line) == line && store.offset / kLineBytes == line) return true;
    pool.write_back(pool.base() + store.offset, store.bytes);
    return true;
  });
  pool.fence();
}

// One page of a log, as far as it is stored: in whole lines.
class LogPage {
 public:
  LogPage(Words words, PageNumber next) {
    page_.used = std::min<size_t>(words.size(), ARCKFS_LOG_WORDS);
    page_.next = next;
    std::memset(reinterpret_cast<char*>(&page_) + bytes() - kLineBytes + 16, 0, kLineBytes - 16);
    std::copy_n(words.begin(), page_.used, page_.words);
    page_.checksum = checksum_of(page_);
  }

  // Those that the checksum covers, and the checksum.
  Words words() const {
    return {reinterpret_cast<const uint64_t*>(&page_), kHeadWords + page_.used};
  }
  void write(Pool& pool, PageNumber number) const { pool.copy(&pool.at(number), &page_, bytes()); }

 private:
  static constexpr size_t kHeadWords = offsetof(arckfs_log_page, words) / 8;

  size_t bytes() const { return divide_up((kHeadWords + page_.used) * 8, kLineBytes) * kLineBytes; }

  arckfs_log_page page_;
};

// Replaying a log after later changes to the same words would undo them.
void erase_log(Pool& pool, PageNumber log) {
  pool.zero(&pool.at(log), kLineBytes);
  pool.fence();
}

}  // namespace

void Change::copy(void* to, const void* from, size_t bytes) {
  has_bytes_ = true;
  for (size_t done = 0, count = 0; done < bytes; done += count) {
    const size_t at = words_.size();
    count = std::min(bytes - done, (ARCKFS_LOG_WORDS - at % ARCKFS_LOG_WORDS - 1) * 8);
    words_.resize(at + entry_words(count));
    words_[at] = header(static_cast<std::byte*>(to) + done, count);
    cpu::copy(&words_[at + 1], static_cast<const std::byte*>(from) + done, count);
  }
}

void Change::replace(void* to, const void* from, size_t bytes) {
  for (size_t done = 0, count = 0; done < bytes; done += count) {
    // Both entries fit in this page of the log, or else the first fills it.
    const size_t room = ARCKFS_LOG_WORDS - words_.size() % ARCKFS_LOG_WORDS;
    count = std::min(bytes - done, (std::max<size_t>(room / 4, 1) * 2 - 1) * 8);
    std::byte* const part = static_cast<std::byte*>(to) + done;
    copy(part, part, count);
    from != nullptr ? copy(part, static_cast<const std::byte*>(from) + done, count)
                    : zero(part, count);
  }
  // After a power cut, older bytes than those just copied would be taken for a later store.
  pool_.write_back(to, bytes);
}

bool Change::commit(PageNumber log, std::span<const PageNumber> overflow, const Referee* referee) {
  const Words words = words_;
  for (size_t i = 0; i < overflow.size(); ++i) {
    const PageNumber next = i + 1 < overflow.size() ? overflow[i + 1] : kNoPage;
    LogPage(words.subspan((i + 1) * ARCKFS_LOG_WORDS), next).write(pool_, overflow[i]);
  }
  // Otherwise the first page could lead to what an earlier log left in these.
  if (!overflow.empty()) pool_.fence();
  const LogPage first(words, overflow.empty() ? kNoPage : overflow[0]);
  bool is_whole =
      referee == nullptr || referee->may_store(&pool_.at<uint64_t>(log), first.words().size());
  if (is_whole) {
    first.write(pool_, log);
    pool_.fence();  // the commit point: the log is whole, so a replay would finish the change
    is_whole = referee == nullptr || referee->has_stored(first.words());
  }
  if (is_whole) {
    make_stores(pool_, words, Turn::kWriter);
    erase_log(pool_, log);
  }
  clear();
  return is_whole;
}

void replay_log(Pool& pool, PageNumber log, const std::function<bool(PageNumber)>& may_write,
                bool writer_lives) {
  const auto allowed = [&](uint64_t page) {
    return pool.usable(page) && may_write(PageNumber(page));
  };
  uint64_t total = 0;  // a short log can order many zeros
  const auto in_bounds = [&](const Store& store) {
    total += store.bytes;
    return allowed(store.offset / kPageBytes) &&
           store.offset % kPageBytes + store.bytes <= kPageBytes &&
           total <= pool.end() * kPageBytes;
  };

  // Each page is copied, and then checked. The stores are made only on reaching a sound last page.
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
    if (page.next == 0 && (writer_lives || !may_be_dropped(pool, words))) {
      pool.fence();
      make_stores(pool, words, Turn::kReplay);
    }
    if (!allowed(page.next)) break;
    number = PageNumber{page.next};
  }
  erase_log(pool, log);
}

}  // namespace arckfs_internal::inline corestate
