// System calls are made through syscall(), which is no cancellation point and which fakeroot leaves
// alone.
#include "libfs/client/credentials.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

namespace arckfs_internal {
namespace {

constexpr uint32_t kSetIdCaps = 1 << CAP_SETUID | 1 << CAP_SETGID;

constinit std::atomic<bool> threads_differ{false};
constinit std::atomic<uint64_t> last_credentials_serial{0};
// Without a lock, which a fork could leave held.
constinit std::array<std::atomic<uint32_t>, 2 + 64> known_ids{};
constinit std::atomic<size_t> known_id_count{0};

// A thread's user or group ids, as its namespace shows them.
struct ThreadIds {
  bool can_change() const { return real != effective || saved != effective; }

  uint32_t real = 0;
  uint32_t effective = 0;
  uint32_t saved = 0;
  uint32_t file_system = 0;
};

struct ThreadRights {
  ThreadIds user;
  ThreadIds group;
  uint32_t effective_caps = 0;
  uint32_t permitted_caps = 0;
};

// From the owner of a new pipe if possible, since sandboxes kill for any call of setfsuid().
void read_file_system_ids(ThreadRights& rights) {
  std::array<int, 2> ends{};
  if (syscall(SYS_pipe2, ends.data(), O_CLOEXEC) != 0) {
    rights.user.file_system = syscall(SYS_setfsuid, -1);
    rights.group.file_system = syscall(SYS_setfsgid, -1);
    return;
  }
  struct stat pipe {};
  if (syscall(SYS_fstat, ends[0], &pipe) == 0) {
    rights.user.file_system = pipe.st_uid;
    rights.group.file_system = pipe.st_gid;
  }
  for (const int end : ends) syscall(SYS_close, end);
}

ThreadRights read_rights() {
  ThreadRights rights;
  ThreadIds& user = rights.user;
  ThreadIds& group = rights.group;
  syscall(SYS_getresuid, &user.real, &user.effective, &user.saved);
  syscall(SYS_getresgid, &group.real, &group.effective, &group.saved);
  user.file_system = user.effective;
  group.file_system = group.effective;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> caps{};
  const bool known = syscall(SYS_capget, &header, caps.data()) == 0;
  const uint32_t usual = user.effective == 0 ? ~0U : 0;
  rights.effective_caps = known ? caps[0].effective : usual;
  rights.permitted_caps = known ? caps[0].permitted : usual;
  if (threads_differ || (rights.permitted_caps & kSetIdCaps) != 0 || user.can_change() ||
      group.can_change()) {
    read_file_system_ids(rights);
  }
  return rights;
}

uint32_t outside_id(const UserNamespace* space, bool is_group, uint32_t inside) {
  if (space == nullptr) return inside;
  const uint32_t outside = (is_group ? space->groups : space->users).to_outside(inside);
  return outside == ARCKFS_NO_ID && known_id_count != 0 ? known_ids[is_group ? 1 : 0].load()
                                                        : outside;
}

arckfs_credentials acting_with(const Credentials& process, uint32_t uid, uint32_t gid,
                               uint32_t caps) {
  arckfs_credentials who{outside_id(process.space, false, uid),
                         outside_id(process.space, true, gid),
                         static_cast<uint32_t>(process.groups.size()), process.groups.data()};
  who.unusual_caps = (caps & ARCKFS_ALL_CAPS) ^ arckfs_caps(&who);
  who.maps = process.space != nullptr ? &process.space->maps : nullptr;
  return who;
}

std::vector<uint32_t> read_groups(const UserNamespace* space) {
  std::vector<uint32_t> groups;
  long count = 0;
  do {  // another thread may be adding groups
    groups.resize(std::max(syscall(SYS_getgroups, 0, nullptr), 0L) + 1);
    count = syscall(SYS_getgroups, groups.size(), groups.data());
  } while (count < 0 && errno == EINVAL);
  groups.resize(std::max(count, 0L));
  if (space == nullptr) return groups;
  for (uint32_t& group : groups) group = space->groups.to_outside(group);
  if (std::erase(groups, ARCKFS_NO_ID) == 0) return groups;
  const arckfs_id_map* map = &space->maps.groups;
  for (size_t index = 2; index < known_id_count; ++index) {
    const uint32_t known = known_ids[index];
    if (arckfs_id_inside(map, known) == ARCKFS_NO_ID) groups.push_back(known);
  }
  return groups;
}

bool same_rights(const arckfs_credentials& one, const arckfs_credentials& other) {
  return one.uid == other.uid && one.gid == other.gid && one.unusual_caps == other.unusual_caps;
}

}  // namespace

std::unique_ptr<Credentials> Credentials::of_process() {
  auto found = std::make_unique<Credentials>();
  const UserNamespace* const space = found->space = UserNamespace::current();
  const auto [user, group, effective_caps, permitted_caps] = read_rights();
  found->serial = ++last_credentials_serial;
  found->groups = read_groups(space);
  std::ranges::sort(found->groups);  // a namespace's map can change their order
  found->effective = acting_with(*found, user.file_system, group.file_system, effective_caps);
  found->real = acting_with(*found, user.real, group.real, user.real == 0 ? permitted_caps : 0);
  found->process_uid = outside_id(space, false, user.effective);
  found->process_gid = outside_id(space, true, group.effective);

  if (user.file_system != user.effective || group.file_system != group.effective) {
    expect_threads_to_differ();
  }
  const bool thread_may_have_caps =
      threads_differ && (permitted_caps & (kSetIdCaps | ARCKFS_ALL_CAPS)) != 0;
  found->privileged =
      found->process_uid == 0 || (effective_caps & ARCKFS_ALL_CAPS) != 0 || thread_may_have_caps;
  found->per_thread = found->privileged && threads_differ;

  if (found->refusal() == nullptr) {
    std::vector<uint32_t> ids{found->process_uid, found->process_gid};
    ids.insert(ids.end(), found->groups.begin(), found->groups.end());
    set_last_known_ids(ids);
  }
  return found;
}

void Credentials::expect_threads_to_differ() { threads_differ = true; }

void Credentials::fit_to(std::string_view controller) {
  if (controller != "kernel" || process_uid == 0) return;
  privileged = per_thread = false;
  effective.uid = process_uid;
  effective.gid = process_gid;
  effective.unusual_caps = real.unusual_caps = 0;
}

// A thread that changes its rights has new Credentials made, and every thread then reads its own.
const arckfs_credentials& Credentials::read_this_thread() const {
  struct Cached {
    uint64_t serial = 0;
    arckfs_credentials who{};
  };
  static constinit thread_local Cached cached [[gnu::tls_model("initial-exec")]];
  if (cached.serial != serial) {
    const int error = errno;
    const ThreadRights rights = read_rights();
    cached = {serial, acting_with(*this, rights.user.file_system, rights.group.file_system,
                                  rights.effective_caps)};
    errno = error;
  }
  return cached.who;
}

bool Credentials::introduced_as(const Credentials& other) const {
  return same_rights(introduced(), other.introduced()) && groups == other.groups;
}

bool Credentials::same_as(const Credentials& other) const {
  return !per_thread && !other.per_thread && space == other.space && introduced_as(other) &&
         same_rights(effective, other.effective) && same_rights(real, other.real);
}

bool Credentials::is_set_id() const { return !same_rights(real, of_this_thread()); }

std::vector<uint32_t> last_known_ids() {
  return {known_ids.begin(), known_ids.begin() + known_id_count};
}

void set_last_known_ids(const std::vector<uint32_t>& ids) {
  if (ids.size() < 2) return;
  const size_t count = std::min(ids.size(), known_ids.size());
  std::copy_n(ids.begin(), count, known_ids.begin());
  known_id_count = count;
}

}  // namespace arckfs_internal
