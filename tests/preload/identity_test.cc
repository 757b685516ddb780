// User namespaces, file-system ids and capabilities. Each scene is played on the pool and on tmpfs.
#include <arckfs/process.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr uid_t kUser = 61001;
constexpr uid_t kStranger = 61002;
constexpr gid_t kCrew = 61003;
constexpr uid_t kFirstSubordinate = 200000;

bool may_make_user_namespaces() {
  const Shared<bool> made;
  in_child([&] {
    become({kUser, kUser, {}});
    *made = unshare(CLONE_NEWUSER) == 0;
  });
  return *made;
}

#define NEED_ROOT() \
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root"
#define NEED_USER_NAMESPACES()                                                        \
  NEED_ROOT();                                                                        \
  if (in_kernel()) GTEST_SKIP() << "the module admits only the first user namespace"; \
  if (!may_make_user_namespaces()) GTEST_SKIP() << "ordinary users may not make user namespaces"

void write_setting(pid_t process, const std::string& name, const std::string& text) {
  std::ofstream file("/proc/" + std::to_string(process) + "/" + name);
  require(static_cast<bool>(file << text << std::flush), "writing " + name);
}

// As `unshare --map-user --map-group`.
void enter_namespace_as(uid_t inside) {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  prctl(PR_SET_DUMPABLE, 1);
  require(unshare(CLONE_NEWUSER) == 0, "unshare");
  write_setting(getpid(), "setgroups", "deny");
  write_setting(getpid(), "uid_map", std::to_string(inside) + " " + user + " 1");
  write_setting(getpid(), "gid_map", std::to_string(inside) + " " + group + " 1");
}

void keep_capabilities(uint32_t kept) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> caps{{{kept, kept, 0}}};
  require(syscall(SYS_capset, &header, caps.data()) == 0, "capset");
}

// What a scene's processes saw.
class Transcript {
 public:
  void note(const std::string& what, long result) const {
    add(what + ": " + error_name(result < 0 ? errno : 0));
  }
  void describe(const std::string& path) const {
    struct stat info {};
    note("stat " + path, stat(path.c_str(), &info));
    add(std::to_string(info.st_uid) + ":" + std::to_string(info.st_gid) + " mode " +
        std::to_string(info.st_mode));
  }
  // Tries what capabilities allow, on the files of set_scene(). `name` is for the new ones.
  void try_rights(const std::string& name) const {
    for (const std::string owner : {"user", "stranger", "subordinate", "root"}) {
      const std::string file = owner + "/file";
      note("read " + owner, open((owner + "/secret").c_str(), O_RDONLY));
      note("access " + owner, access(file.c_str(), W_OK));
      note("write " + owner, open(file.c_str(), O_WRONLY));
      note("mkdir in " + owner, mkdir((owner + "/" + name).c_str(), 0755));
      note("chmod " + owner, chmod(file.c_str(), 0444));
      note("chown " + owner, chown(file.c_str(), 0, -1));
      note("unlink " + owner, unlink(("sticky/" + owner).c_str()));
      describe(file);
    }
    note("create", close(open(name.c_str(), O_CREAT | O_WRONLY, 0644)));
    describe(name);
    note("give away", chown(name.c_str(), 7, 7));
    note("mknod", mknod((name + "-device").c_str(), S_IFCHR | 0600, makedev(1, 3)));
    note("write set-ID", write(open("set-id", O_WRONLY), "x", 1));
    note("team's", open("team", O_RDONLY));
    describe("set-id");
  }
  [[nodiscard]] std::string text() const { return text_->data(); }

 private:
  void add(const std::string& line) const {
    const size_t used = strlen(text_->data());
    (line + "\n").copy(text_->data() + used, text_->size() - used - 1);
  }

  Shared<std::array<char, 16384>> text_;
};

