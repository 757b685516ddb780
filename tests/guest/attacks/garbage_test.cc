// Garbage from racing threads harms nobody. The guest fails if the kernel logs a warning.
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "controller/core/core.h"
#include "controller/rendezvous/node.h"
#include "controller/rendezvous/stop.h"
#include "corestate/device/device.h"
#include "tests/guest/attacks/intruder.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

class Garbage : public SharedPool {
 protected:
  Garbage() : SharedPool("0.05") {}
};

// Mostly small numbers, which get further than others.
void spoil(Random& random, void* object, size_t bytes, uint64_t words) {
  for (; words != 0; --words) {
    const uint64_t value = random.one_in(3) ? random.next() : random.below(400);
    arckfs_internal::store_once(static_cast<uint32_t*>(object)[random.below(bytes / 4)], value);
  }
}

class Vandal {
 public:
  Vandal(const Intruder& client, const std::string& node, std::atomic<uint64_t>& served)
      : client_(client), node_(open(node.c_str(), O_RDWR)), served_(served) {
    for (const char* path : {".", "own", "own/a", "own/b", "own/inner", "secret"}) {
      files_.push_back(client.open(path, O_PATH));
    }
  }

  void ask(Random& random) const {
    arckfs_request request = plausible_request(random);
    spoil(random, &request, random.one_in(2) ? 64 : sizeof request, random.below(4) / 2);
    arckfs_reply reply{};
    arckfs_asking asking{
        address(&client_.control()), random.below(4), address(&request), address(&reply), 0, 0};
    if (random.one_in(8)) spoil(random, &asking, offsetof(arckfs_asking, reply), 1);
    if (random.one_in(32)) asking.reply = address(client_.page(random.below(1024)));
    if (ioctl(node_.get(), ARCKFS_IOC_ASK, &asking) == 0 && reply.result == 0) ++served_;
  }

  void send_ioctl(Random& random) const {
    std::array<uint32_t, 2048> words{};
    spoil(random, words.data(), 16, 2);
    arckfs_keeping keeping{address(&client_.control()), random.below(4), address(words.data())};
    spoil(random, &keeping, sizeof keeping, random.below(2));
    const Descriptor keeper(ioctl(node_.get(), ARCKFS_IOC_KEEP, &keeping));
    ioctl(node_.get(), _IOC(random.below(4), ARCKFS_IOCTL, random.below(24), random.below(64)),
          words.data());
    arckfs_internal::Mapping room = arckfs_internal::Mapping::reserve(400 * kPageBytes);
    arckfs_showing showing{
        address(&client_.control()), address(room.base()), {0, 1}, random.below(2)};
    showing.pages = {static_cast<uint32_t>(random.below(5000)),
                     static_cast<uint32_t>(random.below(400))};
    if (ioctl(node_.get(), ARCKFS_IOC_SHOW, &showing) == 0) {
      syscall(SYS_getrandom, room.base(), 8, 0);
    } else {
      room.forget();
    }
    ioctl(node_.get(), ARCKFS_IOC_DESCRIBE, random.pick<void*>({words.data(), nullptr}));
  }

  // Announcements come and go, or its own requests would wait for them.
  void spoil_control_area(Random& random) const {
    arckfs_control& control = client_.control();
    spoil(random, &control, offsetof(arckfs_control, workers[4]), random.below(2));
    spoil(random, control.pins, 8 * sizeof(uint64_t), random.below(3));
    spoil(random, control.opens, 16 * sizeof(arckfs_opened), random.below(2));
    spoil(random, &client_.inside().channel->facts().share(random.below(8)), 128, 1);
    usleep(random.below(2000));
    for (arckfs_worker& worker : control.workers) arckfs_internal::store_once(worker.announced, 0);
    arckfs_internal::store_once(control.opens_used, 16);
    arckfs_internal::store_once(control.pins_used, 8);
    usleep(random.below(2000));
  }

