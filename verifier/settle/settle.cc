// Ends write leases with a verdict.
#include <absl/container/flat_hash_map.h>

#include "corestate/views/redo.h"
#include "verifier/settle/acceptance.h"
#include "verifier/settle/settler.h"

namespace arckfs_internal::verifier {
// A log that reads as erased is erased again: its client may have died before that was durable.
void Settler::replay(uint32_t client, std::span<const uint32_t> logs,
                     std::span<const uint32_t> records, bool client_lives) {
  // For each file that the client holds, whether its data pages are closed to it.
  absl::flat_hash_map<InodeNumber, bool> data_is_read_only;
  for (const uint32_t record : records) {
    const arckfs_lease_record& lease = tables_.leases[record];
    data_is_read_only[InodeNumber{lease.inode}] =
        arckfs_policy_in(lease.terms) == ARCKFS_COPY_FIRST ||
        S_ISDIR(tables_.inodes[lease.inode].mode);
  }
  // A log may store only where its writer could: to grants, and to the data and the checkpointed
  // pages of files that it holds.
  const auto may_write = [&](PageNumber page) {
    const arckfs_owner owner = arckfs_owner_of(&tables_, page);
    if (owner.role == ARCKFS_GRANTED) return arckfs_trusts(&tables_, client, owner.owner);
    const auto file = data_is_read_only.find(InodeNumber{owner.owner});
    if (owner.role < ARCKFS_INODE || file == data_is_read_only.end()) return false;
    return owner.role == ARCKFS_DATA ? !file->second : arckfs_checkpoint_of(&tables_, page) != 0;
  };
  for (const uint32_t log : logs) replay_log(pool_, PageNumber{log}, may_write, client_lives);
}

int Settler::settle(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
                    std::span<const uint32_t> records, bool handoff,
                    const arckfs_unfinished& unfinished) {
  const int64_t start_ns = now_ns(CLOCK_MONOTONIC);
  const InodeNumber first{records.empty() ? 0 : tables_.leases[records[0]].inode};
  if (!ledger.reserve(unfinished.count)) return -EBUSY;
  Acceptance acceptance(ledger, seen_, client, who, poisoned);
  const Rule rule = acceptance.check_set(records, unfinished);
  acceptance.forget_pages();
  if (unfinished.count != 0 && (rule != Rule::kNone || acceptance.depends_on_unfinished())) {
    return -EBUSY;
  }
  if (rule == Rule::kNone) {
    // The checks read the cache, so that is what must be on the medium once the verdict is.
    const auto write_back = [&](PageNumber original, PageNumber) {
      pool_.write_back(&pool_.at(original), kPageBytes);
    };
    for (const uint32_t record : records) for_each_copy(tables_.leases[record], write_back);
    end_leases(acceptance.verdict(), records, handoff);
    acceptance.commit();
  } else {
    roll_back(ledger, client, who, records, handoff, rule, acceptance.culprit());
  }
  if (on_settle) {
    on_settle(tables_.clients[client].pid, first, handoff, rule != Rule::kNone,
              now_ns(CLOCK_MONOTONIC) - start_ns);
  }
  return 0;
}

void Settler::end_leases(Verdict& verdict, std::span<const uint32_t> records, bool handoff) const {
  for (const uint32_t record : records) {
    for_each_copy(tables_.leases[record], [&](PageNumber, PageNumber copy) { verdict.free(copy); });
    verdict.store(tables_.leases[record], {});
  }
  verdict.add(tables_.state->verifications, 1);
  if (handoff) verdict.add(tables_.state->handoffs, 1);
}

void Settler::roll_back(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
                        std::span<const uint32_t> records, bool handoff, Rule rule,
                        InodeNumber culprit) {
  const Guard guard(salvaging_);
  Verdict verdict(ledger);
  std::vector<InodeNumber> directories;
  for (const uint32_t record : records) {
    const arckfs_lease_record& lease = tables_.leases[record];
    for_each_copy(lease,
                  [&](PageNumber original, PageNumber copy) { verdict.copy(original, copy); });
    if (S_ISDIR(tables_.inodes[lease.inode].mode)) directories.push_back(InodeNumber{lease.inode});
  }
  end_leases(verdict, records, handoff);

  const arckfs_state& state = *tables_.state;
  const arckfs_lease_record& first = tables_.leases[records[0]];
  verdict.store(state.rollbacks, state.rollbacks + 1);
  const bool is_shared = arckfs_holder_in(first.terms) == ARCKFS_TRUST_GROUP;
  for (uint32_t number = 0; number < tables_.client_count; ++number) {
    if (is_shared ? arckfs_trusts(&tables_, client, number) : number == client) {
      verdict.add(tables_.clients[number].rollbacks, 1);
    }
  }
  const arckfs_client_record& offender = tables_.clients[client];
  const InodeNumber adopted{arckfs_inode(&tables_, culprit) != nullptr ? culprit : first.inode};
  verdict.store(state.recent_rollbacks[state.rollbacks % ARCKFS_RECENT_ROLLBACKS],
                {static_cast<uint32_t>(rule), culprit, offender.pid, arckfs_shown_uid(&who),
                 file_time_ns(), tables_.inodes[adopted].generation, adopted, 0});

  const std::vector<Stray> strays = find_strays(client, std::move(directories));
  verdict.commit();
  if (on_rollback) on_rollback(*arckfs_rollback_of_age(&state, 0));
  salvage(ledger, client, who, strays);
}

}  // namespace arckfs_internal::verifier
