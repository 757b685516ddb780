// Removes names. One store does it; the file goes when the verifier, or its creator, frees it.
#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"

namespace arckfs_internal {
namespace {

int remove_name(Call& call, const Place& place, Node& file) {
  Node& directory = *place.directory;
  if (const int error = call.need(directory, ARCKFS_WRITE)) return error;
  const uint64_t token = directory.token;
  if (const int error = claim(call, file, token)) return error;
  const Announcement announcement(call, token);
  if (!announcement || !call.client.joined(token, file.token)) return kRetry;

  const std::lock_guard lock(call.client.name_lock(directory, place.name.hash));
  NameEdit edit(call, place, token);
  if (const int error = edit.open(&file)) return error;
  if (file.is_directory()) {
    if (const int error = file.is_new() ? close_if_empty(call, file) : kRetry) return error;
  }
  call.pool.store(edit.record().line->word, 0);
  call.pool.fence();
  edit.removed(file.is_directory() ? -1 : 0);
  drop_link(call, file, token);
  return 0;
}

}  // namespace

int unlink(Call& call, const Place& place) {
  if (place.kind != Place::kName) return -EISDIR;
  Node* file = nullptr;
  if (const int error = look_up(call, *place.directory, place.name, file)) return error;
  if (file == nullptr) return -ENOENT;
  if (place.slash) return file->is_directory() ? -EISDIR : -ENOTDIR;
  if (const int error = check_removal(call, *place.directory, *file)) return error;
  return file->is_directory() ? -EISDIR : remove_name(call, place, *file);
}

int remove_directory(Call& call, const Place& place) {
  if (place.kind != Place::kName) {
    return place.kind == Place::kDot ? -EINVAL : place.kind == Place::kDotDot ? -ENOTEMPTY : -EBUSY;
  }
  Node* file = nullptr;
  if (const int error = look_up(call, *place.directory, place.name, file)) return error;
  if (file == nullptr) return -ENOENT;
  if (const int error = check_removal(call, *place.directory, *file)) return error;
  if (!file->is_directory()) return -ENOTDIR;
  if (file->is_new()) return call.client.holds(*file) ? remove_name(call, place, *file) : kRetry;

  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = ARCKFS_PRIV_RMDIR;
  describe(place, file, request.privileged.from);
  return call.ask_verifier(request);
}

}  // namespace arckfs_internal
