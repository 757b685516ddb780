// Removes names. One store does it; the file goes when the verifier, or its creator, frees it.
#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

Outcome remove_name(Call& call, const Place& place, Node& file) {
  Node& directory = *place.directory;
  TRY(need_to_write(call, directory));
  const Token token = directory.token;
  TRY(claim(call, place, file, token));
  const Confinement confined = file.is_new() ? Confinement::to(directory) : Confinement();
  return FileScope::under(call, directory, token, confined, [&](const FileScope& scope) {
    if (!scope.covers(file.token, ARCKFS_CLAIM)) return kRetry;
    const Guard lock(call.client.locks.of_name(directory, place.name.hash));
    NameEdit edit(scope, place, token);
    TRY(edit.open(&file));
    TRY(scope.need_pages(edit.pages_to_copy(), ARCKFS_TO_OVERWRITE));
    edit.make_writable();
    if (file.is_directory()) TRY(file.is_new() ? close_if_empty(call, file) : kRetry);
    edit.touch_directory();
    stamp_if_kept(scope, file);
    TRY(scope.commit(edit.record().line->word, 0));
    edit.removed(file.is_directory() ? -1 : 0);
    drop_link(scope, file);
    return kDone;
  });
}

}  // namespace

Outcome unlink(Call& call, const Place& place) {
  if (place.kind != Place::kName) return fail(EISDIR);
  Node* file = nullptr;
  TRY(look_up(call, *place.directory, place.name, file));
  if (file == nullptr) return fail(ENOENT);
  if (place.slash) return file->is_directory() ? fail(EISDIR) : fail(ENOTDIR);
  TRY(check_removal(call, *place.directory, *file));
  return file->is_directory() ? fail(EISDIR) : remove_name(call, place, *file);
}

Outcome remove_directory(Call& call, const Place& place) {
  if (place.kind != Place::kName) {
    return place.kind == Place::kDot      ? fail(EINVAL)
           : place.kind == Place::kDotDot ? fail(ENOTEMPTY)
                                          : fail(EBUSY);
  }
  Node* file = nullptr;
  TRY(look_up(call, *place.directory, place.name, file));
  if (file == nullptr) return fail(ENOENT);
  TRY(check_removal(call, *place.directory, *file));
  if (!file->is_directory()) return fail(ENOTDIR);
  if (file->is_new()) return call.client.holds(*file) ? remove_name(call, place, *file) : kRetry;

  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = ARCKFS_PRIV_RMDIR;
  describe(place, file, request.privileged.from);
  return call.ask_verifier(request);
}

}  // namespace arckfs_internal::libfs