void set_scene() {
  const auto make = [](const std::string& path, mode_t mode, uid_t uid, gid_t gid) {
    S_ISDIR(mode) ? mkdir(path.c_str(), 0) : close(create(path));
    require(chown(path.c_str(), uid, gid) == 0 && chmod(path.c_str(), mode) == 0, path);
  };
  make("sticky", S_IFDIR | 01777, kStranger, kStranger);
  make("set-id", 04777, kStranger, kStranger);
  make("team", 0040, kStranger, kCrew);
  for (const auto& [name, id] : {std::pair<std::string, uid_t>{"user", kUser},
                                 {"stranger", kStranger},
                                 {"subordinate", kFirstSubordinate + 4},
                                 {"root", 0}}) {
    make(name, S_IFDIR | 0555, id, id);
    make(name + "/file", 0444, id, id);
    make(name + "/secret", 0, id, id);
    make("sticky/" + name, 0644, id, id);
  }
}

// The scene runs in a child of root. Root then describes each file that it leaves.
void expect_as_on_tmpfs(const std::function<void(const Transcript&)>& scene) {
  require(chmod(on_host("").c_str(), 0755) == 0 && chmod(getenv("ARCKFS_POOL"), 0666) == 0,
          "chmod");
  std::vector<std::string> transcripts;
  for (const std::string& directory : {on_host("scene"), in_pool("scene")}) {
    require(mkdir(directory.c_str(), 0) == 0 && chmod(directory.c_str(), 0777) == 0 &&
                chdir(directory.c_str()) == 0,
            directory);
    set_scene();
    const Transcript transcript;
    in_child([&] { scene(transcript); });
    std::set<std::string> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(".")) {
      paths.insert(entry.path());
    }
    for (const std::string& path : paths) transcript.describe(path);
    transcripts.push_back(transcript.text());
  }
  EXPECT_EQ(transcripts[1], transcripts[0]);
}

PRELOADED_TEST(Identity, RootOfANamespaceRulesOnlyWhatIsMapped) {
  NEED_USER_NAMESPACES();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    become({kUser, kUser, {kCrew}});
    enter_namespace_as(0);
    transcript.try_rights("new");
  });
}

PRELOADED_TEST(Identity, NestedNamespacesStoreTheOutermostIds) {
  NEED_USER_NAMESPACES();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    become({kUser, kUser, {}});
    for (const uid_t inside : {0, 1234, 7}) {
      enter_namespace_as(inside);
      transcript.try_rights("as-" + std::to_string(inside));
    }
  });
}

PRELOADED_TEST(Identity, MapsThatAnotherProcessWritesLaterAreNoticed) {
  NEED_USER_NAMESPACES();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    const Event entered;
    const Event mapped;
    Child container([&] {
      become({kUser, kUser, {}});
      require(unshare(CLONE_NEWUSER) == 0, "unshare");
      transcript.try_rights("unmapped");
      entered.set();
      mapped.wait();
      transcript.try_rights("mapped");
      become({5, 5, {}});
      transcript.try_rights("subordinate's");
    });
    entered.wait(container);
    const std::string map =
        "0 " + std::to_string(kUser) + " 1\n1 " + std::to_string(kFirstSubordinate) + " 1000\n";
    write_setting(container.pid(), "uid_map", map);
    write_setting(container.pid(), "gid_map", map);
    mapped.set();
    container.join();
  });
}

// Runs body() in a child that has these maps, and waits for it.
void in_namespace(const std::string& map, const std::function<void()>& body) {
  const Event entered;
  const Event mapped;
  Child child([&] {
    prctl(PR_SET_DUMPABLE, 1);
    require(unshare(CLONE_NEWUSER) == 0, "unshare");
    entered.set();
    mapped.wait();
    body();
  });
  entered.wait(child);
  write_setting(child.pid(), "uid_map", map);
  write_setting(child.pid(), "gid_map", map);
  mapped.set();
  child.join();
}

TEST(Identity, EveryRangeOfANestedNamespaceLeadsToItsTrueIds) {
  NEED_USER_NAMESPACES();
  const TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  const Client outside(pool);
  // Both levels agree about root, and only the outer one knows where the rest lead.
  in_namespace("0 0 1\n1 " + std::to_string(kFirstSubordinate) + " 1000\n", [&] {
    in_namespace("0 0 1\n1 101 10\n11 501 10\n", [&] {
      const Client inside(pool);
      inside.create("f");
      ASSERT_OK(inside.root().chown("f", 2, 13));
      EXPECT_EQ(inside.stat("f").st_uid, 2U);
    });
  });
  EXPECT_EQ(outside.stat("f").st_uid, kFirstSubordinate + 101);
  EXPECT_EQ(outside.stat("f").st_gid, kFirstSubordinate + 502);
}

