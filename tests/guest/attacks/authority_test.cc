// What the module lets a process do follows from who it is, and never from what it has got hold of.
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "controller/rendezvous/node.h"
#include "tests/guest/attacks/intruder.h"

namespace arckfs_test {
namespace {

using arckfs_internal::libfs::new_request;

class Authority : public SharedPool {
 protected:
  Descriptor open_node() const { return Descriptor(open(pool_.path().c_str(), O_RDWR)); }
};

arckfs_request read_lease(const arckfs_handle& file) {
  arckfs_request request = new_request(ARCKFS_OP_LEASE);
  request.lease = {file, 0, 0, 0, 0, ARCKFS_READ, 0, 0};
  return request;
}

TEST_F(Authority, OnlyAPrivilegedProcessIsTheVerifier) {
  pool_.verifier().kill();
  const Descriptor passed = std::move(*arckfs_internal::controller::open_module());
  run_as(kAttacker, [&](const Intruder&) {
    EXPECT_EQ(error_of(open(pool_.medium().c_str(), O_RDONLY)), EACCES);
    EXPECT_EQ(arckfs_internal::controller::open_module().failure().code, EACCES);
    const auto inbox = std::make_unique<arckfs_inbox>();
    for (const unsigned long command : std::initializer_list<unsigned long>{
             ARCKFS_IOC_SERVE, ARCKFS_IOC_NEXT, ARCKFS_IOC_COMMIT, ARCKFS_IOC_ANSWER,
             ARCKFS_IOC_STOP, ARCKFS_IOC_STOP_UNSERVED}) {
      EXPECT_EQ(error_of(ioctl(passed.get(), command, inbox.get())), EPERM);
      EXPECT_EQ(error_of(ioctl(open_node().get(), command, inbox.get())), ENOTTY);
    }
  });
}

TEST_F(Authority, AnothersDescriptorHandleAndShareGiveNothing) {
  struct Overheard {
    void* view;
    arckfs_handle handle;
    uint32_t share;
  };
  const Shared<Overheard> overheard;
  const Event open;
  const Event tried;
  const Descriptor node = open_node();  // both processes inherit this
  Child victim(as(kVictim, [&](const Intruder& client) {
    const arck::File file = client.root().open("secret", O_RDWR | O_CREAT, 0600).value();
    write_next(file, secrets());
    arckfs_file* const exported = file.get();
    arckfs_ticket ticket{};
    const Descriptor keeper(arckfs_ticket_export(client.pool().get(), &exported, 1, &ticket));
    *overheard = {&client.control(), client.open("secret").get()->own.file, exported->share};
    // It too makes its requests through the common descriptor.
    const arckfs_request request = read_lease(overheard->handle);
    arckfs_reply reply{};
    const arckfs_asking asking{address(overheard->view), 0, address(&request),
                               address(&reply),          0, 0};
    EXPECT_EQ(error_of(ioctl(node.get(), ARCKFS_IOC_ASK, &asking)) + reply.result, 0);
    open.set();
    tried.wait();
    EXPECT_EQ(file.lseek(0, SEEK_CUR).value(), kPageBytes);
  }));
  open.wait(victim);

  in_child([&] {
    become(kAttacker);
    arckfs_request request = read_lease(overheard->handle);
    arckfs_reply reply{};
    const arckfs_asking asking{address(overheard->view), 0, address(&request),
                               address(&reply),          0, 0};
    EXPECT_EQ(error_of(ioctl(node.get(), ARCKFS_IOC_ASK, &asking)), ENXIO);

    const Intruder attacker(pool_);
    EXPECT_EQ(attacker.ask(request).result, -EKEYREJECTED);
    arckfs_share& share = attacker.inside().channel->facts().share(overheard->share);
    EXPECT_EQ(share.key, 0U);
    share.offset = 1;
    EXPECT_EQ(attacker.inside().channel->keep({&overheard->share, 1}), -EBADF);
    const arckfs_ticket guess{{overheard->share, 1}};
    arckfs_file* file = nullptr;
    EXPECT_EQ(arckfs_ticket_import(attacker.pool().get(), &guess, &file), -ESTALE);
    EXPECT_FALSE(attacker.finds(kSecret));
  });
  tried.set();
  victim.join();
}

TEST_F(Authority, AProcessThatGivesUpRootGetsNoMoreAsRoot) {
  write_at(Client(pool_).root().open("secret", O_RDWR | O_CREAT, 0600).value(), 0, secrets());
  in_child([&] {
    const Intruder client(pool_);
    const arckfs_handle root = client.root().get()->own.file;
    become(kAttacker);
    EXPECT_EQ(client.ask(read_lease(root)).result, -EKEYEXPIRED);
    EXPECT_FAILS(client.root().open("secret", O_RDONLY), EACCES);
    EXPECT_FALSE(client.finds(kSecret));
  });
}

TEST_F(Authority, RootOfAnotherUserNamespaceIsRefused) {
  in_child([&] {
    become(kAttacker);
    require(unshare(CLONE_NEWUSER) == 0, "unshare");
    EXPECT_FAILS(arck::Pool::attach(pool_.path()), EPERM);
    EXPECT_NE(arck::Pool::attach_error().find("namespace"), std::string::npos);
  });
}

TEST_F(Authority, OnlyAWholeSharedMappingIsAClient) {
  run_as(kAttacker, [&](const Intruder& attacker) {
    const size_t bytes = attacker.whole_view().size();
    const auto error = [&](size_t length, int flags, off_t offset) {
      void* view = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, open_node().get(), offset);
      return view == MAP_FAILED ? errno : 0;
    };
    EXPECT_EQ(error(bytes, MAP_PRIVATE, 0), EINVAL);
    EXPECT_EQ(error(bytes + kPageBytes, MAP_SHARED, 0), EINVAL);
    EXPECT_EQ(error(bytes, MAP_SHARED, kPageBytes), EINVAL);
    EXPECT_EQ(error(bytes, MAP_SHARED, 0), 0);
  });
}

TEST_F(Authority, OneUserCannotTakeEveryPlace) {
  const Event full;
  const Event visited;
  const rlimit plenty{2 * ARCKFS_USER_KEEPERS, 2 * ARCKFS_USER_KEEPERS};
  require(setrlimit(RLIMIT_NOFILE, &plenty) == 0, "setrlimit");
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    uint32_t clients = 1;
    while (mmap(nullptr, client.whole_view().size(), PROT_NONE, MAP_SHARED, open_node().get(), 0) !=
           MAP_FAILED) {
      ++clients;
    }
    EXPECT_EQ(errno, EUSERS);
    const arckfs_geometry& geometry = client.inside().channel->facts().superblock.geometry;
    EXPECT_EQ(clients, arckfs_user_places(arckfs_places_in(&geometry)));

    // A descriptor can be parked where no limit on open files counts it, so the module has its own.
    int keepers = 0;
    int keeper = 0;
    while ((keeper = client.inside().channel->keep({})) >= 0) ++keepers;
    EXPECT_EQ(keeper, -ENFILE);
    EXPECT_EQ(keepers, ARCKFS_USER_KEEPERS);
    full.set();
    visited.wait();
  }));
  full.wait(attacker);
  run_as(kVictim, [](const Intruder& victim) {
    const arck::File file = victim.create("file", "written");
    in_child([&] { EXPECT_EQ(contents(file), "written"); });
  });
  visited.set();
  attacker.join();
}

TEST_F(Authority, AProgramMayCloseTheLibrarysDescriptor) {
  run_as(kVictim, [](const Intruder& client) {
    closefrom(3);
    EXPECT_OK(client.create("file", "written").commit());
    EXPECT_EQ(client.read("file"), "written");
  });
}

}  // namespace
}  // namespace arckfs_test
