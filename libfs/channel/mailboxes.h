// How a hosted client passes requests to the verifier, and waits for its replies.
#pragma once

#include <functional>

#include "controller/rendezvous/control.h"

namespace arckfs_internal::libfs {

class Mailboxes {
 public:
  // revive(waited_ns) is called when a reply is late. It returns false if the verifier is gone and
  // cannot be brought back.
  Mailboxes(hosted::Header& header, hosted::Area& area, uint32_t client,
            std::function<bool(int64_t)> revive)
      : header_(header), area_(area), client_(client), revive_(std::move(revive)) {}

  // As those of Channel.
  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply);
  void nudge(arckfs_nudge what);

 private:
  void ring();
  // False if no reply will come.
  bool await(hosted::Mailbox& mailbox, uint32_t sequence);

  hosted::Header& header_;
  hosted::Area& area_;
  const uint32_t client_;
  const std::function<bool(int64_t)> revive_;
};

}  // namespace arckfs_internal::libfs