PRELOADED_TEST(Identity, IdsThatANamespaceHidesCrossExec) {
  NEED_USER_NAMESPACES();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    require(setgid(kCrew) == 0 && unshare(CLONE_NEWUSER) == 0, "unshare");
    transcript.note("touch", system("env -i touch new") == 0 ? 0 : -1);
  });
}

PRELOADED_TEST(Identity, FileSystemIdsBelongToTheirThread) {
  NEED_ROOT();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    const Event changed;
    const Event tried;
    const std::jthread other([&] {
      changed.wait();
      transcript.describe("closed/file");
      transcript.note("create", close(open("root's", O_CREAT | O_WRONLY, 0644)));
      tried.set();
    });
    require(mkdir("closed", 0700) == 0 && close(create("closed/file")) == 0, "mkdir");
    setfsgid(kCrew);
    setfsuid(kUser);
    changed.set();
    tried.wait();
    transcript.describe("closed/file");
    transcript.try_rights("user's");
    setfsuid(0);
    transcript.try_rights("root's again");
  });
}

PRELOADED_TEST(Identity, IdsSetByBareCallsBelongToTheirThread) {
  NEED_ROOT();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    const Event changed;
    const Event tried;
    const std::jthread other([&] {
      require(syscall(SYS_setgroups, 1, &kCrew) == 0 &&
                  syscall(SYS_setresgid, kUser, kUser, kUser) == 0 &&
                  syscall(SYS_setresuid, kUser, kUser, kUser) == 0,
              "changing user");
      changed.set();
      tried.wait();
      transcript.try_rights("user's");
    });
    changed.wait();
    transcript.note("root's access", access("root/secret", R_OK));
    transcript.note("root's mkdir", mkdir("user/root's", 0700));
    require(syscall(SYS_setresuid, -1, kStranger + 9, -1) == 0, "setresuid");
    transcript.try_rights("another's");
    tried.set();
  });
}

TEST(Identity, IdsSetByBareCallsBelongToTheirThreadInALinkedProgram) {
  NEED_ROOT();
  const TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  const Client outside(pool);
  ASSERT_OK(outside.root().chmod("/", 0777));
  for (const bool attaches_first : {true, false}) {
    in_child([&] {
      std::optional<Client> client;
      if (attaches_first) client.emplace(pool);
      std::jthread([&] {
        require(syscall(SYS_setresuid, kUser, kUser, kUser) == 0, "setresuid");
        if (attaches_first) {
          ASSERT_EQ(arckfs_refresh_credentials(client->pool().get()), 0);
        } else {
          client.emplace(pool);
        }
        client->create("user's");
      }).join();
      client->create("root's");
    });
    EXPECT_EQ(outside.stat("user's").st_uid, kUser);
    EXPECT_EQ(outside.stat("root's").st_uid, 0U);
    for (const char* name : {"user's", "root's"}) ASSERT_OK(outside.root().unlink(name));
  }
}

PRELOADED_TEST(Identity, ThreadsOfTwoUsersWorkAtOnce) {
  NEED_ROOT();
  expect_as_on_tmpfs([](const Transcript& /*transcript*/) {
    const auto work = [](uid_t user) {
      require(syscall(SYS_setresuid, -1, user, -1) == 0, "setresuid");
      for (int index = 0; index < 30; ++index) {
        const std::string name = "sticky/" + std::to_string(user) + "-" + std::to_string(index);
        EXPECT_WORKS(mkdir(name.c_str(), 0700));
        if (index % 2 != 0) continue;
        EXPECT_WORKS(rmdir(name.c_str()));
      }
    };
    const std::jthread one(work, kUser);
    const std::jthread other(work, kUser + 9);
  });
}

// A process that is not root's, and whose threads can act as either of two users.
void become_two_users() {
  require(setresuid(kStranger, kUser, kUser) == 0, "setresuid");
  prctl(PR_SET_DUMPABLE, 1);
}

