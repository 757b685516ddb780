#include "libfs/client/call.h"

namespace arckfs_internal {
namespace {

constexpr int kMostSurrenders = 3;  // in one call, before ENOSPC is believed
// The most senior call always finishes, so only a damaged pool can contradict itself this often.
constexpr int kMostAttempts = 1 << 16;
constexpr int kAttemptsPerYield = 1 << 12;
constexpr uint64_t kMostPagesAwaitingCommit = 16384;

}  // namespace

int Call::request(const arckfs_request& request, arckfs_reply& reply) {
  if (!std::exchange(has_asked_, true)) store_once(worker.shared.call, now_ns(CLOCK_MONOTONIC));
  client.channel->request(worker.number, request, reply);
  if (reply.result == -EIO && pool.failed()) reply.result = -pool.error();
  if (reply.result == -EKEYEXPIRED) {
    user_changed_ = true;
    reply.result = -EAGAIN;
  }
  return reply.result;
}

int Call::ask_verifier(const arckfs_request& request, arckfs_finding* finding) {
  arckfs_reply reply;
  const int error = this->request(request, reply);
  if (finding != nullptr) *finding = reply.finding;
  return error == -EAGAIN || error == -ESTALE || error == -EKEYREJECTED ? kRetry : error;
}

int Call::report_rollback(const arckfs_reply& reply) {
  uint64_t reported = client.rollbacks_reported.load();
  while (reported < reply.rollbacks) {
    if (client.rollbacks_reported.compare_exchange_weak(reported, reply.rollbacks)) return -EUCLEAN;
  }
  return reply.result;
}

arckfs_reply Call::commit_quietly(uint64_t token) {
  arckfs_request commit = new_request(ARCKFS_OP_COMMIT);
  commit.tokens[0] = token;
  arckfs_reply reply;
  request(commit, reply);
  return reply;
}

int Call::surrender(bool forget_read_leases) {
  arckfs_request surrender = new_request(ARCKFS_OP_SURRENDER);
  surrender.forget = forget_read_leases ? 1 : 0;
  arckfs_reply reply;
  client.pages_awaiting_commit = 0;
  return request(surrender, reply);
}

// Returns what the call should: kRetry, an error, or zero for the attempt's own result.
int Call::conclude(int error) {
  now_ = 0;
  if (pool.failed()) return -pool.error();
  if (std::exchange(evicted_, false) && error != kRetry) return -EIO;
  // Not between attempts: settling would undo what a frozen file's last attempt prepared.
  if (error != kRetry && std::exchange(has_chores_, false)) {
    if (const uint64_t token = std::exchange(commit_afterwards_, 0)) commit_quietly(token);
    trim_cache();
  }
  if (error == kRetry) {
    if (++attempts_ == kMostAttempts) return -EIO;
    if (attempts_ % kAttemptsPerYield == 0) sched_yield();
    if (std::exchange(user_changed_, false)) {
      if (const int failure = client.change_credentials(*this, Credentials::of_process()))
        return failure;
    }
    if (std::exchange(turned_away_, false)) error = wait_for_grant();
    if (stripes_lacking_ != 0) fetch_stripes(std::exchange(stripes_lacking_, 0));
    if (lacking_.need != 0) error = fetch_pages(std::exchange(lacking_, {}));
    if (error == 0) return kRetry;
  }
  // The controller has taken back what it can from others. This client's turn comes last.
  if (error == -ENOSPC && surrenders_++ < kMostSurrenders) {
    if (!scarcity_) scarcity_ = std::unique_lock(client.scarcity_mutex);
    error = surrender();
    return error != 0 ? error : kRetry;
  }
  return error;
}

int Call::wait_for_grant() {
  if (const std::unique_lock wait = lock_credentials(); client.changing_user) return -EIO;
  arckfs_reply reply;
  // Any request is answered only once the grant has been renewed.
  return client.grant_serial() != 0 ? 0 : request(new_request(ARCKFS_OP_COMMIT), reply);
}

int Call::fetch_pages(arckfs_grant_request lacking) {
  PageCache& pages = worker.pages;
  const bool log = lacking.purpose == ARCKFS_TO_LOG;
  // Pages from the reserve go back before anything grows.
  if (lacking.purpose == ARCKFS_TO_GROW && client.indebted_grant == pages.serial()) {
    return surrender();
  }
  if (!log) pages.draw_from_depot(lacking.need);
  std::unique_lock turn(client.scarcity_mutex, std::defer_lock);
  if (!scarcity_) turn.lock();
  while (log ? pages.log == 0 : pages.count() < lacking.need) {
    if (on_fetching_pages != nullptr) on_fetching_pages();
    arckfs_request grant = new_request(ARCKFS_OP_GRANT);
    grant.grant = lacking;
    if (unsigned node = 0; client.has_several_devices && getcpu(nullptr, &node) == 0) {
      grant.grant.place = ARCKFS_ON_NODE + node;
    }
    if (!log) {
      grant.grant.collected = pages.count() + pages.striped_count();
      grant.grant.need -= pages.count();
      grant.grant.want = pages.next_want();
    }
    arckfs_reply reply;
    if (const int error = request(grant, reply)) return error;
    pages.belong_to(reply.grant.token >> ARCKFS_SERIAL_SHIFT);
    // A thread that heard of an earlier grant late must not put this back.
    for (uint64_t known = 0; reply.grant.from_reserve != 0 && known < pages.serial() &&
                             !client.indebted_grant.compare_exchange_weak(known, pages.serial());) {
    }
    if (log) {
      pages.log = reply.grant.extents[0].first;
    } else {
      for (uint32_t i = reply.grant.count; i-- != 0;) pages.add(reply.grant.extents[i]);
    }
  }
  return 0;
}

void Call::fetch_stripes(size_t pages) {
  constexpr uint32_t kWanted = 4 * ARCKFS_STRIPE_PAGES;
  PageCache& cache = worker.pages;
  arckfs_request grant = new_request(ARCKFS_OP_GRANT);
  arckfs_reply reply;
  while (cache.striped_count() < pages) {
    if (on_fetching_pages != nullptr) on_fetching_pages();
    const auto need = std::min<size_t>(pages - cache.striped_count(), UINT32_MAX);
    grant.grant = {ARCKFS_TO_GROW, static_cast<uint32_t>(need), kWanted,
                   static_cast<uint32_t>(cache.striped_count()), ARCKFS_STRIPED};
    if (request(grant, reply) != 0 || reply.grant.count == 0) return;
    cache.belong_to(reply.grant.token >> ARCKFS_SERIAL_SHIFT);
    for (const arckfs_extent extent : std::span(reply.grant.extents, reply.grant.count)) {
      cache.add_striped(extent);
    }
  }
}

void Call::commit_large_change() {
  std::vector<PageNumber> overflow(worker.change.overflow_pages());
  for (PageNumber& page : overflow) page = worker.pages.take().number;
  worker.change.commit(worker.pages.log, overflow);
  for (const PageNumber page : overflow) worker.pages.give_back(page);
}

void Call::release(uint64_t token, PageNumber page) {
  if (!pool.usable(page)) return;
  if (is_added(token, page)) {
    worker.pages.give_back(page);
  } else {
    await_commit(token, 1);
  }
}

void Call::await_commit(uint64_t token, uint64_t pages) {
  if (commit_afterwards_ != 0 ||
      (client.pages_awaiting_commit += pages) < kMostPagesAwaitingCommit) {
    return;
  }
  client.pages_awaiting_commit = 1;  // other sets may have some too
  commit_afterwards_ = token;
  has_chores_ = true;
}

}  // namespace arckfs_internal
