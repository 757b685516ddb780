// Snapshots. Under a plain read lease a file is settled, so each of its pages is whole in one
// place. Listing those pages before the lease ends makes every later writer leave them alone.
#include "corestate/views/index.h"
#include "libfs/file/data.h"
#include "libfs/file/loans.h"

namespace arckfs_internal {
namespace {

// Other threads may keep taking the write lease back.
constexpr int kMostSettlings = 3;

ssize_t copy_instead(Call& call, Node& node, uint64_t offset, size_t bytes, Loan& loan) {
  loan.runs.clear();
  loan.own = Mapping::of_zeros(bytes);
  const iovec part{loan.own.base(), bytes};
  if (loan.own.base() == nullptr) return -ENOMEM;
  const ssize_t result = read_data(call, node, {&part, bytes}, offset);
  loan.start = loan.own.base();
  return result <= 0 || seal(loan.own, false) ? result : -ENOMEM;
}

}  // namespace

ssize_t take_snapshot(Call& call, Node& node, uint64_t offset, size_t bytes, Loan& loan) {
  Client& client = call.client;
  uint64_t token = 0;
  if (const int error = call.need_contents(node, token)) return error;
  const auto may_pin = [&] {
    return (client.lease_word(token) & ARCKFS_PINNABLE) != 0 && client.still_holds(node, token);
  };
  const bool mapped = loan.setbacks != 0 && (client.lease_word(token) & ARCKFS_MAPPED) != 0;
  if (mapped || loan.setbacks >= kMostSettlings)
    return copy_instead(call, node, offset, bytes, loan);
  if (!may_pin()) {
    if (!client.still_holds(node, token)) return kRetry;
    ++loan.setbacks;
    const int error = (token & kNewFile) != 0 ? call.need_adopted(node) : call.need_settled(node);
    return error != 0 ? error : kRetry;
  }

  arckfs_inode_page& inode = client.inode_page(node);
  const uint64_t end = std::clamp(size_of(inode), offset, offset + bytes);
  if (end == offset) return may_pin() ? 0 : kRetry;
  const bool listed = find_runs(call.pool, inode, offset / kPageBytes, divide_up(end, kPageBytes),
                                loan.runs, Pins::kMostRuns) &&
                      client.pins.list(loan.runs, ARCKFS_PIN_SNAPSHOT, loan.slots);
  const bool held = may_pin();
  std::byte* const pages = listed && held ? client.pins.show(loan.runs, false, loan.own) : nullptr;
  if (pages == nullptr) {
    client.pins.unlist(loan.slots);
    if (held) loan.setbacks = kMostSettlings;
    return kRetry;
  }
  loan.start = pages + offset % kPageBytes;
  return static_cast<ssize_t>(end - offset);
}

}  // namespace arckfs_internal