  // A system call stores to whatever the client can write, and raises no signal.
  void abuse_mappings(Random& random) const {
    char* page = client_.page(client_.inside().pool().first() + random.below(200));
    syscall(SYS_getrandom, page + random.below(kPageBytes - 8), 8, 0);
    mprotect(page, kPageBytes, PROT_READ);
    mprotect(page, kPageBytes, PROT_READ | PROT_WRITE);
    if (!random.one_in(16)) return;
    const size_t bytes = client_.whole_view().size();
    void* view = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, node_.get(), 0);
    if (view == MAP_FAILED) return;
    // A client that dies with a request on its way.
    const std::jthread asker([&, op = random.pick({ARCKFS_OP_IDENTIFY, ARCKFS_OP_STATUS})] {
      const arckfs_request request = arckfs_internal::libfs::new_request(op);
      arckfs_reply reply{};
      const arckfs_asking asking{address(view), 0, address(&request), address(&reply), 0, 0};
      ioctl(node_.get(), ARCKFS_IOC_ASK, &asking);
    });
    usleep(random.below(500));
    munmap(view, bytes);
  }

 private:
  arckfs_request plausible_request(Random& random) const {
    const auto small = [&](uint32_t bound) { return static_cast<uint32_t>(random.below(bound)); };
    const auto handle = [&] { return files_[random.below(files_.size())].get()->own.file; };
    const auto token = [&] {
      const uint32_t slot = small(8);
      const uint64_t word = arckfs_internal::load_once(client_.control().leases[slot]);
      return arckfs_lease_word(word >> ARCKFS_SERIAL_SHIFT, slot, 0);
    };
    // Identifying would void the handles.
    const auto op = static_cast<arckfs_op>(
        random.one_in(3) ? uint64_t{ARCKFS_OP_LEASE} : random.between(2, ARCKFS_OP_AHEAD + 1));
    arckfs_request request = arckfs_internal::libfs::new_request(op);
    if (op == ARCKFS_OP_LEASE) {
      request.lease = {handle(),
                       0,
                       0,
                       0,
                       random.one_in(3) ? token() : 0,
                       1 + small(3),
                       static_cast<uint16_t>(small(8) / 7),
                       static_cast<uint16_t>(small(8) == 0 ? small(16) : 0)};
    } else if (op == ARCKFS_OP_AHEAD) {
      request.ahead = {token(), ARCKFS_FIRST_USABLE + small(200), small(70), token(),
                       small(ARCKFS_AHEAD_PERMITS + 2)};
    } else if (op == ARCKFS_OP_SURVEY) {
      request.survey = {small(ARCKFS_ABOUT_ROLLBACKS + 2), small(70)};
    } else if (op == ARCKFS_OP_LOCATE) {
      request.location = {handle().inode, small(20), small(300), {}};
    } else if (op == ARCKFS_OP_SYNC) {
      request.sync.file = handle();
      request.sync.scope = small(ARCKFS_SYNC_POOL + 2);
    } else if (op == ARCKFS_OP_RUN) {
      request.run = {handle(), small(ARCKFS_DENY_WRITES + 2), {small(8), 0, {}}};
    } else if (op == ARCKFS_OP_CUT) {
      request.cut.token = token();
      request.cut.first = small(9);
      request.cut.end = small(9);
      request.cut.kind = small(ARCKFS_CUT_CANCEL + 2);
    } else if (op == ARCKFS_OP_MAP) {
      request.map = {
          handle(), {0, small(9)}, small(ARCKFS_PIN_WRITABLE_COPY + 1), small(8), small(2)};
    } else if (op == ARCKFS_OP_GRANT) {
      request.grant = {small(3), small(3), small(64), small(4), small(2)};
    } else if (op == ARCKFS_OP_PRIVILEGED) {
      request.privileged = {1 + small(ARCKFS_PRIV_FIRST_LINK),
                            arckfs_internal::join_halves(geteuid(), getegid()),
                            handle(),
                            {ARCKFS_SET_TOUCH, 0, 0, 0, 0, 0},
                            {handle(), handle().inode, 1, "a"},
                            {handle(), 0, 1, "c"}};
    } else if (op == ARCKFS_OP_LOOKUP || op == ARCKFS_OP_NAME) {
      request.finding = {handle(), {handle(), 0, 1, "a"}};
    } else if (op == ARCKFS_OP_SHARE || op == ARCKFS_OP_IMPORT) {
      request.share.open = small(16);
      request.share.number = small(8);
      request.share.contents.key = key_of(request.share.number);
    } else if (op == ARCKFS_OP_LOCK) {
      const uint32_t share = small(8);
      request.lock = {
          handle(), {share, 0, 0, small(9), 4 + small(9), 0, 0, 1, 0}, key_of(share), 0, 0, 1, 1};
    } else {
      request.tokens[0] = token();
      request.tokens[1] = token();
    }
    return request;
  }

  uint64_t key_of(uint32_t share) const {
    return arckfs_internal::load_once(client_.inside().channel->facts().share(share).key);
  }

  const Intruder& client_;
  const Descriptor node_;
  std::vector<arck::File> files_;
  std::atomic<uint64_t>& served_;
};

