// The client's side of a move, which frontends/common/mount_protocol.h describes.
//
// Nothing changes for the file's other holders until the last step, which the kernel and the server
// carry through by themselves. So a mover may be killed at any point, and any number may race.
#include "frontends/intercept/dispatch/real_descriptors.h"

#include <sched.h>

#include <cstring>
#include <vector>

#include "corestate/base/mapping.h"
#include "frontends/common/mount_protocol.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/dispatch/stand_in_queue.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

using frontends::MoveEnd;

// What the mount's server knows of an open file.
struct Description {
  int flags = 0;
  mode_t mode = 0;
  Identity identity;
  std::string path;  // Empty if it has none.
};

// Here, a Descriptor that is not valid holds a negative errno.
Descriptor owned(long result) { return Descriptor(static_cast<int>(result)); }

int describe_by_ticket(const arckfs_ticket& ticket, Description& out) {
  std::string bytes(2 * PATH_MAX, '\0');
  const long length = kernel(SYS_getxattr, settings->at.c_str(),
                             frontends::describe_name(ticket).c_str(), bytes.data(), bytes.size());
  if (length < 0) return static_cast<int>(length);
  std::string_view text(bytes.data(), length);
  if (!frontends::read_fields(text, out.flags, out.mode, out.identity.inode)) return -EPROTO;
  out.identity.device = device_of_mount();
  out.path = text.empty() ? "" : settings->at + std::string(text);
  return 0;
}

