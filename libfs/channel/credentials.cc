// System calls are made through syscall(), which is no cancellation point and which fakeroot leaves
// alone.
#include "libfs/channel/credentials.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "controller/rendezvous/proc_files.h"

namespace arckfs_internal::libfs {
namespace {

constexpr uint32_t kSetIdCaps = 1 << CAP_SETUID | 1 << CAP_SETGID;

constinit std::atomic<bool> threads_differ{false};
constinit std::atomic<bool> a_thread_changed_alone{false};  // even the only one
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
  if (a_thread_changed_alone || (rights.permitted_caps & kSetIdCaps) != 0 || user.can_change() ||
      group.can_change()) {
    read_file_system_ids(rights);
  }
  return rights;
}

uint32_t outside_id(const controller::UserNamespace* space, bool is_group, uint32_t inside) {
  if (space == nullptr) return inside;
  const uint32_t outside = (is_group ? space->groups : space->users).to_outside(inside);
  return outside == ARCKFS_NO_ID && known_id_count != 0 ? known_ids[is_group ? 1 : 0].load()
                                                        : outside;
}

Rights translate(const ThreadRights& thread, const controller::UserNamespace* space,
                 const std::vector<uint32_t>& groups) {
  const auto acting_with = [&](uint32_t uid, uint32_t gid, uint32_t caps) {
    arckfs_credentials who{outside_id(space, false, uid), outside_id(space, true, gid),
                           static_cast<uint32_t>(groups.size()), groups.data()};
    who.unusual_caps = (caps & ARCKFS_ALL_CAPS) ^ arckfs_caps(&who);
    who.maps = space != nullptr ? &space->maps : nullptr;
    return who;
  };
  const auto& [user, group, effective_caps, permitted_caps] = thread;
  return {acting_with(user.file_system, group.file_system, effective_caps),
          acting_with(user.real, group.real, user.real == 0 ? permitted_caps : 0),
          outside_id(space, false, user.effective), outside_id(space, true, group.effective)};
}

void drop_capabilities(Rights& rights) {
  rights.effective.unusual_caps ^= arckfs_caps(&rights.effective);
  rights.real.unusual_caps = 0;
}

std::vector<uint32_t> read_groups(const controller::UserNamespace* space) {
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

// A copy that is never freed, so that a thread's cache needs no destructor. Equal lists share one.
const std::vector<uint32_t>& lasting_copy(std::vector<uint32_t> groups) {
  struct List {
    std::vector<uint32_t> groups;
    const List* next;
  };
  static constinit std::atomic<const List*> lists{nullptr};
  for (const List* list = lists; list != nullptr; list = list->next) {
    if (list->groups == groups) return list->groups;
  }
  auto* const added = new List{std::move(groups), lists};
  while (!lists.compare_exchange_weak(added->next, added)) continue;
  return added->groups;
}

std::optional<controller::OwnIds> last_known_user() {
  if (known_id_count == 0) return std::nullopt;
  return controller::OwnIds{known_ids[0], known_ids[1]};
}

// As text that is good only for comparing. Empty if the thread has ended.
std::string rights_of_thread(uint32_t thread) {
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/status";
  const std::string status = controller::read_and_close(controller::open_to_read(path.c_str()));
  std::string rights;
  for (const char* name : {"Uid", "Gid", "Groups", "CapPrm", "CapEff"}) {
    rights += controller::status_field(status, name);
  }
  return rights;
}

bool same_rights(const arckfs_credentials& one, const arckfs_credentials& other) {
  return one.uid == other.uid && one.gid == other.gid && one.unusual_caps == other.unusual_caps;
}

}  // namespace

std::unique_ptr<Credentials> Credentials::of_process() {
  auto found = std::make_unique<Credentials>();
  const controller::UserNamespace* const space = found->space =
      controller::UserNamespace::current(last_known_user());
  const ThreadRights thread = read_rights();
  found->serial = ++last_credentials_serial;
  found->groups = read_groups(space);
  std::ranges::sort(found->groups);  // a namespace's map can change their order
  static_cast<Rights&>(*found) = translate(thread, space, found->groups);

  // Nothing tells a linked program's client of setfsuid(), which always concerns one thread.
  if (thread.user.file_system != thread.user.effective ||
      thread.group.file_system != thread.group.effective) {
    threads_differ = a_thread_changed_alone = true;
  }
  found->per_thread = threads_differ;
  found->privileged = found->effective_uid == 0 || found->per_thread ||
                      (thread.effective_caps & ARCKFS_ALL_CAPS) != 0;

  if (found->refusal() == nullptr) {
    std::vector<uint32_t> ids{found->effective_uid, found->effective_gid};
    ids.insert(ids.end(), found->groups.begin(), found->groups.end());
    set_last_known_ids(ids);
  }
  return found;
}

void Credentials::expect_threads_to_differ() {
  a_thread_changed_alone = true;
  if (__libc_single_threaded == 0) threads_differ = true;
}

void Credentials::compare_threads(bool assume_they_differ) {
  if (sees_every_change || threads_differ || __libc_single_threaded != 0) return;
  std::vector<std::string> seen;
  for (const uint32_t thread : controller::numbered_entries("/proc/self/task")) {
    std::string rights = rights_of_thread(thread);
    if (!rights.empty() && (seen.empty() || rights != seen[0])) seen.push_back(std::move(rights));
  }
  if (seen.empty() ? assume_they_differ : seen.size() > 1) expect_threads_to_differ();
}

void Credentials::fit_to(std::string_view controller) {
  under_module = controller == "kernel";
  if (!under_module || effective_uid == 0) return;
  privileged = false;
  drop_capabilities(*this);
}

// A thread that changes its rights has new Credentials made, and every thread then reads its own.
const Rights& Credentials::read_this_thread() const {
  struct Cached {
    uint64_t serial = 0;
    Rights rights;
  };
  static constinit thread_local Cached cached [[gnu::tls_model("initial-exec")]];
  if (cached.serial != serial) {
    const int error = errno;
    cached = {serial, translate(read_rights(), space, lasting_copy(read_groups(space)))};
    if (under_module && cached.rights.effective_uid != 0) drop_capabilities(cached.rights);
    errno = error;
  }
  return cached.rights;
}

bool Credentials::introduced_as(const Credentials& other) const {
  return effective_uid == other.effective_uid && effective_gid == other.effective_gid &&
         groups == other.groups && privileged == other.privileged && per_thread == other.per_thread;
}

bool Credentials::same_as(const Credentials& other) const {
  return !per_thread && !other.per_thread && space == other.space && introduced_as(other) &&
         same_rights(effective, other.effective) && same_rights(real, other.real);
}

bool Credentials::is_set_id() const {
  const Rights& own = rights_of_this_thread();
  return !same_rights(own.real, own.effective);
}

std::vector<uint32_t> last_known_ids() {
  return {known_ids.begin(), known_ids.begin() + known_id_count};
}

void set_last_known_ids(const std::vector<uint32_t>& ids) {
  if (ids.size() < 2) return;
  const size_t count = std::min(ids.size(), known_ids.size());
  std::copy_n(ids.begin(), count, known_ids.begin());
  known_id_count = count;
}

}  // namespace arckfs_internal::libfs