PRELOADED_TEST(Identity, AnOrdinaryUsersFileSystemIdBelongsToItsThread) {
  NEED_ROOT();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    close(open("mine", O_CREAT | O_WRONLY, 0400));
    require(chown("mine", kUser, kUser) == 0, "chown");
    become_two_users();
    std::jthread([&] {
      setfsuid(kStranger);
      transcript.note("read", open("mine", O_RDONLY));
      if (in_kernel()) return;
      transcript.note("mkdir", mkdir("stranger's", 0700));
    }).join();
    transcript.note("read", open("mine", O_RDONLY));
    transcript.note("mkdir", mkdir("user's", 0700));
  });
}

PRELOADED_TEST(Identity, TheModuleRefusesChangesByAnOrdinaryUsersFileSystemId) {
  NEED_ROOT();
  if (!in_kernel()) GTEST_SKIP() << "needs the module";
  ASSERT_EQ(chmod(".", 0777), 0);
  in_child([] {
    become_two_users();
    setfsuid(kStranger);
    EXPECT_ERRNO(mkdir("d", 0700), EPERM);
    setfsuid(kUser);
    EXPECT_WORKS(mkdir("d", 0700));
  });
}

PRELOADED_TEST(Identity, RootsWriteLeavesNoLeaseThatKeepsSetIdBits) {
  NEED_ROOT();
  for (const bool by_thread : {false, true}) {
    std::filesystem::remove_all(on_host("scene"));
    std::filesystem::remove_all(in_pool("scene"));
    expect_as_on_tmpfs([&](const Transcript& transcript) {
      const int file = open("set-id", O_WRONLY);
      const auto write_without_privilege = [&](const std::function<void()>& first) {
        keep_capabilities(1 << CAP_DAC_OVERRIDE);
        first();
        put(file, "x");
      };
      const auto write_as_root = [&] {
        put(file, "root's");
        transcript.describe("set-id");
      };
      if (!by_thread) {
        write_as_root();
        return write_without_privilege([] {});
      }
      const Event dropped;
      const Event written;
      const std::jthread other(write_without_privilege, [&] {
        dropped.set();
        written.wait();
      });
      dropped.wait();
      write_as_root();
      written.set();
    });
  }
}

