#include "controller/hosted/custodian.h"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "controller/rendezvous/custodian.h"

namespace arckfs_internal::hosted {
namespace {

constexpr const char* kCustodianName = "arckfs-custody";
constexpr int kPoolDescriptor = STDIN_FILENO;
constexpr int kControlDescriptor = STDOUT_FILENO;
constexpr int kKeepersDescriptor = STDERR_FILENO + 1;
constexpr int kFirstLifeDescriptor = kKeepersDescriptor + 1;
constexpr int kLookEveryMs = 100;

// As another open file description, with locks of its own.
Descriptor reopen(int fd, int flags) {
  return Descriptor(open(("/proc/self/fd/" + std::to_string(fd)).c_str(), flags | O_CLOEXEC));
}

bool has_no_name(const Descriptor& file) {
  struct stat info {};
  return fstat(file.get(), &info) == 0 && info.st_nlink == 0;
}

class Custodian {
 public:
  Custodian(const PoolFile& pool, const ControlLocks& locks, Lives lives)
      : pool_(pool),
        locks_(locks),
        lives_(std::move(lives)),
        path_(custodian_path(pool.identity())) {}
  Custodian(const Custodian&) = delete;
  ~Custodian() {
    if (has_name()) unlink(path_.c_str());
  }

  // Whatever removed the files may remove the socket too.
  void serve_for_a_moment() {
    if (!has_name()) listen_afresh();
    pollfd waiting{listener_.get(), POLLIN, 0};
    if (poll(&waiting, 1, kLookEveryMs) == 1) answer();
    // They would keep the pool from being stopped.
    if (common_locks_.valid() && !lives_.is_any_alive()) common_locks_ = Descriptor();
  }

 private:
  bool has_name() const {
    struct stat info {};
    return lstat(path_.c_str(), &info) == 0 && info.st_ino == inode_;
  }

  // Others trust it only once it has the pool's owner and mode, so it gets its name last.
  void listen_afresh() {
    sockaddr_un address{AF_UNIX, {}};
    (path_ + std::to_string(getpid())).copy(address.sun_path, sizeof address.sun_path - 1);
    listener_ = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      listener_ = Descriptor();
      return;
    }
    const Descriptor node(open(address.sun_path, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info {};
    if (fstat(node.get(), &info) != 0 || !S_ISSOCK(info.st_mode) ||
        !open_to_users_of(node, pool_.info) || listen(listener_.get(), SOMAXCONN) != 0 ||
        rename(address.sun_path, path_.c_str()) != 0) {
      unlink(address.sun_path);
    }
    inode_ = info.st_ino;
  }

  Descriptor share_common_locks() {
    if (!common_locks_.valid()) {
      Descriptor made = reopen(kPoolDescriptor, O_RDWR);
      if (lock_as_client(made, locks_)) common_locks_ = std::move(made);
    }
    return Descriptor(fcntl(common_locks_.get(), F_DUPFD_CLOEXEC, 0));
  }

  int life_file(uint64_t inode) const {
    for (const Descriptor& file : lives_.files()) {
      struct stat info {};
      if (fstat(file.get(), &info) == 0 && info.st_ino == inode) return file.get();
    }
    return -1;
  }

  Descriptor open_for(const CustodianRequest& request) {
    const int access = access_to(request.file);
    switch (request.file) {
      case Kept::kPool:
        return reopen(kPoolDescriptor, access);
      case Kept::kControl:
        return reopen(kControlDescriptor, access);
      case Kept::kKeepers:
        return reopen(kKeepersDescriptor, access);
      case Kept::kLifeToLock:
      case Kept::kLifeToTest:
        return reopen(life_file(request.inode), access);
      case Kept::kCommonLocks:
        return share_common_locks();
    }
    return Descriptor();
  }

  void answer() {
    const Descriptor line(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const timeval patience{1, 0};
    setsockopt(line.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    CustodianRequest request{};
    if (recv(line.get(), &request, sizeof request, 0) != sizeof request ||
        request.uuid != pool_.identity().uuid) {
      return;
    }
    const Descriptor file = open_for(request);
    DescriptorMessage message(file.get());
    sendmsg(line.get(), message.get(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  const PoolFile& pool_;
  const ControlLocks locks_;
  const Lives lives_;
  const std::string path_;
  Descriptor listener_;
  Descriptor common_locks_;
  ino_t inode_ = 0;
};

}  // namespace

void start_custodian_if_needed(const PoolFile& pool, const ControlFile& control,
                               const Header& header) {
  if (is_locked(pool.fd.get(), kCustodianLock)) return;
  const bool is_crowded = header.claimed.next_taken(kCrowd, control.places) != control.places;
  if (!is_crowded && !has_no_name(control.fd) && !has_no_name(control.keepers) &&
      !has_no_name(pool.fd) && std::ranges::none_of(control.lives.files(), has_no_name)) {
    return;
  }
  waitpid(-1, nullptr, WNOHANG);  // an earlier one may have been killed
  const Descriptor own = reopen(pool.fd.get(), O_RDWR);
  if (!try_lock(own.get(), F_WRLCK, kCustodianLock)) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, own.get(), kPoolDescriptor);
  posix_spawn_file_actions_adddup2(&actions, control.fd.get(), kControlDescriptor);
  posix_spawn_file_actions_adddup2(&actions, control.keepers.get(), kKeepersDescriptor);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // In rising order, so that none is overwritten before it has been moved down.
  std::vector<int> lives;
  for (const Descriptor& file : control.lives.files()) lives.push_back(file.get());
  std::ranges::sort(lives);
  int next = kFirstLifeDescriptor;
  for (const int file : lives) posix_spawn_file_actions_adddup2(&actions, file, next++);
  posix_spawn_file_actions_addclosefrom_np(&actions, next);
  const std::array<const char*, 3> arguments{kCustodianName, kCustodianOption, nullptr};
  const std::array<char*, 1> environment{};
  pid_t child = 0;
  posix_spawn(&child, "/proc/self/exe", &actions, nullptr,
              const_cast<char* const*>(arguments.data()), environment.data());
  posix_spawn_file_actions_destroy(&actions);
}

int run_custodian() {
  prctl(PR_SET_NAME, kCustodianName);
  setsid();
  umask(0177);
  std::vector<Descriptor> lives;
  for (int fd = kFirstLifeDescriptor; fcntl(fd, F_GETFD) >= 0; ++fd) lives.emplace_back(fd);
  Result<PoolFile> pool = PoolFile::open("/proc/self/fd/" + std::to_string(kPoolDescriptor));
  const Descriptor control(kControlDescriptor);
  Result<ControlLocks> locks = ControlLocks::of(control);
  if (!pool.ok() || !locks.ok()) return EXIT_FAILURE;
  Custodian custodian(*pool, *locks, Lives(std::move(lives)));
  while (is_locked(pool->fd.get(), locks->verifier) || is_locked(pool->fd.get(), locks->clients)) {
    custodian.serve_for_a_moment();
  }
  return EXIT_SUCCESS;
}

}  // namespace arckfs_internal::hosted
