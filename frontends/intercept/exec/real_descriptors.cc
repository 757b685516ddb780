#include "frontends/intercept/exec/real_descriptors.h"

#include <algorithm>

#include "frontends/common/mount_protocol.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

long find_by_offer(const arckfs_ticket& ticket, const Identity& wanted) {
  const uint64_t nonce = random_word();
  kernel(SYS_access, (settings->at + '/' + frontends::offer_name(nonce, ticket)).c_str(), F_OK);
  return find_in_mount(settings->at + '/' + frontends::offer_name(nonce), wanted);
}

// Gives `real` the file's offset, and has its writes move that.
long take_offset(long real, arckfs_file* file, const arckfs_ticket& ticket) {
  const frontends::OffsetRequest request{ticket, arckfs_lseek(file, 0, SEEK_CUR)};
  const long result = kernel(SYS_lseek, real, request.position, SEEK_SET);
  if (result < 0 || (arckfs_get_flags(file) & O_ACCMODE) == O_RDONLY) return result;
  return kernel(SYS_ioctl, real, frontends::kShareOffset, &request);
}

long open_by_ticket(arckfs_file* file, const arckfs_ticket& ticket, dev_t mount) {
  constexpr int kKept = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_NOATIME;
  struct stat status {};
  if (const int error = arckfs_fstat(file, &status); error < 0) return error;
  const Identity wanted{mount, status.st_ino};
  std::string path;
  long found = visible_path(file, path) == 0 ? find_in_mount(path, wanted) : -ENOENT;
  if (found < 0) found = find_by_offer(ticket, wanted);
  const int flags = arckfs_get_flags(file);
  if (found < 0 || (flags & O_PATH) != 0) return found;
  const long real =
      kernel(SYS_open, magic_link(static_cast<int>(found)).c_str(), (flags & kKept) | O_CLOEXEC);
  kernel(SYS_close, found);
  if (real < 0) return real;
  const long error = take_offset(real, file, ticket);
  if (error < 0) kernel(SYS_close, real);
  return error < 0 ? error : real;
}

long open_in_mount(arckfs_file* file, dev_t mount) {
  arckfs_ticket ticket{};
  const int keeper = arckfs_ticket_export(pool.fs(), &file, 1, &ticket);
  if (keeper < 0) return keeper;
  const long real = open_by_ticket(file, ticket, mount);
  kernel(SYS_close, keeper);
  return real;
}

}  // namespace

std::vector<Replaced> make_descriptors_real() {
  const dev_t mount = identify(AT_FDCWD, settings->at.c_str()).device;
  Descriptors& table = descriptors();
  std::vector<Replaced> replaced;
  std::vector<std::pair<FileRef, long>> opened;  // Duplicates share one.
  for (int descriptor = 0; descriptor < table.end(); ++descriptor) {
    FileRef file = table.get(descriptor);
    if (!file || table.closes_on_exec(descriptor)) continue;
    auto same = std::ranges::find(opened, file.shared(),
                                  [](const auto& each) { return each.first.shared(); });
    if (same == opened.end()) {
      const long real = open_in_mount(file.get(), mount);
      same = opened.emplace(same, std::move(file), real);
    }
    const int real = static_cast<int>(same->second);
    const int stand_in = real < 0 ? real : table.replace_stand_in(descriptor, same->first, real);
    if (stand_in >= 0) replaced.push_back({descriptor, stand_in, identify(real)});
  }
  for (const auto& [file, real] : opened) {
    if (real >= 0) kernel(SYS_close, real);
  }
  return replaced;
}

void restore_stand_ins(const std::vector<Replaced>& replaced) {
  Descriptors& table = descriptors();
  const Guard guard(table.lock());
  for (const auto& [descriptor, stand_in, real] : replaced) {
    // Another thread may have closed it meanwhile.
    if (table.claims(descriptor) && identify(descriptor) == real) {
      kernel(SYS_dup3, stand_in, descriptor, 0);
    }
    table.note_closed(stand_in);
    kernel(SYS_close, stand_in);
  }
}

}  // namespace arckfs_internal::preload
