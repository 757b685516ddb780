// Ends write leases with a verdict, and deals with files that have no name.
#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_map.h>

#include "corestate/redo.h"
#include "verifier/acceptance.h"
#include "verifier/verifier.h"

namespace arckfs_internal {
namespace {

bool may_write(const arckfs_tables& tables, const arckfs_lease_record& lease, uint32_t client) {
  return (lease.terms & ARCKFS_TERM_JOINT) != 0 ? arckfs_trusts(&tables, lease.client, client)
                                                : lease.client == client;
}

}  // namespace

void Verifier::replay(uint32_t client, PageNumber log) {
  if (pool_.at<arckfs_log_page>(log).checksum == 0) return;
  absl::flat_hash_map<InodeNumber, bool> frozen;  // of each file that it holds
  for (const arckfs_lease_record& lease : std::span(tables_.leases, tables_.lease_count)) {
    if (lease.inode == 0 || !may_write(tables_, lease, client)) continue;
    frozen[lease.inode] =
        (lease.terms & ARCKFS_TERM_FROZEN) != 0 || S_ISDIR(tables_.inodes[lease.inode].mode);
  }
  replay_log(pool_, log, [&](PageNumber page) {
    const arckfs_owner& owner = tables_.owners[page];
    if (owner.role == ARCKFS_GRANTED) return arckfs_trusts(&tables_, client, owner.owner);
    const auto file = frozen.find(owner.owner);
    return owner.role >= ARCKFS_INODE && file != frozen.end() &&
           !(owner.role == ARCKFS_DATA && file->second);
  });
}

void Verifier::settle(uint32_t client, const arckfs_credentials& who,
                      std::span<const uint32_t> records, bool handoff) {
  const int64_t start_ns = now_ns(CLOCK_MONOTONIC);
  std::vector<InodeNumber> inodes;
  for (const uint32_t record : records) inodes.push_back(tables_.leases[record].inode);
  Acceptance acceptance(pool_, tables_, seen_, client, who, wounds);
  const Rule rule = acceptance.check_set(records);
  acceptance.forget_pages();
  const bool passed = rule == Rule::kNone;
  const absl::Cleanup tell = [&, first = inodes.empty() ? 0 : inodes[0]] {
    if (!on_settle) return;
    on_settle(tables_.clients[client].pid, first, handoff, !passed,
              now_ns(CLOCK_MONOTONIC) - start_ns);
  };

  Verdict rollback(tables_);
  Verdict& verdict = passed ? acceptance.verdict() : rollback;
  for (const uint32_t record : records) {
    for_each_copy(tables_.leases[record], [&](PageNumber original, PageNumber copy) {
      if (passed) {
        pool_.write_back(&pool_.at(original), kPageBytes);  // the cache is what was checked
      } else {
        verdict.copy(original, copy);
      }
      verdict.free(copy);
    });
    verdict.store(tables_.leases[record], {});
  }

  const arckfs_state& state = *tables_.state;
  const arckfs_client_record& offender = tables_.clients[client];
  verdict.store(state.verifications, state.verifications + 1);
  verdict.store(state.handoffs, state.handoffs + (handoff ? 1 : 0));
  if (!passed) {
    verdict.store(state.rollbacks, state.rollbacks + 1);
    for (uint32_t number = 0; number < ARCKFS_MAX_CLIENTS; ++number) {
      const uint64_t& count = tables_.clients[number].rollbacks;
      if (may_write(tables_, tables_.leases[records[0]], number)) verdict.store(count, count + 1);
    }
    const InodeNumber culprit = acceptance.culprit();
    const InodeNumber adopted = arckfs_inode(&tables_, culprit) != nullptr ? culprit : inodes[0];
    verdict.store(state.recent_rollbacks[state.rollbacks % ARCKFS_RECENT_ROLLBACKS],
                  {static_cast<uint32_t>(rule), culprit, offender.pid, offender.uid, file_time_ns(),
                   tables_.inodes[adopted].generation, adopted, 0});
  }
  if (passed) return acceptance.commit();

  std::erase_if(inodes, [&](InodeNumber inode) { return !S_ISDIR(tables_.inodes[inode].mode); });
  const std::vector<Stray> strays = find_strays(client, std::move(inodes));
  verdict.commit();
  if (on_rollback) on_rollback(*arckfs_rollback_of_age(&state, 0));
  salvage(client, who, strays);
}

void Verifier::adopt(uint32_t client, const arckfs_credentials& who, const arckfs_opened& file) {
  Acceptance acceptance(pool_, tables_, seen_, client, who, wounds);
  if (acceptance.check_orphan(file) == Rule::kNone) acceptance.commit();
}

void Verifier::destroy(std::span<const InodeNumber> inodes) {
  std::vector<PageNumber> marked;
  const Source source{pool_, tables_, std::nullopt, seen_, &marked};
  Verdict verdict(tables_);
  Difference file;
  for (const InodeNumber inode : inodes) {
    file.reset(inode, tables_.inodes[inode].mode);
    list_pages(source, file);
    verdict.free(inode);
    std::ranges::sort(file.lost);
    for (size_t i = 0; i < file.lost.size(); ++i) {
      if (i == 0 || file.lost[i] != file.lost[i - 1]) verdict.free(file.lost[i]);
    }
  }
  verdict.commit();
  for (const PageNumber page : marked) seen_.erase(page);
}

int Verifier::rehome(InodeNumber& cleared) {
  const int64_t result = lost_and_found().rehome(cleared);
  cleared = std::max<int64_t>(result, 0);
  return static_cast<int>(std::min<int64_t>(result, 0));
}

}  // namespace arckfs_internal
