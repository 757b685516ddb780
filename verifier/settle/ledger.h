// Where one piece of work gets free pages, and has its verdicts committed. Others may be doing the
// same meanwhile, so a page is only its own once it has been reserved.
#pragma once

#include <span>
#include <vector>

#include "controller/core/journal/tables.h"
#include "corestate/base/mutex.h"
#include "corestate/views/pool.h"

namespace arckfs_internal::verifier {

class Ledger {
 public:
  // Those that share `tables` share `backlog_lock`.
  Ledger(Pool& pool, arckfs_tables& tables, Mutex& backlog_lock)
      : pool_(pool), tables_(tables), backlog_lock_(backlog_lock) {}
  Ledger(const Ledger&) = delete;
  virtual ~Ledger() = default;

  Pool& pool() const { return pool_; }
  arckfs_tables& tables() const { return tables_; }

  // Makes sure that take() can give that many pages before the next commit. False unless `leaving`
  // others then stay free.
  bool reserve(uint32_t pages, uint32_t leaving = 0);
  // A zeroed page, of those that have been reserved.
  PageNumber take();
  // The first of that many adjacent zeroed pages, for the next commit; or zero if none is soon
  // found.
  PageNumber take_run(uint32_t pages);

  // Applies the records, durably and all or none. It overwrites them.
  void commit(std::span<arckfs_journal_record> records);

 protected:
  // As arckfs_promise().
  virtual int promise(arckfs_reservation& reservation) = 0;
  // Each of these also ends the promises. The second's records lie durably in the backlog.
  virtual void commit_step(std::span<arckfs_journal_record> records) = 0;
  virtual void commit_backlog(uint64_t count) = 0;

 private:
  static constexpr int kMostSearches = 256;

  Pool& pool_;
  arckfs_tables& tables_;
  Mutex& backlog_lock_;
  std::vector<arckfs_extent> in_hand_;
  size_t next_ = 0;  // the first of those that has pages left
  uint32_t pages_in_hand_ = 0;
  int searches_left_ = kMostSearches;  // for runs
};

// For whoever has a pool to itself.
class SoleLedger final : public Ledger {
 public:
  SoleLedger(Pool& pool, arckfs_tables& tables);
  ~SoleLedger() override;

 private:
  int promise(arckfs_reservation& reservation) override;
  void commit_step(std::span<arckfs_journal_record> records) override;
  void commit_backlog(uint64_t count) override;
  void end_promises();

  Mutex backlog_lock_;
  std::vector<uint64_t> promised_;  // unless the tables have their own
  std::vector<arckfs_reservation> promises_;
};

}  // namespace arckfs_internal::verifier