Descriptor open_by_path(const Description& file, int flags) {
  // A last link is the file itself.
  Descriptor found = owned(kernel(SYS_open, file.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (found.valid() && identify(found.get()) != file.identity) return owned(-ENOENT);
  if (!found.valid() || flags == O_PATH) return found;
  const long opened = kernel(SYS_open, magic_link(found.get()).c_str(), flags | O_CLOEXEC);
  if (opened != -ENOENT) return owned(opened);
  // There is no /proc. The server refuses to begin a move to another file than this.
  return owned(kernel(SYS_open, file.path.c_str(), flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

Descriptor open_by_offer(const arckfs_ticket& ticket, int flags) {
  const uint64_t nonce = random_word();
  kernel(SYS_access, (settings->at + '/' + frontends::offer_name(nonce, ticket)).c_str(), F_OK);
  std::string path = settings->at + '/' + frontends::offer_name(nonce) + '/';
  path += flags == O_PATH ? frontends::kOfferedPath : frontends::kOfferedFile;
  return owned(kernel(SYS_open, path.c_str(), flags | O_CREAT | O_EXCL | O_CLOEXEC, 0));
}

Descriptor open_in_mount(const Description& file, const arckfs_ticket& ticket) {
  const int flags =
      (file.flags & O_PATH) != 0
          ? O_PATH
          : file.flags & (O_ACCMODE | O_SYNC | (S_ISDIR(file.mode) ? O_DIRECTORY : 0));
  Descriptor real = open_by_path(file, flags);
  if (real.valid() || !S_ISREG(file.mode)) return real;
  return open_by_offer(ticket, flags);
}

// Only a file's owner may set O_NOATIME, which means nothing in a pool.
long set_status_flags(int real, int flags) {
  const long error = kernel(SYS_fcntl, real, F_SETFL, flags & (MoveEnd::kCompared | O_NOATIME));
  return error != -EPERM ? error : kernel(SYS_fcntl, real, F_SETFL, flags & MoveEnd::kCompared);
}

long begin_move(int real, const Description& file, const arckfs_ticket& ticket) {
  if (const long error = kernel(SYS_ioctl, real, frontends::kBeginMove, &ticket)) return error;
  struct flock any {};
  const long result = S_ISDIR(file.mode)
                          ? kernel(SYS_lseek, real, frontends::kMovedCookie, SEEK_SET)
                          : kernel(SYS_fcntl, real, F_OFD_GETLK, &any);
  return result < 0 ? result : set_status_flags(real, file.flags);
}

// Succeeds only if the file has then moved to `real`, and to no other descriptor.
long finish_move(int real, const arckfs_ticket& ticket) {
  // Each further attempt follows a change of the flags by another holder.
  constexpr int kMostAttempts = 1000;
  struct stat status {};
  if (const long error = kernel(SYS_fstat, real, &status)) return error;
  // Any holder of the stand-in may have put a descriptor there.
  if (status.st_dev != pool.mount_device() && (status.st_dev != device_of_mount() || !is_mounted()))
    return -EXDEV;
  long result = -EAGAIN;
  for (int attempt = 0; result == -EAGAIN && attempt < kMostAttempts; ++attempt) {
    if (Description now; attempt != 0 && describe_by_ticket(ticket, now) == 0) {
      set_status_flags(real, now.flags);
    }
    const auto flags = static_cast<int>(kernel(SYS_fcntl, real, F_GETFL) & MoveEnd::kCompared);
    const int64_t end = MoveEnd{static_cast<uint32_t>(ticket.opaque[0]), flags}.encode();
    result = S_ISDIR(status.st_mode) ? kernel(SYS_ioctl, real, frontends::kEndDirectoryMove, &end)
                                     : kernel(SYS_lseek, real, end, SEEK_DATA);
  }
  if (result >= 0 && tally != nullptr) ++tally->moved;
  return result >= 0 || result == -EALREADY ? 0 : result;
}

// An O_PATH descriptor has nothing to share, so it does not move.
Descriptor find_real(int stand_in, const arckfs_ticket& ticket) {
  Descriptor real = owned(peek_at_queued(stand_in));
  if (real.get() == kNothingQueued) {
    Description file;
    long error = describe_by_ticket(ticket, file);
    if (error == 0) {
      Descriptor opened = open_in_mount(file, ticket);
      if (opened.valid() && (file.flags & O_PATH) != 0) return opened;
      error = opened.valid() ? begin_move(opened.get(), file, ticket) : opened.get();
      if (error == 0) error = queue_in_stand_in(stand_in, opened.get());
    }
    // A failure may only mean that another mover came first.
    real = owned(peek_at_queued(stand_in));
    if (!real.valid() && error != 0) return owned(error);
  }
  const long error = real.valid() ? finish_move(real.get(), ticket) : 0;
  return error == 0 ? std::move(real) : owned(error);
}

// Reading from a connected stand-in gives no error, so one whose queue is of no use gets a new one.
Descriptor find_real_or_disarm(int stand_in, const arckfs_ticket& ticket, int& error) {
  Descriptor real = find_real(stand_in, ticket);
  error = std::min(real.get(), 0);
  const bool may_pass = error == -EMFILE || error == -ENOMEM || error == -EAGAIN;
  if (error == 0 || may_pass || !is_connected(stand_in)) return real;
  return owned(new_stand_in());
}

int enter_by_ticket(const arckfs_ticket& ticket) {
  if (identify(AT_FDCWD).device == device_of_mount()) return 0;
  Description directory;
  if (const int error = describe_by_ticket(ticket, directory)) return error;
  const Descriptor found = open_by_path(directory, O_PATH);
  return found.valid() ? static_cast<int>(kernel(SYS_fchdir, found.get())) : found.get();
}

int replace_by_ticket(int descriptor, const arckfs_ticket& ticket) {
  if (!is_stand_in(descriptor)) return 0;
  int error = 0;
  const Descriptor real = find_real_or_disarm(descriptor, ticket, error);
  const int flags = kernel(SYS_fcntl, descriptor, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0;
  if (real.valid()) kernel(SYS_dup3, real.get(), descriptor, flags);
  return error;
}

// Runs in the child of a fork that has lost its files. The library's locks are held, so no file may
// be closed.
void go_on_through_mount() {
  if (pool.fs() == nullptr || !is_mounted()) return;
  Process& process = this_process();
  std::vector<std::pair<int, arckfs_ticket>> held;
  for (int descriptor = 0; descriptor < process.descriptors.end(); ++descriptor) {
    if (const FileRef file = process.descriptors.get(descriptor)) {
      held.emplace_back(descriptor, libfs::ticket_of(file.get()));
    }
  }
  if (OpenFile* directory = process.directory.put({}).leak()) {
    held.emplace_back(AT_FDCWD, libfs::ticket_of(directory->file));
  }
  process.descriptors.abandon();
  pool.abandon(libfs::loss_at_fork(pool.fs()));
  for (const auto& [holder, ticket] : held) take_through_mount(holder, ticket);
}

}  // namespace

int make_real(int descriptor, const FileRef& file) {
  if (!is_stand_in(descriptor)) return 0;
  Descriptors& table = descriptors();
  const Descriptor stand_in(table.copy_stand_in(descriptor, file));
  if (!stand_in.valid()) return stand_in.get();
  const auto replace = [&] {
    // Another thread may have done it meanwhile.
    if (!is_stand_in(stand_in.get())) return 0;
    int error = 0;
    const Descriptor real =
        find_real_or_disarm(stand_in.get(), libfs::ticket_of(file.get()), error);
    const int replaced = real.valid() ? table.replace_stand_in(descriptor, file, real.get()) : 0;
    return error != 0 ? error : replaced;
  };
  return libfs::has_moved(file.get()) ? replace() : libfs::while_offered(file.get(), replace);
}

void take_through_mount(int holder, const arckfs_ticket& ticket) {
  const int error =
      holder == AT_FDCWD ? enter_by_ticket(ticket) : replace_by_ticket(holder, ticket);
  if (error == 0) return;
  const std::string what =
      holder == AT_FDCWD ? "its working directory" : "descriptor " + std::to_string(holder);
  const std::string cause = "the mount cannot give " + what + ": " + strerrordesc_np(-error);
  complain(settings->at, "this program cannot attach, and " + cause);
  report_unattached("was not fully served", cause);
}

// A sandbox may hide the mount, or make it read-only, before it starts its program. And with no
// keeper, the parent could close a file before the child had it.
void provide_for_child(uint64_t flags) {
  if (pool.fs() == nullptr) return;
  libfs::listen_for_loss_at_fork(go_on_through_mount);
  const bool shares_memory = (flags & CLONE_VM) != 0;
  // With a file to inherit, the child attaches at once, while it has its parent's rights.
  if (!shares_memory && this_process().directory.empty()) {
    const libfs::Uninterruptible scope;
    pool.open_root();
  }
  if (pool.mount_device() == 0) return;
  const Descriptors& table = descriptors();
  for (int descriptor = 0; (flags & CLONE_NEWNS) != 0 && descriptor < table.end(); ++descriptor) {
    const FileRef file = table.get(descriptor);
    if (file && !table.closes_on_exec(descriptor)) make_real(descriptor, file);
  }
  bool asked = false;
  for (int descriptor = 0; descriptor < table.end(); ++descriptor) {
    const FileRef file = table.get(descriptor);
    if (!file) continue;
    if (!std::exchange(asked, true) && libfs::can_pass_files_on(pool.fs(), shares_memory)) return;
    make_real(descriptor, file);
  }
}

}  // namespace arckfs_internal::preload
