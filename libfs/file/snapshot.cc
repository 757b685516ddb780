// Snapshots. Under a plain read lease a file is settled, so each of its pages is whole in one
// place. Listing those pages before the lease ends makes every later writer leave them alone.
#include "corestate/views/index.h"
#include "libfs/file/data.h"
#include "libfs/file/loans.h"

namespace arckfs_internal::libfs {
namespace {

// Other threads may keep taking the write lease back.
constexpr int kMostSettlings = 3;

Outcome copy_instead(Call& call, Node& node, uint64_t offset, size_t bytes, Loan& loan) {
  loan.runs.clear();
  loan.own = Mapping::of_zeros(bytes);
  const iovec part{loan.own.base(), bytes};
  if (loan.own.base() == nullptr) return fail(ENOMEM);
  const Outcome read = read_data(call, node, {&part, bytes}, offset);
  loan.start = loan.own.base();
  return read.result() <= 0 || seal(loan.own, false) ? read : fail(ENOMEM);
}

}  // namespace

Outcome take_snapshot(Call& call, Node& node, uint64_t offset, size_t bytes, Loan& loan) {
  Client& client = call.client;
  Token token = kNoToken;
  TRY(need_contents(call, node, token));
  const ReadScope scope(call, node, token, 0);
  const auto may_pin = [&] { return scope.lease().allows_snapshots() && scope.lasts(); };
  if ((loan.setbacks != 0 && scope.lease().is_mapped()) || loan.setbacks >= kMostSettlings) {
    return copy_instead(call, node, offset, bytes, loan);
  }
  if (!may_pin()) {
    if (!scope.lasts()) return kRetry;
    ++loan.setbacks;
    TRY(is_for_new_file(token) ? need_adopted(call, node) : need_settled(call, node));
    return kRetry;
  }

  const uint64_t end = std::clamp(size_of(scope.inode), offset, offset + bytes);
  if (end == offset) return may_pin() ? kDone : kRetry;
  const bool listed = find_runs(call.pool, scope.inode, offset / kPageBytes,
                                divide_up(end, kPageBytes), loan.runs, Pins::kMostRuns) &&
                      client.pins.list(loan.runs, ARCKFS_PIN_SNAPSHOT, loan.slots);
  // Listing makes a full fence, so if the lease still allows it, the controller will see the list.
  const bool held = may_pin();
  std::byte* const pages = listed && held ? client.pins.show(loan.runs, false, loan.own) : nullptr;
  if (pages == nullptr) {
    client.pins.unlist(loan.slots);
    if (held) loan.setbacks = kMostSettlings;
    return kRetry;
  }
  loan.start = pages + offset % kPageBytes;
  return done(end - offset);
}

}  // namespace arckfs_internal::libfs