TEST_F(Garbage, FromAnUnprivilegedUser) {
  Random random(test_seed());
  const Shared<std::atomic<uint64_t>> served;
  // The root directory is not the attacker's to write.
  run_as(kVictim, [](const Intruder& victim) {
    write_at(victim.root().open("secret", O_RDWR | O_CREAT, 0600).value(), 0, secrets());
    victim.root().mkdir("work", 0700).value();
  });
  const auto furnish = [&] {
    const Client root(pool_);
    static_cast<void>(root.root().rename("own", root.root(), std::to_string(random.next())));
    root.root().chmod(".", 0755).value();
    for (const char* path : {"own", "own/inner"}) root.mkdir(path);
    for (const char* path : {"own/a", "own/b"}) root.create(path, "text");
    for (const char* path : {"own", "own/inner", "own/a", "own/b"}) {
      root.root().chown(path, kAttacker.uid, kAttacker.gid).value();
    }
  };

  for (uint64_t round = 0; round < scaled(4, 100) && !HasFailure(); ++round) {
    furnish();
    const Event started;
    Child attacker(as(kAttacker, [&, seed = random.next()](const Intruder& client) {
      const Vandal vandal(client, pool_.path(), *served);
      Random seeds(seed);
      std::vector<std::jthread> threads;
      for (const auto deed : {&Vandal::ask, &Vandal::ask, &Vandal::ask, &Vandal::send_ioctl,
                              &Vandal::spoil_control_area, &Vandal::abuse_mappings}) {
        threads.emplace_back([&vandal, deed, own = Random(seeds.next())]() mutable {
          for (;; sched_yield()) (vandal.*deed)(own);
        });
      }
      started.set();
    }));
    started.wait(attacker);
    run_as(kVictim, [&](const Intruder& victim) {
      for (int i = 0; i < 20; ++i) {
        // At this term the emulator can stall an honest call for long enough to evict it.
        const arck::Result<arck::File> file = victim.root().open("work/file", O_RDWR | O_CREAT);
        const int error = file ? file->commit().error() : file.error();
        EXPECT_TRUE(error == 0 || error == EIO) << error_name(error);
        EXPECT_TRUE(victim.read("secret") == secrets());
        static_cast<void>(victim.root().stat("own/a"));
        usleep(50'000);
      }
    });
    if (random.one_in(2)) pool_.verifier().kill();
    attacker.kill();
    pool_.restart_verifier();
  }
  std::printf("  %lu of its requests were granted\n", served->load());
  EXPECT_GT(*served, 100U);
  const arckfs_status end = status();
  EXPECT_TRUE(end.rollbacks == 0 || end.rollback_uid == kAttacker.uid);
  pool_.expect_rollbacks(end.rollbacks);
}

// Root can ruin the pool in any case, but a mistake of its own must not bring the kernel down.
TEST_F(Garbage, ToTheControlNode) {
  Random random(test_seed());
  ASSERT_TRUE(arckfs_internal::controller::stop_verifier(pool_.medium()).ok());
  {
    auto pool = arckfs_internal::hosted::PoolFile::open(pool_.medium());
    auto device = arckfs_internal::Device::map(pool->fd.get());
    const arckfs_serving sound{{ARCKFS_ABI_VERSION, 1, 0, 0, 0, *pool->superblock, {}},
                               ARCKFS_DEFAULT_TERM_NS,
                               address(device->base()),
                               pool->fd.get(),
                               1,
                               1,
                               "dax0.0"};
    const auto inbox = std::make_unique<arckfs_inbox>();
    uint64_t accepted = 0;
    for (uint64_t round = 0; round < scaled(60, 2000); ++round) {
      arckfs_serving serving = sound;
      arckfs_geometry& geometry = serving.description.superblock.geometry;
      if (random.one_in(2)) {
        spoil(random, &geometry, offsetof(arckfs_geometry, regions[1]), 1);
      } else {
        spoil(random, &serving.term_ns, sizeof serving - offsetof(arckfs_serving, term_ns), 1);
      }
      {
        const Descriptor control = std::move(*arckfs_internal::controller::open_module());
        accepted += ioctl(control.get(), ARCKFS_IOC_SERVE, &serving) == 0 ? 1 : 0;
        spoil(random, &inbox->upcall, sizeof inbox->upcall, 4);
        EXPECT_NE(ioctl(control.get(), ARCKFS_IOC_NEXT, inbox.get()), 0);
        EXPECT_NE(ioctl(control.get(), ARCKFS_IOC_COMMIT, &inbox->upcall), 0);
        EXPECT_NE(ioctl(control.get(), ARCKFS_IOC_ANSWER, &inbox->upcall), 0);
      }
      ASSERT_TRUE(arckfs_internal::controller::stop_in_module(pool->info.st_rdev).ok());
    }
    EXPECT_GT(accepted, 0U);
  }
  format(pool_.medium(), {.bytes = 16 * kMiB});
  pool_.restart_verifier();
}

}  // namespace
}  // namespace arckfs_test
