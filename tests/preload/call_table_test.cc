// Every x86-64 system call, by what it does with a pool's path or descriptor.
//
// A seccomp filter fails any call that brings the kernel one of those. So a call that slips past
// the preload is noticed, and harms nothing.
#include <linux/aio_abi.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/kcmp.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/fanotify.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <map>
#include <set>
#include <sstream>

#include "tests/preload/bare_calls.h"
#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

const std::map<long, std::string> kCallNames{
#include "tools/call_names.inc"
};

// They take no path and no descriptor, or only a name that is not a file's. Some make a descriptor.
constexpr const char* kUnconcerned = R"(
    mprotect munmap brk rt_sigaction rt_sigprocmask rt_sigreturn pipe sched_yield mremap msync
    mincore madvise shmget shmat shmctl pause nanosleep getitimer alarm setitimer getpid socket
    socketpair clone fork vfork exit wait4 kill uname semget semop semctl shmdt msgget msgsnd msgrcv
    msgctl umask gettimeofday getrlimit getrusage sysinfo times ptrace getuid syslog getgid setuid
    setgid geteuid getegid setpgid getppid getpgrp setsid setreuid setregid getgroups setgroups
    setresuid getresuid setresgid getresgid getpgid setfsuid setfsgid getsid capget capset
    rt_sigpending rt_sigtimedwait rt_sigqueueinfo rt_sigsuspend sigaltstack personality ustat sysfs
    getpriority setpriority sched_setparam sched_getparam sched_setscheduler sched_getscheduler
    sched_get_priority_max sched_get_priority_min sched_rr_get_interval mlock munlock mlockall
    munlockall vhangup modify_ldt arch_prctl adjtimex setrlimit settimeofday reboot sethostname
    setdomainname iopl ioperm init_module delete_module gettid tkill time futex sched_setaffinity
    sched_getaffinity set_thread_area io_setup io_destroy io_getevents io_cancel get_thread_area
    epoll_create remap_file_pages set_tid_address restart_syscall semtimedop timer_create
    timer_settime timer_gettime timer_getoverrun timer_delete clock_settime clock_gettime
    clock_getres clock_nanosleep exit_group tgkill mbind set_mempolicy get_mempolicy mq_open
    mq_unlink kexec_load add_key request_key keyctl ioprio_set ioprio_get inotify_init migrate_pages
    unshare set_robust_list get_robust_list move_pages timerfd_create eventfd eventfd2 epoll_create1
    pipe2 inotify_init1 rt_tgsigqueueinfo fanotify_init prlimit64 clock_adjtime getcpu
    process_vm_readv process_vm_writev sched_setattr sched_getattr seccomp getrandom memfd_create
    userfaultfd membarrier mlock2 pkey_mprotect pkey_alloc pkey_free io_pgetevents rseq uretprobe
    uprobe io_uring_setup fsopen pidfd_open landlock_create_ruleset memfd_secret futex_waitv
    set_mempolicy_home_node map_shadow_stack futex_wake futex_wait futex_requeue listmount
    lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal listns rseq_slice_yield)";

// The kernel has no such calls any more, or never had.
constexpr const char* kAbsent = R"(
    _sysctl create_module get_kernel_syms query_module nfsservctl getpmsg putpmsg afs_syscall tuxcall
    security lookup_dcookie epoll_ctl_old epoll_wait_old vserver)";

// The filter knows these numbers, and the page that holds the paths.
constexpr long kFile = 700;
constexpr long kDirectory = 701;
constexpr int kReachedKernel = EHWPOISON;
alignas(4096) std::array<char, 4096> watched_page;

long address_of(const void* pointer) { return reinterpret_cast<long>(pointer); }

long watched(const void* bytes, size_t count) {
  static size_t used = 0;
  require(used + count <= watched_page.size(), "room for paths");
  const long start = address_of(std::memcpy(&watched_page[used], bytes, count));
  used += (count + 7) & ~size_t{7};
  return start;
}

long absolute(const std::string& name) {
  const std::string path = in_pool(name);
  return watched(path.c_str(), path.size() + 1);
}

