#include "verifier/settle/ledger.h"

#include "corestate/base/result.h"

namespace arckfs_internal::verifier {

bool Ledger::reserve(uint32_t pages, uint32_t leaving) {
  while (pages_in_hand_ < pages) {
    arckfs_reservation reservation{pages - pages_in_hand_, 0, leaving, 0, {}};
    const int error = promise(reservation);
    if (error == -EAGAIN) continue;
    if (error != 0) return false;
    for (const arckfs_extent found : std::span(reservation.extents, reservation.count)) {
      in_hand_.push_back(found);
      pages_in_hand_ += found.count;
    }
  }
  return true;
}

PageNumber Ledger::take() {
  ARCKFS_CHECK(pages_in_hand_ != 0);
  --pages_in_hand_;
  arckfs_extent& pages = in_hand_[next_];
  if (--pages.count == 0) ++next_;
  return PageNumber{pages.first++};
}

PageNumber Ledger::take_run(uint32_t pages) {
  for (; pages != 0 && searches_left_ != 0; --searches_left_) {
    arckfs_reservation reservation{pages, 1, 0, 0, {}};
    const int error = promise(reservation);
    if (error != -EAGAIN) return error == 0 ? PageNumber{reservation.extents[0].first} : kNoPage;
  }
  return kNoPage;
}

void Ledger::commit(std::span<arckfs_journal_record> records) {
  if (records.empty()) return;
  in_hand_.clear();
  next_ = pages_in_hand_ = 0;
  if (arckfs_is_one_step(records.data(), records.size())) return commit_step(records);
  ARCKFS_CHECK(records.size() <= tables_.backlog_capacity);
  const Guard guard(backlog_lock_);
  pool_.copy(tables_.backlog, records.data(), records.size_bytes());
  pool_.fence();  // here, since every other commit waits for the next one
  commit_backlog(records.size());
}

SoleLedger::SoleLedger(Pool& pool, arckfs_tables& tables) : Ledger(pool, tables, backlog_lock_) {}

SoleLedger::~SoleLedger() {
  end_promises();
  if (!promised_.empty()) tables().promised = nullptr;
}

int SoleLedger::promise(arckfs_reservation& reservation) {
  if (tables().promised == nullptr) {
    promised_.resize(tables().end / 64);
    tables().promised = promised_.data();
  }
  const int error = arckfs_promise(&tables(), &reservation);
  if (error == 0) promises_.push_back(reservation);
  return error;
}

void SoleLedger::commit_step(std::span<arckfs_journal_record> records) {
  ARCKFS_CHECK(arckfs_commit_step(&tables(), records.data(), records.size()) == 0);
  end_promises();
}

void SoleLedger::commit_backlog(uint64_t count) {
  ARCKFS_CHECK(arckfs_start_backlog(&tables(), count) == 0);
  ARCKFS_CHECK(arckfs_finish_backlog(&tables()) == 0 || pool().failed());
  end_promises();
}

void SoleLedger::end_promises() {
  for (const arckfs_reservation& reservation : promises_) {
    arckfs_break_promise(&tables(), &reservation);
  }
  promises_.clear();
}

}  // namespace arckfs_internal::verifier
