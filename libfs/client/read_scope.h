// Validated reads. A reader takes a lease, reads, and only then checks that the lease lasted: the
// controller does not wait for readers. Until that check, whatever was read may be garbage, or
// another file's.
//
// This guards against other clients. Against the client's own threads, use read_consistently().
#pragma once

#include "libfs/client/leasing.h"

namespace arckfs_internal::libfs {

// While one lives, the controller gives the call time before it takes any of its client's leases.
// Only a call that has had to ask for something makes use of that, so others store to nothing.
class LongRead {
 public:
  explicit LongRead(Call& call, uint32_t kind = ARCKFS_LONG_READ)
      : call_(call), is_outermost_(kind != 0 && call.has_asked() && load_once(announced()) == 0) {
    if (is_outermost_) store_once(announced(), kind);
  }
  LongRead(const LongRead&) = delete;
  ~LongRead() {
    if (!is_outermost_) return;
    store_once(announced(), 0);
    call_.step_aside();
  }

 private:
  uint32_t& announced() const { return call_.worker.shared.announced; }

  const Call& call_;
  const bool is_outermost_;
};

class ReadScope {
 public:
  // Returns read(scope), under a lease that shows the node and its inode page; or kRetry if that
  // lease ended before read() did.
  template <typename Read>
  static Outcome of_inode(Call& call, Node& node, Read read) {
    TRY(need_to_read(call, node));
    return ReadScope(call, node, node.token, 0).run(read);
  }
  // The same, under a lease that shows all the file's pages.
  template <typename Read>
  static Outcome of_contents(Call& call, Node& node, Read read) {
    Token token = node.token;
    if (!call.client.leases.of(token).shows_contents()) [[unlikely]] {
      TRY(need_contents(call, node, token));
    }
    return ReadScope(call, node, token).run(read);
  }

  // For a caller that has seen to the lease itself, and that checks lasts() itself.
  ReadScope(Call& call, Node& file, Token lease, uint32_t kind = ARCKFS_LONG_READ)
      : token(lease),
        inode(call.client.inode_page(file)),
        client_(call.client),
        node_(file),
        reading_(call, kind) {}

  // Whether all that has been read so far is good.
  bool lasts() const { return client_.still_holds(node_, token); }
  Lease lease() const { return client_.leases.of(token); }

  const Token token;
  arckfs_inode_page& inode;

 private:
  template <typename Read>
  Outcome run(Read read) const {
    const Outcome outcome = read(*this);
    return lasts() ? outcome : kRetry;
  }

  const Client& client_;
  const Node& node_;
  const LongRead reading_;
};

}  // namespace arckfs_internal::libfs