long watched_address(const std::string& name) {
  sockaddr_un address{AF_UNIX, {}};
  in_pool(name).copy(address.sun_path, sizeof(address.sun_path));
  return watched(&address, sizeof(address));
}

struct Row {
  std::string name;
  std::array<long, 6> arguments;
  int error = 0;
};

uint32_t number_of(const Row& row) {
  const auto found =
      std::ranges::find(kCallNames, row.name, [](const auto& each) { return each.second; });
  require(found != kCallNames.end(), "finding " + row.name);
  return found->first;
}

// Looks only where a row has one, since a register that a call does not use may hold anything.
void watch_kernel(const std::vector<Row>& rows) {
  std::vector<sock_filter> filter;
  for (const Row& row : rows) {
    for (uint32_t at = offsetof(seccomp_data, args); const long word : row.arguments) {
      const std::initializer_list<sock_filter> rule{
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of(row), 0, 3),
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, std::exchange(at, at + sizeof(word))),
          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(word), 0, 1),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | kReachedKernel)};
      if (word == kFile || word == kDirectory || (word & -4096) == address_of(&watched_page)) {
        filter.insert(filter.end(), rule);
      }
    }
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "seccomp");
}

std::string outcome_of(const Row& row) {
  const auto [a, b, c, d, e, f] = row.arguments;
  return error_name(syscall(number_of(row), a, b, c, d, e, f) == -1 ? errno : 0);
}

// What the rows point to.
struct Scene {
  Scene() {
    require(dup2(create("f", "0123456789"), kFile) == kFile &&
                dup2(open(".", O_RDONLY), kDirectory) == kDirectory && symlink("f", "l") == 0 &&
                pipe(ends.data()) == 0,
            "setting the scene");
  }

  std::array<char, 4096> room{};
  const std::array<char, 256> zeros{};
  const iovec part{room.data(), 1};
  const std::array<long, 2> packed{address_of(room.data()), 1};
  std::array<int, 2> ends{};
  const long out = address_of(room.data());
  const long none = address_of(zeros.data());
  const long vector = address_of(&part);
  const long key = address_of("user.a");
};

// These are answered from the preload's table, which keeps the stand-ins in step.
std::vector<Row> bookkeeping(const Scene& scene) {
  static pollfd entry{kFile, POLLIN, 0};
  return {{"dup", {kFile}},
          {"dup2", {kFile, 710}},
          {"dup3", {kFile, 711, O_CLOEXEC}},
          {"close", {710}},
          {"close_range", {711, 711, 0}},
          {"poll", {address_of(&entry), 1, 0}},
          {"ppoll", {address_of(&entry), 1, scene.none}},
          {"select", {0, 0, 0, 0, scene.none}},
          {"pselect6", {0, 0, 0, 0, scene.none}}};
}

// These want a special kind of descriptor. The kernel refuses a stand-in as it does a file.
std::vector<Row> wanting_another_kind(const Scene& scene, long file) {
  const auto [out, none] = std::pair(scene.out, scene.none);
  // A perf_event_attr for a software clock, and clone_args with CLONE_INTO_CGROUP.
  static std::array<uint64_t, 16> event{1, 0, 0, 0, 0, 0x60};
  auto* const into_group = new std::array<long, 11>{1L << 33, 0, 0, 0, 0, 0, 0, 0, 0, 0, file};
  return {{"epoll_wait", {file, out, 1, 0}},
          {"epoll_pwait", {file, out, 1, 0}},
          {"epoll_pwait2", {file, out, 1, none}},
          {"signalfd", {file, none, 8}},
          {"signalfd4", {file, none, 8}},
          {"timerfd_settime", {file, 0, none}},
          {"timerfd_gettime", {file, out}},
          {"inotify_rm_watch", {file, 1}},
          {"mq_timedsend", {file, none, 1}},
          {"mq_timedreceive", {file, out, 1}},
          {"mq_notify", {file}},
          {"mq_getsetattr", {file, 0, out}},
          {"setns", {file}},
          {"waitid", {P_PIDFD, file, out, WEXITED | WNOHANG}},
          {"pidfd_send_signal", {file, 0}},
          {"pidfd_getfd", {file, 0}},
          {"process_madvise", {file, scene.vector, 1, MADV_COLD}},
          {"process_mrelease", {file}},
          {"io_uring_enter", {file}},
          {"io_uring_register", {file, 1}},
          {"fsmount", {file}},
          {"landlock_add_rule", {file, 1, none}},
          {"landlock_restrict_self", {file}},
          {"perf_event_open", {address_of(&event), 0, -1, file}},
          {"prctl", {PR_SET_MM, PR_SET_MM_EXE_FILE, file}},
          {"clone3", {address_of(into_group), sizeof(*into_group)}}};
}

