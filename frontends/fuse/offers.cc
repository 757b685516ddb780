// Finds the open files that clients offer, as frontends/common/mount_protocol.h describes.
#include <unistd.h>

#include <deque>

#include "controller/abi/permission.h"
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

[[noreturn]] void refuse(int error) { throw std::system_error(error, std::generic_category()); }

arck::File import_file(Server& server, const arckfs_ticket& ticket) {
  arckfs_file* file = nullptr;
  if (const int error = libfs::import_offered(server.pool.get(), ticket, &file)) refuse(-error);
  return arck::File(file);
}

// Notes the offer, and finds nothing, if the name has a ticket.
arckfs_ticket find_offer(uid_t user, std::string_view name) {
  Offer offer{};
  name.remove_prefix(frontends::kOfferPrefix.size());
  if (!frontends::read_fields(name, offer.nonce, offer.ticket.opaque[0], offer.ticket.opaque[1])) {
    refuse(ENAMETOOLONG);
  }
  const Guard lock(offers_mutex);
  std::deque<Offer>& own = offers[user];
  if (offer.ticket.opaque[0] != 0) {
    if (own.size() == kMostOffers) own.pop_front();
    own.push_back(offer);
    refuse(ENOENT);
  }
  const auto made = std::ranges::find(own, offer.nonce, &Offer::nonce);
  if (made == own.end()) refuse(ENOENT);
  offer = *made;
  own.erase(made);
  return offer.ticket;
}

}  // namespace

std::string describe_offered(Server& server, std::string_view attribute) {
  arckfs_ticket ticket{};
  attribute.remove_prefix(frontends::kDescribePrefix.size());
  if (!frontends::read_fields(attribute, ticket.opaque[0], ticket.opaque[1])) refuse(ENOENT);
  const arck::File file = import_file(server, ticket);
  const struct stat status = file.stat().value();
  std::string text;
  frontends::write_fields(text, file.flags().value(), status.st_mode, status.st_ino);
  const arck::Result<std::string> path = file.path();
  return path ? text + path.value() : text;
}

fuse_entry_param look_up_offer(Server& server, uid_t user, std::string_view name) {
  fuse_entry_param entry{};
  entry.attr.st_mode = S_IFDIR | S_IWUSR | S_IXUSR;
  entry.attr.st_uid = user;
  entry.attr.st_gid = getegid();
  entry.ino = server.inodes.remember_offer(find_offer(user, name), entry.attr);
  return entry;
}

// An offered directory is refused, because the kernel would move it to the offer's name. Holders
// can write the file's flags, so its access is the one that the controller has noted.
arck::File open_offered(Server& server, fuse_ino_t directory, int flags) {
  const arck::File file = import_file(server, server.inodes.take_offer(directory));
  if (!S_ISREG(file.stat().value().st_mode)) refuse(ENOENT);
  if (flags == O_PATH) return file.reopen(O_PATH).value();
  const uint32_t needed =
      (flags != O_WRONLY ? ARCKFS_MAY_READ : 0) | (flags != O_RDONLY ? ARCKFS_MAY_WRITE : 0);
  if ((needed & ~libfs::handle_of(file.get()).access) != 0) refuse(EACCES);
  arckfs_file* same = nullptr;
  if (const int error = libfs::reopen_as_is(file.get(), &same)) refuse(-error);
  arck::File opened(same);
  if ((opened.flags().value() & (O_ACCMODE | O_PATH)) != flags) refuse(EACCES);
  return opened;
}

}  // namespace arckfs_internal::mounted
