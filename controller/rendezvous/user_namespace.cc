// A namespace's maps lead only to its parent, and the kernel does not say whether that is the first
// namespace. So they are checked against ids whose values in the first namespace can be learnt.
//
// System calls are made through syscall(), which is no cancellation point and which fakeroot leaves
// alone.
#include "controller/rendezvous/user_namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>

#include "controller/rendezvous/proc_files.h"

namespace arckfs_internal::controller {
namespace {

constexpr ino_t kFirstNamespaceInode = 0xeffffffd;  // Linux's PROC_USER_INIT_INO
constexpr const char* kProbeName = "arckfs-id-probe";

constinit std::atomic<const UserNamespace*> latest_namespace{nullptr};

bool read_id_map(const char* path, const char* overflow_path, IdMap& map) {
  const long file = open_to_read(path);
  std::string text = read_and_close(file);
  for (char* at = text.data();;) {
    arckfs_id_range range{};
    for (uint32_t* field : {&range.inside, &range.outside, &range.count}) {
      *field = std::strtoul(at, &at, 10);
    }
    if (range.count == 0) break;
    map.ranges.push_back(range);
  }
  text = read_and_close(open_to_read(overflow_path));
  if (!text.empty()) map.overflow = std::strtoul(text.c_str(), nullptr, 10);
  return file >= 0;
}

// A seccomp filter might kill for it, and the first child in a new pid namespace is its init.
bool may_start_probe() {
  return namespace_inode("/proc/thread-self/ns/pid_for_children") ==
             namespace_inode("/proc/self/ns/pid") &&
         read_and_close(open_to_read("/proc/thread-self/status")).find("\nSeccomp:\t2") ==
             std::string::npos;
}

// A tmpfs's line in /proc/self/mounts names its first owner by the first namespace's ids.
OwnIds owner_in(std::string_view line) {
  const auto option = [&](std::string_view name) {
    uint32_t id = 0;
    if (const size_t at = line.find(name); at != line.npos) {
      std::from_chars(line.data() + at + name.size(), line.data() + line.size(), id);
    }
    return id;
  };
  return {option(",uid="), option(",gid=")};
}

// Has a child mount a tmpfs with each of these options, in new `namespaces` that end with it.
// Returns their owners in the first namespace; or nothing, if the child could not mount them all.
std::vector<OwnIds> probe_owners(int namespaces, std::vector<std::string> options) {
  if (!may_start_probe()) return {};
  struct Probe {
    std::vector<std::string> options;
    bool propagates;  // A new user namespace's mounts never reach the caller's.
    long mounts = -1;
  } probe{std::move(options), (namespaces & CLONE_NEWUSER) == 0};
  const auto mount_all = [](void* argument) {
    auto& [each, propagates, mounts] = *static_cast<Probe*>(argument);
    if (propagates && syscall(SYS_mount, nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
      return 0;
    for (const std::string& one : each) {
      if (syscall(SYS_mount, kProbeName, "/dev", "tmpfs", 0, one.c_str()) != 0) return 0;
    }
    mounts = open_to_read("/proc/self/mounts");
    return 0;
  };
  std::vector<char> stack(size_t{32} << 10);
  const uint64_t all = ~uint64_t{0};
  uint64_t mask = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
  const pid_t child = clone(mount_all, stack.data() + stack.size(),
                            CLONE_VM | CLONE_VFORK | CLONE_FILES | namespaces, &probe);
  if (child > 0) syscall(SYS_wait4, child, nullptr, __WALL, nullptr);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);

  const std::string table = read_and_close(probe.mounts);
  const std::string start = std::string("\n") + kProbeName + " /dev tmpfs ";
  std::vector<OwnIds> owners;
  for (size_t at = table.find(start); at != table.npos; at = table.find(start, at + 1)) {
    owners.push_back(owner_in(table.substr(at, table.find('\n', at + 1) - at)));
  }
  if (owners.size() != probe.options.size()) owners.clear();
  return owners;
}

// The caller's ids in the first namespace. With no options, a tmpfs belongs to whoever mounted it.
std::optional<OwnIds> probe_own_ids() {
  const std::vector<OwnIds> owners = probe_owners(CLONE_NEWUSER | CLONE_NEWNS, {""});
  return owners.empty() ? std::nullopt : std::optional(owners[0]);
}

// Makes every range lead to the first namespace, however deeply this one is nested. A range is
// contiguous at every level, so its first id settles it. Fails without CAP_SYS_ADMIN in here.
bool probe_ranges(UserNamespace& space) {
  std::vector<arckfs_id_range>& users = space.users.ranges;
  std::vector<arckfs_id_range>& groups = space.groups.ranges;
  std::vector<std::string> options(std::max(users.size(), groups.size()));
  for (size_t index = 0; index < options.size(); ++index) {
    options[index] = "uid=" + std::to_string(users[index % users.size()].inside) +
                     ",gid=" + std::to_string(groups[index % groups.size()].inside);
  }
  const std::vector<OwnIds> owners = probe_owners(CLONE_NEWNS, std::move(options));
  for (size_t index = 0; index < owners.size(); ++index) {
    users[index % users.size()].outside = owners[index].uid;
    groups[index % groups.size()].outside = owners[index].gid;
  }
  return !owners.empty();
}

bool leads_to(const UserNamespace& space, uint32_t uid, uint32_t gid, OwnIds outside) {
  return space.users.to_outside(uid) == outside.uid && space.groups.to_outside(gid) == outside.gid;
}

// Whether a tmpfs that was mounted for a mapped user, as a container's /dev is, bears the maps out.
bool a_mount_confirms(const UserNamespace& space) {
  const std::string table = read_and_close(open_to_read("/proc/self/mounts"));
  for (std::string_view rest = table; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const size_t start = line.find(' ') + 1;
    const size_t end = line.find(' ', start);
    if (end == line.npos || !line.substr(end).starts_with(" tmpfs ")) continue;
    struct stat root {};
    if (syscall(SYS_stat, std::string(line.substr(start, end - start)).c_str(), &root) == 0 &&
        root.st_uid != space.users.overflow &&
        leads_to(space, root.st_uid, root.st_gid, owner_in(line.substr(end)))) {
      return true;
    }
  }
  return false;
}

bool own_ids_are(const char* choice) {
  const char* const value = secure_getenv(kOwnIdsVariable);
  return value != nullptr && std::strcmp(value, choice) == 0;
}

bool maps_one_id(const IdMap& map) { return map.ranges.size() == 1 && map.ranges[0].count == 1; }

// `roots` is a file of the kernel's, and so shows how the first namespace's root appears here.
bool maps_agree_with(const UserNamespace& space, const struct stat& roots) {
  return space.users.to_inside(0) == roots.st_uid && space.groups.to_inside(0) == roots.st_gid;
}

// Makes the maps lead to the first namespace, or sets the refusal.
void reach_first_namespace(UserNamespace& space, const struct stat& roots,
                           std::optional<OwnIds> before) {
  constexpr const char* kNested =
      "this user namespace is nested in another, which hides its ids' true values";
  // The checks below vouch only for the ranges that hold the ids which they look at.
  const bool has_other_ranges = space.users.ranges.size() > 1 || space.groups.ranges.size() > 1;
  if (has_other_ranges && probe_ranges(space)) return;
  const bool plausible = maps_agree_with(space, roots);
  const uint32_t uid = syscall(SYS_geteuid);
  const uint32_t gid = syscall(SYS_getegid);
  if (plausible && (leads_to(space, uid, gid, {0, 0}) ||
                    (before.has_value() && leads_to(space, uid, gid, *before)))) {
    return;
  }
  if (const std::optional<OwnIds> own = probe_own_ids()) {
    if (maps_one_id(space.users) && maps_one_id(space.groups)) {
      space.users.ranges[0].outside = own->uid;
      space.groups.ranges[0].outside = own->gid;
    }
    // The probe saw the file-system ids. No filter is there to punish these calls.
    if (!maps_agree_with(space, roots) ||
        !leads_to(space, syscall(SYS_setfsuid, -1), syscall(SYS_setfsgid, -1), *own)) {
      space.refusal = kNested;
    }
  } else if (!plausible) {
    space.refusal = kNested;
  } else if (!a_mount_confirms(space)) {
    space.refusal = "cannot tell whether this user namespace is nested in another; if not, set " +
                    std::string(kOwnIdsVariable) + "=parent";
  }
}

const UserNamespace* publish(std::unique_ptr<UserNamespace> space) {
  space->maps = {space->users.view(), space->groups.view()};
  if (!space->refusal.empty()) {
    space->refusal +=
        "; if the pool is used only in here, set " + std::string(kOwnIdsVariable) + "=1";
  }
  latest_namespace = space.get();
  return space.release();
}

// The inode behind every eventfd is root's.
const UserNamespace* guess_without_proc() {
  if (const UserNamespace* known = latest_namespace) return known;
  struct stat roots {};
  if (const long event = syscall(SYS_eventfd2, 0, EFD_CLOEXEC); event >= 0) {
    syscall(SYS_fstat, event, &roots);
    syscall(SYS_close, event);
  }
  if (roots.st_uid == 0) return nullptr;
  auto space = std::make_unique<UserNamespace>();
  space->refusal = "in a user namespace, /proc must be mounted";
  return publish(std::move(space));
}

}  // namespace

uint32_t IdMap::to_inside(uint32_t outside) const {
  const arckfs_id_map map = view();
  const uint32_t inside = arckfs_id_inside(&map, outside);
  return inside != ARCKFS_NO_ID ? inside : overflow;
}

uint32_t IdMap::to_outside(uint32_t inside) const {
  for (const arckfs_id_range& range : ranges) {
    if (inside - range.inside < range.count) return inside - range.inside + range.outside;
  }
  return ARCKFS_NO_ID;
}

const UserNamespace* UserNamespace::current(std::optional<OwnIds> before) {
  constexpr const char* kOwn = "/proc/self/ns/user";
  if (namespace_inode(kOwn) == kFirstNamespaceInode || own_ids_are("1")) return nullptr;
  struct stat own {};
  const bool has_proc = syscall(SYS_stat, kOwn, &own) == 0;
  if (own.st_ino == kFirstNamespaceInode) return nullptr;
  if (!has_proc) return guess_without_proc();
  const UserNamespace* known = latest_namespace;
  if (known != nullptr && known->inode != own.st_ino) known = nullptr;
  if (known != nullptr && !known->awaits_maps()) return known;

  auto space = std::make_unique<UserNamespace>();
  space->inode = own.st_ino;
  if (!read_id_map("/proc/self/uid_map", "/proc/sys/kernel/overflowuid", space->users) ||
      !read_id_map("/proc/self/gid_map", "/proc/sys/kernel/overflowgid", space->groups)) {
    if (known != nullptr) return known;
    *space = {};
    space->refusal = "cannot read this user namespace's maps in /proc/self";
    return publish(std::move(space));
  }
  if (known != nullptr && known->users.ranges.size() == space->users.ranges.size() &&
      known->groups.ranges.size() == space->groups.ranges.size()) {
    return known;
  }
  if (space->users.ranges.size() == 1 && space->users.ranges[0].count == ARCKFS_NO_ID &&
      space->groups.ranges.size() == 1 && space->groups.ranges[0].count == ARCKFS_NO_ID) {
    return nullptr;  // every id is itself
  }
  syscall(SYS_stat, kOwn, &own);  // again, since a map may have been written meanwhile
  if (space->awaits_maps()) {
    // Nothing can be probed yet, so ids that are evidently a middle namespace's stay unknown.
    if (space->users.to_inside(0) != own.st_uid) space->users.ranges.clear();
    if (space->groups.to_inside(0) != own.st_gid) space->groups.ranges.clear();
    if (before.has_value() && maps_one_id(space->users) &&
        space->users.to_outside(syscall(SYS_geteuid)) != before->uid) {
      space->users.ranges.clear();
    }
    if (known != nullptr && space->users.ranges.empty() && space->groups.ranges.empty())
      return known;
  } else if (!own_ids_are("parent")) {
    reach_first_namespace(*space, own, before);
  }
  return publish(std::move(space));
}

}  // namespace arckfs_internal::controller