// In an order in which each finds what it needs.
std::vector<Row> served(const Scene& scene) {
  const auto [out, none, vector, key] = std::tuple(scene.out, scene.none, scene.vector, scene.key);
  const long file = absolute("f");
  const long link = absolute("l");
  const long fresh = absolute("n");
  const long other = absolute("o");
  const long name = watched("f", 2);
  const long new_name = watched("n", 2);
  const long other_name = watched("o", 2);
  const long packed = address_of(&scene.packed);
  static off_t start = 0;
  static iocb request{};
  static const iocb* const requests = &request;
  request.aio_lio_opcode = IOCB_CMD_FSYNC;
  request.aio_fildes = kFile;
  long context = 0;
  syscall(SYS_io_setup, 1, &context);
  return {{"pread64", {kFile, out, 1, 0}},
          {"pwrite64", {kFile, out, 1, 0}},
          {"preadv", {kFile, vector, 1, 0}},
          {"pwritev", {kFile, vector, 1, 0}},
          {"preadv2", {kFile, vector, 1, 0}},
          {"pwritev2", {kFile, vector, 1, 0}},
          {"lseek", {kFile, 0, SEEK_SET}},
          {"read", {kFile, out, 1}},
          {"write", {kFile, out, 1}},
          {"readv", {kFile, vector, 1}},
          {"writev", {kFile, vector, 1}},
          {"sendfile", {scene.ends[1], kFile, 0, 1}},
          {"splice", {scene.ends[0], 0, kFile, 0, 1}},
          {"copy_file_range", {kFile, address_of(&start), kFile, 0, 1}},
          {"mmap", {0, 1, PROT_READ, MAP_PRIVATE, kFile, 0}},
          {"ioctl", {kFile, FIONREAD, out}},
          {"fcntl", {kFile, F_GETFL}},
          {"flock", {kFile, LOCK_SH}},
          {"fsync", {kFile}},
          {"fdatasync", {kFile}},
          {"sync", {}},
          {"syncfs", {kFile}},
          {"sync_file_range", {kFile}},
          {"readahead", {kFile, 0, 1}},
          {"fadvise64", {kFile}},
          {"fallocate", {kFile, 0, 0, 20}},
          {"ftruncate", {kFile, 15}},
          {"truncate", {file, 10}},
          {"getdents64", {kDirectory, out, 4096}},
          {"io_submit", {context, 1, address_of(&requests)}, context != 0 ? 0 : ENOSYS},

          {"open", {file, O_RDONLY}},
          {"openat", {kDirectory, name, O_RDONLY}},
          {"openat2", {kDirectory, name, none, sizeof(open_how)}},
          {"stat", {file, out}},
          {"lstat", {link, out}},
          {"fstat", {kFile, out}},
          {"newfstatat", {kDirectory, name, out}},
          {"statx", {kDirectory, name, 0, STATX_BASIC_STATS, out}},
          {"statfs", {file, out}},
          {"fstatfs", {kFile, out}},
          {"access", {file, R_OK}},
          {"faccessat", {kDirectory, name, R_OK}},
          {"faccessat2", {kDirectory, name, R_OK, AT_EACCESS}},
          {"chmod", {file, 0755}},
          {"fchmod", {kFile, 0755}},
          {"fchmodat", {kDirectory, name, 0755}},
          {"fchmodat2", {kDirectory, name, 0755, AT_SYMLINK_NOFOLLOW}},
          {"chown", {file, -1, -1}},
          {"lchown", {link, -1, -1}},
          {"fchown", {kFile, -1, -1}},
          {"fchownat", {kDirectory, name, -1, -1}},
          {"utime", {file}},
          {"utimes", {file}},
          {"futimesat", {kDirectory, name}},
          {"utimensat", {kDirectory, name}},

          {"setxattr", {file, key, out, 1}},
          {"getxattr", {file, key, out, 1}},
          {"listxattr", {file, out, 99}},
          {"removexattr", {file, key}},
          {"lsetxattr", {file, key, out, 1}},
          {"lgetxattr", {file, key, out, 1}},
          {"llistxattr", {file, out, 99}},
          {"lremovexattr", {file, key}},
          {"fsetxattr", {kFile, key, out, 1}},
          {"fgetxattr", {kFile, key, out, 1}},
          {"flistxattr", {kFile, out, 99}},
          {"fremovexattr", {kFile, key}},
          {"setxattrat", {kDirectory, name, 0, key, packed, sizeof(scene.packed)}},
          {"getxattrat", {kDirectory, name, 0, key, packed, sizeof(scene.packed)}},
          {"listxattrat", {kDirectory, name, 0, out, 99}},
          {"removexattrat", {kDirectory, name, 0, key}},

          {"creat", {fresh, 0644}},
          {"rename", {fresh, other}},
          {"link", {other, fresh}},
          {"unlink", {other}},
          {"renameat", {kDirectory, new_name, kDirectory, other_name}},
          {"linkat", {kDirectory, other_name, kDirectory, new_name}},
          {"unlinkat", {kDirectory, other_name}},
          {"symlink", {name, other}},
          {"renameat2", {kDirectory, other_name, kDirectory, new_name}},
          {"readlink", {fresh, out, 99}},
          {"symlinkat", {name, kDirectory, other_name}},
          {"readlinkat", {kDirectory, other_name, out, 99}},
          {"mknod", {absolute("fifo"), S_IFIFO}},
          {"mknodat", {kDirectory, watched("node", 5), S_IFSOCK | 0600}},
          {"mkdir", {absolute("d"), 0755}},
          {"mkdirat", {kDirectory, watched("e", 2), 0755}},
          {"rmdir", {absolute("e")}},
          {"chdir", {absolute("d")}},
          {"fchdir", {kDirectory}},
          {"getcwd", {out, 4096}},

          {"bind", {socket(AF_UNIX, SOCK_DGRAM, 0), watched_address("s"), sizeof(sockaddr_un)}},
          {"connect", {socket(AF_UNIX, SOCK_DGRAM, 0), watched_address("s"), sizeof(sockaddr_un)}},
          {"sendto",
           {socket(AF_UNIX, SOCK_DGRAM, 0), out, 1, 0, watched_address("s"), sizeof(sockaddr_un)}},
          {"unlink", {absolute("s")}}};
}

