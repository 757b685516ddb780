// Changes to adopted files that a client makes by itself, under permits. The verifier carries them
// into the files' records as it settles the directory.
//
// Permits come a directory page's worth at a time, and cost several requests: so they pay only if
// several are used. Each change earns a credit, and asking for permits spends a few.
#include "libfs/client/ahead.h"
#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int kPriceOfPermits = 4;
constexpr int kMostCredit = 16 * kPriceOfPermits;

// Threads that race here lose only a credit.
void add_credit(Client& client, int more) {
  const int credit = client.permit_credit.load(std::memory_order_relaxed);
  client.permit_credit.store(std::min(credit + more, kMostCredit), std::memory_order_relaxed);
}

bool has_permit(const Client& client, const Node& file, Token writer) {
  const Token token = file.token;
  return client.leases.of(token).is_permit() &&
         client.leases.are_joined(writer, token, ARCKFS_CLAIM);
}

bool is_worth_asking(Call& call, const Place& place, const Node& file, const Node& directory) {
  const Leases& leases = call.client.leases;
  return call.client.permit_credit.load(std::memory_order_relaxed) >= kPriceOfPermits &&
         place.directory != nullptr && place.kind == Place::kName && !place.directory->is_new() &&
         leases.of(place.directory->token).shows_contents() && !file.is_directory() &&
         !leases.of(file.token).may_have_writer() && arckfs_acts_as(&call.caller.who(), file.uid) &&
         check_edit(call, directory).ok();
}

// The scope is that of a directory, in whose set the file has a permit.
Outcome list_new_mode(FileScope& scope, Node& file, const arckfs_attribute_change& change) {
  Call& call = scope.call;
  TRY(scope.lock_file());
  const Guard lock(file.lock);
  const Token token = file.token;
  if (!has_permit(call.client, file, scope.token)) return kRetry;
  arckfs_ownership after = file.ownership();
  TRY(Outcome(arckfs_change_attributes(&call.caller.who(), &change, &after)));
  const std::span modes(scope.inode.new_modes);
  const auto unused =
      std::ranges::find_if(modes, [](const uint64_t& entry) { return load_once(entry) == 0; });
  if (unused == modes.end()) return kDeclined;
  stamp(call, file);
  TRY(scope.commit(*unused, join_halves(file.inode, after.mode & ~S_IFMT)));
  // The file's handle is of its old mode, so its next use must ask for a lease, and so settle it.
  file.token = spent(token);
  call.client.changes.note_moved(file);
  return kDone;
}

}  // namespace

Outcome try_to_write(Call& call, Node& directory) {
  const Outcome leased = need_to_write(call, directory);
  return leased == fail(EACCES) || leased == fail(ENOSPC) || leased == fail(EIO) ? kDeclined
                                                                                 : leased;
}

Outcome need_permit(Call& call, const Place& place, Node& file, Node& directory) {
  Client& client = call.client;
  if (!has_permit(client, file, directory.token) && is_worth_asking(call, place, file, directory)) {
    add_credit(client, -kPriceOfPermits);
    TRY(try_to_write(call, directory));
    const Token parent = place.directory->token;
    const NameTable* const names = names_of(call, *place.directory);
    const Entry entry = names != nullptr ? names->find(place.name) : Entry();
    if (!entry.record) return kRetry;
    TRY(lease_ahead(call, parent, verified_line(*place.directory, entry), ARCKFS_AHEAD_PERMITS,
                    directory.token));
  }
  add_credit(client, 1);
  return has_permit(client, file, directory.token) ? reserve_stamp(call, file) : kDeclined;
}

Outcome change_mode(Call& call, const Place& place, Node& file,
                    const arckfs_attribute_change& change) {
  if (file.is_new() || place.directory == nullptr || place.directory->is_new() ||
      (change.mode & 07777) > ARCKFS_PLAIN_MODE_BITS) {
    return kDeclined;
  }
  Node& directory = *place.directory;
  TRY(need_permit(call, place, file, directory));
  return FileScope::under(call, directory, directory.token, [&](FileScope& scope) {
    return scope.node.is_new() ? kDeclined : list_new_mode(scope, file, change);
  });
}

}  // namespace arckfs_internal::libfs