PRELOADED_TEST(Identity, AWriteClearsSetIdBitsWhileRootsThreadIsWriting) {
  NEED_ROOT();
  static const Event paused;
  static const Event written;
  // The check of the source's second page takes the first away, so the write itself faults.
  static char* const source =
      static_cast<char*>(mmap(nullptr, 8 * kKiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const int faults = static_cast<int>(syscall(SYS_userfaultfd, 0));
  uffdio_api version{UFFD_API, 0, 0};
  const uffdio_range second{reinterpret_cast<uintptr_t>(source) + 4 * kKiB, 4 * kKiB};
  uffdio_register watch{second, UFFDIO_REGISTER_MODE_MISSING, 0};
  if (ioctl(faults, UFFDIO_API, &version) != 0 || ioctl(faults, UFFDIO_REGISTER, &watch) != 0) {
    GTEST_SKIP() << "needs userfaultfd";
  }
  const int file = create("f", pattern(1, kMiB));
  require(fchmod(file, 04777) == 0, "fchmod");
  in_child([] {});  // The verifier now has the file.
  const Event dropped;
  std::jthread other([&] {
    keep_capabilities(0);
    dropped.set();
    get(faults, sizeof(uffd_msg));
    mprotect(source, 4 * kKiB, PROT_NONE);
    ioctl(faults, UFFDIO_UNREGISTER, &second);
    paused.wait();
    EXPECT_WORKS(pwrite(file, "x", 1, kMiB / 2));
    written.set();
  });
  dropped.wait();
  // The other write may rightly wait for this one, so the pause has an end.
  signal(SIGSEGV, [](int) {
    paused.set();
    for (int polls = 0; polls < 100 && !written.is_set(); ++polls) usleep(1000);
    mprotect(source, 4 * kKiB, PROT_READ);
  });
  EXPECT_WORKS(pwrite(file, source, 8 * kKiB, 0));
  other.join();
  struct stat info {};
  fstat(file, &info);
  EXPECT_EQ(info.st_mode & ALLPERMS, 0777U);
}

PRELOADED_TEST(Identity, AWritableMappingClearsSetIdBitsWithoutTheCapability) {
  NEED_ROOT();
  const int file = create("f", "text");
  const auto mode_after_mapping = [&] {
    require(fchmod(file, 06755) == 0, "fchmod");
    void* const mapped = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(mapped != MAP_FAILED, "mmap");
    *static_cast<char*>(mapped) = 'x';
    munmap(mapped, 1);
    struct stat info {};
    fstat(file, &info);
    return info.st_mode & ALLPERMS;
  };
  EXPECT_EQ(mode_after_mapping(), 06755U);
  keep_capabilities(1 << CAP_DAC_OVERRIDE);
  EXPECT_EQ(mode_after_mapping(), 0755U);
}

PRELOADED_TEST(Identity, RootHasOnlyTheCapabilitiesThatItKeeps) {
  NEED_ROOT();
  expect_as_on_tmpfs([](const Transcript& transcript) {
    keep_capabilities(1 << CAP_DAC_READ_SEARCH | 1 << CAP_CHOWN);
    transcript.try_rights("some");
    keep_capabilities(0);
    transcript.try_rights("none");
  });
}

PRELOADED_TEST(Identity, AnotherUserHasTheCapabilitiesThatItKeeps) {
  NEED_ROOT();
  if (in_kernel()) GTEST_SKIP() << "the module gives privilege to user 0 alone";
  expect_as_on_tmpfs([](const Transcript& transcript) {
    prctl(PR_SET_KEEPCAPS, 1);
    become({kUser, kUser, {}});
    keep_capabilities(1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER);
    transcript.try_rights("new");
  });
}

TEST(Identity, ALinkedProgramTranslatesIdsBothWays) {
  NEED_USER_NAMESPACES();
  const TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  const Client outside(pool);
  in_child([&] {
    become({kUser, kCrew, {}});
    const Client before(pool);
    enter_namespace_as(0);
    const Client after(pool);
    after.create("f");
    EXPECT_EQ(after.stat("f").st_uid, 0U);
    EXPECT_EQ(after.stat("/").st_uid, 65534U);
    EXPECT_FAILS(after.root().chown("f", 1, -1), EINVAL);
    EXPECT_FAILS(after.root().chmod("/", 0777), EPERM);
    ASSERT_EQ(arckfs_refresh_credentials(before.pool().get()), 0);
    EXPECT_EQ(before.stat("f").st_gid, 0U);
  });
  EXPECT_EQ(outside.stat("f").st_uid, kUser);
  EXPECT_EQ(outside.stat("f").st_gid, kCrew);
}

// Any filter keeps a client from probing its namespace.
void install_harmless_filter() {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{1, &allow};
  require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "seccomp");
}

std::string attach_error(const TempPool& pool) {
  arckfs* fs = nullptr;
  if (arckfs_attach(pool.path().c_str(), nullptr, &fs) != 0) return arckfs_attach_error();
  arckfs_detach(fs);
  return "";
}

TEST(Identity, ANamespaceThatCannotBeProbedNeedsOtherProofOfItsIds) {
  NEED_USER_NAMESPACES();
  const TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  const Client outside(pool);
  const auto in_namespaces = [&](std::initializer_list<uid_t> ids, const auto& step) {
    in_child([&] {
      become({kUser, kCrew, {}});
      for (const uid_t inside : ids) enter_namespace_as(inside);
      require(unshare(CLONE_NEWNS) == 0, "unshare");
      install_harmless_filter();
      step();
    });
  };
  const auto mount_tmpfs = [] { require(mount("own", "/sys", "tmpfs", 0, nullptr) == 0, "mount"); };
  in_namespaces({1234, 7}, [&] {
    mount_tmpfs();
    EXPECT_TRUE(attach_error(pool).find("cannot tell whether") != std::string::npos);
  });
  in_namespaces({7}, [&] {
    mount_tmpfs();
    Client(pool).create("confirmed");
  });
  in_namespaces({7}, [&] {
    setenv("ARCKFS_OWN_IDS", "parent", 1);
    Client(pool).create("vouched for");
  });
  for (const char* name : {"confirmed", "vouched for"}) EXPECT_EQ(outside.stat(name).st_uid, kUser);
}

TEST(Identity, ANamespacesRootSharesNoTrustGroupWithAnotherUser) {
  NEED_USER_NAMESPACES();
  const TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  Client(pool).create("f").chmod("", 0666, AT_EMPTY_PATH).value();
  in_child([&] {
    become({0, kCrew, {}});
    const Client root(pool, 0, "team");
    const arck::File file = root.open("f");
    write_at(file, 0, "new");
    in_child([&] {
      become({kUser, kCrew, {}});
      enter_namespace_as(0);
      const Client contained(pool, 0, "team");
      const uint64_t before = contained.pool().status()->verifications;
      EXPECT_EQ(contained.read("f"), "new");
      EXPECT_GT(contained.pool().status()->verifications, before);
    });
  });
}

// Puts a slash into the name, in the pool's file.
void damage_name(const TempPool& pool, const std::string& name) {
  std::fstream file(pool.path(), std::ios::in | std::ios::out | std::ios::binary);
  const size_t at = std::string(std::istreambuf_iterator<char>(file), {}).find(name);
  require(at != std::string::npos && file.seekp(std::streamoff(at)).put('/').flush(), "damaging");
}

TEST(Identity, ANamespacesRootFindsItsFilesInLostAndFound) {
  NEED_USER_NAMESPACES();
  TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  pool.expect_rollbacks(1);
  const Client outside(pool);
  in_child([&] {
    become({kUser, kUser, {}});
    enter_namespace_as(0);
    Client(pool).mkdir("d");
    const Client client(pool);
    client.create("d/saved", "text");
    client.create("d/DAMAGED-NAME");
    damage_name(pool, "DAMAGED-NAME");
    ASSERT_EQ(client.open("d", O_RDONLY).commit().error(), EUCLEAN);
    const std::string own = "lost+found/" + client.list("lost+found").at(0);
    EXPECT_FALSE(client.list(own).empty());
  });
}

TEST(Identity, StatusNamesTheUserOfAClientThatHasCapabilities) {
  NEED_USER_NAMESPACES();
  TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  pool.expect_rollbacks(1);
  const Client outside(pool);
  ASSERT_OK(outside.root().chmod("/", 0777));
  const Event rolled_back;
  Child capable([&] {
    become({kUser, kUser, {}});
    enter_namespace_as(0);
    const Client client(pool);
    client.create("DAMAGED-NAME");
    damage_name(pool, "DAMAGED-NAME");
    ASSERT_EQ(client.root().commit().error(), EUCLEAN);
    for (rolled_back.set();;) pause();
  });
  rolled_back.wait(capable);
  EXPECT_EQ(outside.pool().status()->rollback_uid, kUser);
  const std::string row = std::to_string(capable.pid()) + " +" + std::to_string(kUser) + " ";
  EXPECT_EQ(output_of(ARCKFS_COMMAND " status " + pool.path() + " | grep -cE '^ *" + row + "'"),
            "1\n");
}

PRELOADED_TEST(Identity, AChildThatMayNotOpenThePoolSaysWhyItsCallsFail) {
  NEED_ROOT();
  if (in_kernel()) GTEST_SKIP() << "the module lets anyone attach";
  const int file = create("f");
  const int errors = create(on_host("errors"));
  in_child([&] {
    become({kUser, kUser, {}});
    in_child([&] {
      dup2(errors, STDERR_FILENO);
      EXPECT_ERRNO(write(file, "x", 1), EIO);
      EXPECT_ERRNO(mkdir(in_pool("d").c_str(), 0700), EIO);
    });
  });
  const std::string said = contents_of(on_host("errors"));
  EXPECT_EQ(std::ranges::count(said, '\n'), 1) << said;
  EXPECT_NE(said.find("Permission denied"), said.npos) << said;
}

}  // namespace
}  // namespace arckfs_test
