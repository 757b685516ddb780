#include "libfs/client/shortage.h"

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {
namespace {

// The worker's supply then belongs to the grant that the reply's pages are of.
Outcome ask_for_pages(Call& call, const arckfs_grant_request& wanted, arckfs_reply& reply) {
  if (on_fetching_pages != nullptr) on_fetching_pages();
  arckfs_request request = new_request(ARCKFS_OP_GRANT);
  request.grant = wanted;
  TRY(call.request(request, reply));
  call.worker.pages.belong_to(serial_of(Token{reply.grant.token}));
  return kDone;
}

}  // namespace

Outcome Shortage::relieve(Call& call) {
  if (stripes_ != 0) fetch_stripes(call, std::exchange(stripes_, 0));
  const bool is_optional = std::exchange(is_optional_, false);
  const Outcome fetched = pages_ != 0 ? fetch(call, std::exchange(pages_, 0), is_optional) : kDone;
  if (!is_optional || fetched != fail(ENOSPC)) return fetched;
  has_none_to_spare_ = true;
  return kDone;
}

Outcome Shortage::make_room(Call& call) {
  constexpr int kMostSurrenders = 3;
  if (surrenders_ == kMostSurrenders) return fail(ENOSPC);
  if (surrenders_++ == 0) TRY(call.client.debts.scarcity.lock_into(scarcity_));
  TRY(call.surrender());
  return kRetry;
}

Outcome Shortage::fetch(Call& call, uint32_t need, bool is_optional) {
  PageSupply& pages = call.worker.pages;
  SpaceDebts& debts = call.client.debts;
  const bool log = purpose_ == ARCKFS_TO_LOG;
  if (purpose_ == ARCKFS_TO_GROW && debts.reserve_user == pages.grant()) {
    return is_optional ? fail(ENOSPC) : call.surrender();
  }
  if (!log) pages.draw_from_depot(need);
  std::unique_lock<RequestMutex> turn;
  if (!scarcity_) TRY(debts.scarcity.lock_into(turn));
  while (log ? pages.log == 0 : pages.count() < need) {
    arckfs_grant_request wanted{purpose_, need, 0, ARCKFS_ANYWHERE, is_optional ? 1U : 0U};
    if (unsigned node = 0; call.client.has_several_devices && getcpu(nullptr, &node) == 0) {
      wanted.placement = ARCKFS_ON_NODE + node;
    }
    if (!log) {
      wanted.need -= pages.count();
      wanted.want = pages.next_want();
    }
    arckfs_reply reply;
    TRY(ask_for_pages(call, wanted, reply));
    // It only rises, since another thread may have heard of a later grant first.
    for (Serial known{}; reply.grant.from_reserve != 0 && known < pages.grant() &&
                         !debts.reserve_user.compare_exchange_weak(known, pages.grant());) {
    }
    if (log) {
      pages.log = PageNumber{reply.grant.extents[0].first};
    } else {
      for (uint32_t i = reply.grant.count; i-- != 0;) pages.add(reply.grant.extents[i]);
    }
  }
  return kDone;
}

void Shortage::fetch_stripes(Call& call, uint32_t need) {
  PageSupply& pages = call.worker.pages;
  for (arckfs_reply reply; pages.striped_count() < need;) {
    const uint32_t have = pages.striped_count();
    const arckfs_grant_request wanted{ARCKFS_TO_GROW, need - have, 4 * ARCKFS_STRIPE_PAGES,
                                      ARCKFS_STRIPED, 1};
    if (!ask_for_pages(call, wanted, reply).ok() || reply.grant.count == 0) return;
    for (uint32_t i = 0; i < reply.grant.count; ++i) pages.add_striped(reply.grant.extents[i]);
  }
}

}  // namespace arckfs_internal::libfs
