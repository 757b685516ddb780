// The rarer ways to commit: through the log, and as the client is being evicted.
#include "libfs/client/write_scope.h"

#include "corestate/base/futex.h"

namespace arckfs_internal::libfs {

// The controller answers in the step in which it evicts, and needs nobody for that. So the thread
// can wait here, with its locks.
bool WriteScope::was_found(const Call& call, Serial grant, std::span<const uint64_t> words) {
  const arckfs_control& control = call.client.control;
  while (Serial{load_once(control.examined)} < grant) {
    if (load_once(control.evicted) == ARCKFS_ABANDONED) return false;
    sleep_ns(50'000);
  }
  uint64_t digest = load_once(call.worker.shared.deciding);
  for (const uint64_t word : words) digest = arckfs_digest(digest, word);
  return load_once(call.worker.shared.found) == digest;
}

bool WriteScope::was_found(const Call& call, Serial grant, uint64_t word) {
  return was_found(call, grant, {&word, 1});
}

class WriteScope::LogReferee final : public Referee {
 public:
  explicit LogReferee(const WriteScope& scope) : scope_(scope) {}

  bool may_store(const uint64_t* at, size_t words) const override {
    return scope_.may_store(at, words);
  }
  bool has_stored(std::span<const uint64_t> words) const override {
    return !scope_.evicted() || was_found(scope_.call, scope_.grant_, words);
  }

 private:
  const WriteScope& scope_;
};

Outcome WriteScope::commit_by_log() const {
  const LogReferee referee(*this);
  std::vector<PageNumber> overflow(change().overflow_pages());
  for (PageNumber& page : overflow) page = pages().take().number;
  has_happened_ = change().commit(pages().log, overflow, &referee);
  for (const PageNumber page : overflow) pages().give_back(page);
  return has_happened_ ? kDone : kRetry;
}

}  // namespace arckfs_internal::libfs
