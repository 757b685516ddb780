#include "libfs/client/identity.h"

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

Outcome Identity::identify(Call& call, const Credentials& who) {
  arckfs_request request = new_request(ARCKFS_OP_IDENTIFY);
  // Clients of different users may all be user 0 to the controller, but share no trust group.
  const uint64_t true_user = who.privileged && group_key_ != 0 ? who.effective_uid : 0;
  request.group_key = group_key_ ^ true_user << ARCKFS_GROUP_BITS;
  arckfs_reply reply;
  TRY(call.request(request, reply));
  serial = reply.serial;
  const uint32_t number = reply.identity.group % ARCKFS_GROUP_NUMBERS;
  arckfs_group* const group = number != 0 ? call.client.channel->group(number) : nullptr;
  call.client.locks.join_group(reply.identity.client, group);
  return number != 0 && group == nullptr ? fail(ENOMEM) : kDone;
}

// A change to the pool that began before `kNewUser` was set is settled as the old user's. None
// begins after that until both sides know the new user.
Outcome Identity::change(Call& call, std::unique_ptr<Credentials> fresh) {
  const Uninterruptible scope;
  const std::unique_lock held = lock(call);
  Channel& channel = *call.client.channel;
  fresh->fit_to(channel.facts().controller);
  if (!has_new_user() && fresh->same_as(credentials())) return kDone;
  if (has_new_user() || fresh->refusal() != nullptr || !fresh->introduced_as(credentials())) {
    // After a failure the controller may know either user, so changes stay refused.
    bars_ |= kNewUser;
    if (fresh->refusal() != nullptr) return fail(EPERM);
    TRY(channel.introduce(fresh->introduced()) ? identify(call, *fresh) : fail(ENOMEM));
  }
  call.discard(const_cast<Credentials*>(credentials_.exchange(fresh.release())));
  call.client.changes.move_path_epoch();
  bars_ &= ~kNewUser;
  return kDone;
}

// The controller holds a change of user back for an older call that has just been given a lease.
// So a call that must wait for that change gives up its seniority first.
std::unique_lock<RequestMutex> Identity::lock(Call& call) {
  std::unique_lock held(mutex_, std::try_to_lock);
  if (held) return held;
  call.give_up_seniority();
  held.lock();
  return held;
}

void Identity::resume() {
  bars_ -= kPause;
  wake(reinterpret_cast<uint32_t&>(bars_));
}

// A thread that is changing the user holds the mutex until it has done.
Outcome Identity::await_change(Call& call) {
  for (uint32_t bars = bars_; bars >= kPause; bars = bars_) {
    wait_on(reinterpret_cast<uint32_t&>(bars_), bars, kNanosecondsPerSecond);
  }
  std::unique_lock held(mutex_, std::try_to_lock);
  if (!held) {
    call.give_up_seniority();
    TRY(mutex_.lock_into(held));
  }
  return has_new_user() ? fail(EIO) : kDone;
}

}  // namespace arckfs_internal::libfs