std::vector<Row> refused(const Scene& scene) {
  const auto [out, none] = std::pair(scene.out, scene.none);
  const long file = absolute("f");
  const long directory = absolute("d");
  const long name = watched("f", 2);
  static const std::array<long, 3> pinned{file};
  std::vector<Row> rows{{"execve", {file, none, none}, ETXTBSY},
                        {"execveat", {kDirectory, name, none, none}, ETXTBSY},
                        {"getdents", {kDirectory, out, 4096}, ENOSYS},
                        {"tee", {kFile, scene.ends[1], 1}, EINVAL},
                        {"vmsplice", {kFile, scene.vector, 1}, EBADF},
                        {"epoll_ctl", {epoll_create1(0), EPOLL_CTL_ADD, kFile, none}, EPERM}};
  for (const char* call : {"accept", "accept4", "bind", "connect", "getpeername", "getsockname",
                           "getsockopt", "listen", "recvfrom", "recvmmsg", "recvmsg", "sendmmsg",
                           "sendmsg", "sendto", "setsockopt", "shutdown"}) {
    rows.push_back({call, {kFile}, ENOTSOCK});
  }
  for (Row row : std::vector<Row>{
           {"acct", {file}},
           {"bpf", {BPF_OBJ_GET, address_of(&pinned), sizeof(pinned)}},
           {"cachestat", {kFile, none, out}},
           {"chroot", {directory}},
           {"fanotify_mark", {-1, FAN_MARK_ADD, FAN_OPEN, kDirectory, name}},
           {"fanotify_mark", {-1, FAN_MARK_ADD, FAN_OPEN, kFile, 0}},
           {"file_getattr", {kDirectory, name, out, 24}},
           {"file_setattr", {kDirectory, name, none, 24}},
           {"finit_module", {kFile, none}},
           {"fsconfig", {-1, FSCONFIG_SET_FD, none, 0, kFile}},
           {"fsconfig", {-1, FSCONFIG_SET_PATH, none, name, kDirectory}},
           {"fspick", {kDirectory, name}},
           {"inotify_add_watch", {-1, file, IN_MODIFY}},
           {"kcmp", {getpid(), getpid(), KCMP_FILE, 0, kFile}},
           {"kexec_file_load", {kFile, kFile}},
           {"mount", {none, directory, none}},
           {"mount", {file, none, none}},
           {"mount_setattr", {kDirectory, name}},
           {"move_mount", {kDirectory, name, -1, none}},
           {"move_mount", {-1, none, kDirectory, name}},
           {"name_to_handle_at", {kDirectory, name, out, out}},
           {"open_by_handle_at", {kDirectory, none}},
           {"open_tree", {kDirectory, name}},
           {"open_tree_attr", {kDirectory, name}},
           {"pivot_root", {directory, none}},
           {"pivot_root", {address_of("/"), directory}},
           {"quotactl", {0, file}},
           {"quotactl_fd", {kFile}},
           {"statmount", {address_of(new std::array<int, 8>{32, kFile}), out, 4096, 1}},
           {"swapoff", {file}},
           {"swapon", {file}},
           {"umount2", {directory}},
           {"uselib", {file}}}) {
    row.error = EOPNOTSUPP;
    rows.push_back(row);
  }
  return rows;
}

