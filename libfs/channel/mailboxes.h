// How a hosted client passes requests to the verifier, and waits for its replies.
#pragma once

#include <functional>

#include "controller/rendezvous/control.h"
#include "libfs/base/wait.h"

namespace arckfs_internal::libfs {

class Mailboxes {
 public:
  // revive(waited_ns) is called when a reply is late and the verifier seems to be dead. It returns
  // false if that cannot be brought back.
  Mailboxes(hosted::Header& header, hosted::Area& area, uint32_t client,
            std::function<bool(int64_t)> revive)
      : header_(header), area_(area), client_(client), revive_(std::move(revive)) {}

  // As those of Channel.
  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply);
  void withdraw(uint32_t worker);
  void nudge(arckfs_nudge what);

 private:
  enum class End { kAnswered, kTimeIsUp, kVerifierLost };

  void ring();
  void post(uint32_t worker);
  bool spin(const hosted::Mailbox& mailbox) const;
  // Sleeps until the mailbox's request is answered, the wait is due to end, or that time.
  End await(uint32_t worker, Wait& wait, int64_t until_ns = Wait::kNever);
  // False if the verifier is dead for good.
  bool check_verifier(uint32_t worker, int64_t waited_ns);
  // Withdraws the request, and waits for the answer. `may_abandon` lets it give up on that too.
  End take_back(uint32_t worker, bool may_abandon);

  hosted::Header& header_;
  hosted::Area& area_;
  const uint32_t client_;
  const std::function<bool(int64_t)> revive_;
};

}  // namespace arckfs_internal::libfs
