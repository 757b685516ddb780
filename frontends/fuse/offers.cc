// Finds the open files that clients offer, as frontends/common/mount_protocol.h describes.
#include <deque>

#include "frontends/fuse/server.h"

namespace arckfs_internal::mounted {
namespace {

// The most that one user may have waiting. An offer is taken up at once, unless its maker is
// killed.
constexpr size_t kMostOffers = 1024;

struct Offer {
  uint64_t nonce;
  arckfs_ticket ticket;
};

Mutex offers_mutex;
std::map<uid_t, std::deque<Offer>> offers ABSL_GUARDED_BY(offers_mutex);

}  // namespace

// An offered directory is refused, because the kernel would move it to the offer's name.
int look_up_offer(arckfs* fs, uid_t user, std::string_view name, arckfs_file** out) {
  Offer offer{};
  name.remove_prefix(frontends::kOfferPrefix.size());
  if (!frontends::read_fields(name, offer.nonce, offer.ticket.opaque[0], offer.ticket.opaque[1])) {
    return -ENAMETOOLONG;
  }
  {
    const Guard lock(offers_mutex);
    std::deque<Offer>& own = offers[user];
    if (offer.ticket.opaque[0] != 0) {
      if (own.size() == kMostOffers) own.pop_front();
      own.push_back(offer);
      return -ENOENT;
    }
    const auto made = std::ranges::find(own, offer.nonce, &Offer::nonce);
    if (made == own.end()) return -ENOENT;
    offer = *made;
    own.erase(made);
  }
  return libfs::import_regular_file(fs, offer.ticket, true, out);
}

}  // namespace arckfs_internal::mounted