PRELOADED_TEST(CallTable, EveryCallIsServedOrFailsCleanly) {
  const Scene scene;
  std::set<std::string> covered;
  std::istringstream others(std::string(kUnconcerned) + kAbsent);
  for (std::string name; others >> name;) covered.insert(name);
  const auto check = [&](const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      covered.insert(row.name);
      const std::string outcome = outcome_of(row);
      // The preload lets the kernel check these two's arguments.
      if (outcome == "ENOSYS" && (row.name == "openat2" || row.name == "close_range")) continue;
      EXPECT_EQ(outcome, error_name(row.error)) << row.name;
    }
  };
  check(bookkeeping(scene));

  const std::vector<Row> with_host_file = wanting_another_kind(scene, create(on_host("h")));
  for (auto on_host = with_host_file.begin(); const Row& row : wanting_another_kind(scene, kFile)) {
    covered.insert(row.name);
    const std::string outcome = outcome_of(row);
    EXPECT_NE(outcome, "OK") << row.name;
    EXPECT_EQ(outcome, outcome_of(*on_host++)) << row.name;
  }

  std::vector<Row> rows = served(scene);
  std::ranges::copy(refused(scene), std::back_inserter(rows));
  watch_kernel(rows);
  ASSERT_EQ(unseen_call(SYS_fsync, words_of(kFile)), -kReachedKernel);
  check(rows);

  for (const auto& [number, name] : kCallNames) {
    EXPECT_TRUE(covered.contains(name)) << name << " (" << number << ") is not in the table";
  }
  EXPECT_GE(kCallNames.rbegin()->first, 471);
}

}  // namespace
}  // namespace arckfs_test
