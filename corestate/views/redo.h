// The redo log: makes several stores happen all together or not at all.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "corestate/views/pool.h"

namespace arckfs_internal::inline corestate {

// Stands on both sides of the stores that complete a log, and may call the change off.
class Referee {
 public:
  // `at` is where that many words are about to be stored. False if they must not be.
  virtual bool may_store(const uint64_t* at, size_t words) const = 0;
  // Whether they reached the pool.
  virtual bool has_stored(std::span<const uint64_t> words) const = 0;

 protected:
  ~Referee() = default;
};

// The stores of one change. Whatever they make visible must be durable before commit().
class Change {
 public:
  explicit Change(Pool& pool) : pool_(pool) {}

  // How many overflow pages a change of this many store() calls needs.
  static constexpr size_t overflow_pages(size_t stores) {
    return stores == 0 ? 0 : (stores - 1) / (ARCKFS_LOG_WORDS / 2);
  }

  // These only list a store. The pool does not change before commit().
  void store(uint64_t& word, uint64_t value) {
    words_.push_back(header(&word, sizeof word));
    words_.push_back(value);
  }
  // These two stay within one page of the pool. Zeroing takes the room of one store.
  void copy(void* to, const void* from, size_t bytes);
  void zero(void* to, size_t bytes) {
    words_.push_back(header(to, bytes) | ARCKFS_LOG_ZEROS);
    words_.push_back(0);
    has_bytes_ = true;
  }
  // As copy(), or as zero() if `from` is null, for bytes that another process has mapped. If this
  // one dies, replay_log() leaves alone what the other has stored since. It takes twice the room,
  // and a fence must come before commit().
  void replace(void* to, const void* from, size_t bytes);
  // At most the room, in stores, of that many copies with that many bytes in all.
  static constexpr size_t stores_for(size_t copies, size_t bytes) {
    const size_t whole = bytes / 16 + 2 * copies;
    return whole + whole / 128 + 2;  // each page of the log may cut one in two
  }

  bool empty() const { return words_.empty(); }
  // Whether it is one call of store(), and so atomic without a log.
  bool simple() const { return words_.size() == 2 && !has_bytes_; }
  // Where that one stores, and what.
  uint64_t& only_word() const {
    return *reinterpret_cast<uint64_t*>(pool_.base() + (words_[0] << 16 >> 16));
  }
  uint64_t only_value() const { return words_[1]; }
  size_t overflow_pages() const { return overflow_pages(words_.size() / 2); }
  void clear() {
    words_.clear();
    has_bytes_ = false;
    if (words_.capacity() > kMostWordsKept) [[unlikely]] {
      words_.shrink_to_fit();
    }
  }

  // Makes the stores through the log, in order and durably, and clears the change. False if the
  // referee says that the log never became whole: then none is made, now or by a replay.
  [[gnu::noinline]] bool commit(PageNumber log, std::span<const PageNumber> overflow = {},
                                const Referee* referee = nullptr);
  // Durably makes one store, which needs no log.
  template <typename Word>
  static void commit_one(Pool& pool, Word& word, std::type_identity_t<Word> value) {
    pool.store(word, value);
    pool.fence();
  }

 private:
  static constexpr size_t kMostWordsKept = 1 << 18;

  uint64_t header(const void* to, size_t bytes) const {
    return uint64_t{bytes} << 48 | pool_.offset_of(to);
  }

  Pool& pool_;
  std::vector<uint64_t> words_;
  // From copy() or zero(). A mapping may store to such bytes, so only a log can tell of the change.
  bool has_bytes_ = false;
};

// Finishes the change in a fallen client's log, and erases the log. A log that is torn, or that
// stores to or continues in a page for which may_write() is false, is dropped whole. So is one from
// Change::replace() of which nothing shows yet, unless its `writer_lives` and so will report it.
void replay_log(Pool& pool, PageNumber log, const std::function<bool(PageNumber)>& may_write,
                bool writer_lives = false);

}  // namespace arckfs_internal::inline corestate
