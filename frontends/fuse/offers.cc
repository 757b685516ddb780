#include "frontends/fuse/offers.h"

#include <deque>
#include <map>
#include <mutex>

#include "libfs/api/parts.h"

namespace arckfs_internal {
namespace {

// Of one user. An offer is taken up at once, unless its maker is killed.
constexpr size_t kMostOffers = 1024;

struct Offer {
  uint64_t token;
  arckfs_ticket ticket;
};

std::mutex offers_mutex;
std::map<uid_t, std::deque<Offer>> offers;

}  // namespace

int import_regular_file(arckfs* fs, const arckfs_ticket& ticket, bool path_only,
                        arckfs_file** out) {
  arckfs_file* file = nullptr;
  Node* node = nullptr;
  if (const int error = import_share(*fs, ticket, file, node)) {
    return error == -EMFILE ? -ENFILE : error == -EIO ? error : -ENOENT;
  }
  if (node == nullptr) {
    fs->free_file(file);
    return -ENOENT;
  }
  fs->publish(file, node, path_only ? O_PATH : static_cast<int>(file->own.flags));
  if (!S_ISREG(node->type)) {
    arckfs_close(file);
    return -ENOENT;
  }
  *out = file;
  return 0;
}

// A directory is refused because the kernel would move it to its new name.
int look_up_offer(arckfs* fs, uid_t user, std::string_view name, arckfs_file** out) {
  Offer offer{};
  name.remove_prefix(kOfferPrefix.size());
  if (!read_fields(name, offer.token, offer.ticket.opaque[0], offer.ticket.opaque[1])) {
    return -ENAMETOOLONG;
  }
  {
    const std::lock_guard lock(offers_mutex);
    std::deque<Offer>& own = offers[user];
    if (offer.ticket.opaque[0] != 0) {
      if (own.size() == kMostOffers) own.pop_front();
      own.push_back(offer);
      return -ENOENT;
    }
    const auto made = std::ranges::find(own, offer.token, &Offer::token);
    if (made == own.end()) return -ENOENT;
    offer = *made;
    own.erase(made);
  }
  return import_regular_file(fs, offer.ticket, true, out);
}

}  // namespace arckfs_internal
