// Hard links. A client links its own new files, and those that it has permits for, by one store.
// The verifier makes any other link.
#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

// Near the limit, only the verifier knows whether there is room for one more.
constexpr uint32_t kMostLinks = ARCKFS_LINK_MAX / 2;

// The scope is that of the place's directory.
Outcome add_name(const FileScope& scope, Node& file, const Place& place) {
  Call& call = scope.call;
  Pool& medium = scope.medium();
  const Guard name_lock(call.client.locks.of_name(*place.directory, place.name.hash));
  NameEdit edit(scope, place, scope.token);
  TRY(edit.open(nullptr));
  TRY(edit.reserve(0, ARCKFS_TO_OVERWRITE));
  edit.touch_directory();
  const Outcome linked = [&] {
    // Another thread may be removing its last name.
    const Guard lock(file.lock);
    if (file.links == 0 || !scope.covers(file.token, ARCKFS_CLAIM) ||
        !(file.is_new() || call.client.leases.of(file.token).is_permit())) {
      return kRetry;
    }
    if (file.is_new()) medium.store(call.client.inode_page(file).is_linked, 1);
    touch_linked(scope, file);
    edit.write_name();
    TRY(edit.commit_name(file));
    file.links = file.links + 1;
    call.client.changes.note_changed(file);
    return kDone;
  }();
  linked.ok() ? edit.added(file, 0) : edit.give_lines_back();
  return linked;
}

Outcome by_ourselves(Call& call, const Place& from, Node& file, const Place& to) {
  Node& directory = *to.directory;
  if (file.links == 0 || file.links >= kMostLinks) return kDeclined;
  if (file.is_new()) {
    TRY(try_to_write(call, directory));
    TRY(need_joined(call, file, ARCKFS_CLAIM, directory.token));
  } else {
    TRY(need_permit(call, from, file, directory));
  }
  return FileScope::under(call, directory, directory.token,
                          [&](const FileScope& scope) { return add_name(scope, file, to); });
}

}  // namespace

Outcome link(Call& call, const Place& from, Node& file, const Place& to, bool may_be_first) {
  TRY(need_to_read(call, file));
  const arckfs_ownership ownership = file.ownership();
  if (!arckfs_may_link(&call.caller.who(), &ownership)) return fail(EPERM);
  TRY(check_edit(call, *to.directory));
  if (file.is_directory()) return fail(EPERM);
  if (file.links == 0 && !may_be_first) return fail(ENOENT);
  if (const Outcome linked = by_ourselves(call, from, file, to); linked != kDeclined) return linked;
  TRY(need_adopted(call, file));
  TRY(need_adopted(call, *to.directory));

  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = may_be_first ? ARCKFS_PRIV_FIRST_LINK : ARCKFS_PRIV_LINK;
  request.privileged.file = handle_of(file);
  describe(to, nullptr, request.privileged.to);
  return call.ask_verifier(request);
}

}  // namespace arckfs_internal::libfs
