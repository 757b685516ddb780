// The MMU keeps a hostile user to the pages that it has been given, for as long as it has them.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <fstream>
#include <thread>

#include "corestate/device/device.h"
#include "tests/guest/attacks/intruder.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

using arckfs_internal::Device;

class Memory : public SharedPool {
 protected:
  void hide_secret() const {
    run_as(kVictim, [](const Intruder& victim) {
      write_at(victim.root().open("secret", O_RDWR | O_CREAT, 0600).value(), 0, secrets());
      write_at(victim.root().open("public", O_RDWR | O_CREAT, 0644).value(), 0, "for all to read");
    });
  }
  void expect_intact() const {
    run_as(kVictim, [](const Intruder& victim) {
      EXPECT_TRUE(victim.read("secret") == secrets());
      EXPECT_EQ(victim.read("public"), "for all to read");
    });
  }
  // What is on the medium, whoever may map it.
  Device medium() const {
    return std::move(*Device::map(Descriptor(open(pool_.medium().c_str(), O_RDWR)).get()));
  }
};

// Until the thread sleeps in the kernel in such a way.
char state_of(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(thread) + "/stat"), line);
  return line.at(line.rfind(')') + 2);
}

TEST_F(Memory, TheControllersAreaAndAnothersFileAreOutOfReach) {
  hide_secret();
  run_as(kAttacker, [](const Intruder& attacker) {
    EXPECT_EQ(attacker.read("public"), "for all to read");
    EXPECT_EQ(attacker.stat("secret").st_size, kPageBytes);
    EXPECT_TRUE(attacker.finds("for all to read"));
    EXPECT_FALSE(attacker.finds(kSecret));
    const std::span area =
        attacker.whole_pool().subspan(attacker.inside().pool().end() * kPageBytes);
    EXPECT_EQ(std::ranges::count(area, 0), area.size());
    attacker.scribble();
  });
  expect_intact();
}

TEST_F(Memory, ADirectoryThatMayOnlyBeSearchedShowsNoNames) {
  run_as(kVictim, [](const Intruder& victim) {
    victim.root().mkdir("home", 0711).value();
    victim.create("home/" + std::string(kSecret));
    victim.create("home/known", "found");
  });
  run_as(kAttacker, [](const Intruder& attacker) {
    EXPECT_EQ(attacker.read("home/known"), "found");
    EXPECT_FALSE(attacker.finds(kSecret));
  });
}

TEST_F(Memory, AFileThatMayOnlyBeWrittenIsRefused) {
  run_as(kVictim, [](const Intruder& victim) {
    write_at(victim.root().open("box", O_RDWR | O_CREAT, 0622).value(), 0, secrets());
  });
  run_as(kAttacker, [](const Intruder& attacker) {
    EXPECT_FAILS(attacker.root().open("box", O_WRONLY), EACCES);
    arckfs_request request = arckfs_internal::libfs::new_request(ARCKFS_OP_LEASE);
    request.lease = {attacker.open("box", O_PATH).get()->own.file, 0, 0, 0, 0, ARCKFS_WRITE, 0, 0};
    EXPECT_EQ(attacker.ask(request).result, -EACCES);
    EXPECT_FALSE(attacker.finds(kSecret));
  });
}

TEST_F(Memory, NothingIsWrittenUnderAReadLease) {
  hide_secret();
  run_as(kAttacker, [](const Intruder& attacker) {
    const arck::File file = attacker.open("public", O_RDONLY);
    char* page = attacker.page(attacker.page_of(file));
    EXPECT_EQ(try_store(page), SIGBUS);
    ASSERT_EQ(std::string_view(page), "for all to read");
    EXPECT_EQ(try_store(page), SIGBUS);

    require(mprotect(page, kPageBytes, PROT_READ) == 0 && try_load(page) == 0, "mprotect");
    require(mprotect(page, kPageBytes, PROT_READ | PROT_WRITE) == 0, "mprotect");
    EXPECT_EQ(try_store(page), SIGBUS);
    EXPECT_EQ(error_of(mprotect(page, kPageBytes, PROT_READ | PROT_EXEC)), EACCES);

    EXPECT_EQ(error_of(read(Descriptor(open("/dev/zero", O_RDONLY)).get(), page, 1)), EFAULT);
    const Descriptor memory(open("/proc/self/mem", O_RDWR));
    EXPECT_EQ(error_of(pwrite(memory.get(), "!", 1, reinterpret_cast<off_t>(page))), EIO);

    void* elsewhere = mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(
        mremap(page, kPageBytes, kPageBytes, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere,
        "mremap");
    EXPECT_EQ(std::string_view(static_cast<char*>(elsewhere)), "for all to read");
    EXPECT_EQ(try_store(elsewhere), SIGBUS);
  });
  expect_intact();
}

// A way to try to keep a page. It returns where the page is then.
struct Trick {
  const char* name;
  char* (*keep)(char* page);
};

const Trick kTricks[] = {
    {"None", [](char* page) { return page; }},
    {"Mprotect",
     [](char* page) {
       require(mprotect(page, kPageBytes, PROT_NONE) == 0, "mprotect");
       return page;
     }},
    {"Mlock",
     [](char* page) {
       require(mlock(page, kPageBytes) == 0, "mlock");
       return page;
     }},
    {"Mremap",
     [](char* page) {
       void* room = mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
       EXPECT_EQ(mremap(page, 0, kPageBytes, MREMAP_MAYMOVE), MAP_FAILED);
       EXPECT_EQ(mremap(page, kPageBytes, kPageBytes, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr),
                 MAP_FAILED);
       char* const next = page + kPageBytes;
       require(remap_file_pages(next, kPageBytes, 0, ARCKFS_VIEW_POOL, 0) == 0, "remap_file_pages");
       EXPECT_EQ(*next, 0) << "it shows the superblock";
       require(mremap(page, kPageBytes, kPageBytes, MREMAP_MAYMOVE | MREMAP_FIXED, room) == room,
               "mremap");
       return static_cast<char*>(room);
     }},
    {"Fork",
     [](char* page) {
       EXPECT_EQ(error_of(madvise(page, kPageBytes, MADV_DOFORK)), EINVAL);
       const long child = syscall(SYS_fork);  // so that the library makes no new client
       if (child == 0) _exit(try_load(page));
       int status = 0;
       EXPECT_EQ(waitpid(static_cast<pid_t>(child), &status, 0), child);
       EXPECT_EQ(WEXITSTATUS(status), SIGSEGV);
       return page;
     }},
    // Each of these would pin the page.
    {"Pinning",
     [](char* page) {
       std::array<int, 2> ends{};
       char byte = 0;
       iovec there{page, 1};
       iovec here{&byte, 1};
       require(pipe(ends.data()) == 0, "pipe");
       EXPECT_EQ(error_of(vmsplice(ends[1], &there, 1, 0)), EFAULT);
       EXPECT_EQ(error_of(process_vm_readv(getpid(), &here, 1, &there, 1, 0)), EFAULT);
       std::array<uint64_t, 15> parameters{};
       const long ring = syscall(SYS_io_uring_setup, 1, parameters.data());
       require(ring >= 0, "io_uring_setup");
       EXPECT_EQ(error_of(syscall(SYS_io_uring_register, ring, 0 /* buffers */, &there, 1)),
                 EFAULT);
       return page;
     }},
};

// The file is large, so that the page is part of a huge one where the kernel allows that.
class Recall : public Memory, public testing::WithParamInterface<Trick> {
 protected:
  static constexpr size_t kFileBytes = 6 * kMiB;
  static constexpr size_t kMiddle = kFileBytes / 2;

  // The victim takes back a file that the attacker was writing, and puts the secret in that page.
  void attack(const std::function<char*(char*)>& before, const std::function<void(char*)>& after) {
    const Event holding;
    const Event withdrawn;
    run_as(kVictim, [](const Intruder& victim) {
      victim.create("file").fallocate(0, 0, kFileBytes).value();
    });
    Child attacker(as(kAttacker, [&](const Intruder& client) {
      const arck::File file = client.open("file");
      write_at(file, kFileBytes, "leased");
      char* page = client.page(client.page_of(file, kMiddle / kPageBytes));
      *page = 'a';
      page = before(page);
      holding.set();
      withdrawn.wait();
      after(page);
    }));
    holding.wait(attacker);
    run_as(kVictim, [](const Intruder& victim) {
      victim.root().chmod("file", 0600).value();
      const arck::File file = victim.open("file");
      ASSERT_EQ(read_at(file, kMiddle, 1), "a");
      write_at(file, kMiddle, secrets(64));
      file.commit().value();
    });
    withdrawn.set();
    attacker.join();
    run_as(kVictim, [](const Intruder& victim) {
      EXPECT_EQ(read_at(victim.open("file"), kMiddle, 64), secrets(64));
    });
  }
};

TEST_P(Recall, APageIsGoneWithItsLease) {
  attack(GetParam().keep, [](char* page) {
    require(mprotect(page, kPageBytes, PROT_READ | PROT_WRITE) == 0, "mprotect");
    EXPECT_NE(std::string_view(page, kSecret.size()), kSecret);
    std::memset(page, '!', kPageBytes);
  });
}

INSTANTIATE_TEST_SUITE_P(Despite, Recall, testing::ValuesIn(kTricks),
                         [](const auto& trick) { return trick.param.name; });

// The kernel moves a huge entry without the lock that a withdrawal takes.
TEST_F(Recall, AMoveLeavesNothingMapped) {
  attack(
      [](char* page) {
        constexpr size_t kHuge = arckfs_internal::kHugePageBytes;
        const size_t within = address(page) % kHuge;
        arckfs_internal::Mapping room = arckfs_internal::Mapping::reserve(kHuge);
        char* const moved = reinterpret_cast<char*>(room.base()) + within;
        require(mremap(page - within, kHuge, kHuge, MREMAP_MAYMOVE | MREMAP_FIXED, room.base()) ==
                    room.base(),
                "mremap");
        room.forget();
        const auto faults = [] {
          rusage usage{};
          getrusage(RUSAGE_THREAD, &usage);
          return usage.ru_minflt;
        };
        faults();
        const long before = faults();
        EXPECT_EQ(arckfs_internal::load_once(*moved), 'a');
        EXPECT_GT(faults(), before);
        return moved;
      },
      [](char* page) { std::memset(page, '!', kPageBytes); });
}

TEST_F(Recall, AReadInFlightLandsElsewhere) {
  std::array<int, 2> ends{};
  std::thread reader;
  attack(
      [&](char* page) {
        std::atomic<pid_t> thread = 0;
        require(pipe(ends.data()) == 0, "pipe");
        reader = std::thread([&thread, &ends, page] {
          thread = gettid();
          EXPECT_EQ(read(ends[0], page, 4), 4);
        });
        wait_until([&] { return thread != 0; });
        wait_until([&] { return state_of(thread) == 'S'; });
        return page;
      },
      [&](char*) {
        EXPECT_EQ(write(ends[1], "late", 4), 4);
        reader.join();
      });
}

void fill_with_secrets(const Intruder& victim) {
  const arck::File file = victim.root().open("secret", O_RDWR | O_CREAT, 0600).value();
  const std::string chunk = secrets(64 * kKiB);
  while (file.write(chunk.data(), chunk.size())) {
  }
  EXPECT_GT(file.stat()->st_size, 12 * kMiB);
}

TEST_F(Memory, GrantedPagesAreGoneOnceTakenBack) {
  const Event holding;
  const Event withdrawn;
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    const std::vector<uint32_t> pages = client.take_pages(2048);
    ASSERT_GE(pages.size(), 2048U);
    for (const uint32_t page : pages) *client.page(page) = 'a';
    holding.set();
    withdrawn.wait();
    EXPECT_FALSE(client.finds(kSecret));
    client.scribble();
  }));
  holding.wait(attacker);
  run_as(kVictim, fill_with_secrets);
  withdrawn.set();
  attacker.join();
  run_as(kVictim, [](const Intruder& victim) {
    const std::string found = victim.read("secret");
    EXPECT_TRUE(found == secrets(found.size()));
  });
}

TEST_F(Memory, ADeletedFileLeavesNothingInItsPages) {
  run_as(kVictim, fill_with_secrets);
  run_as(kVictim, [](const Intruder& victim) { victim.root().unlink("secret").value(); });
  run_as(kAttacker, [](const Intruder& attacker) {
    const std::vector<uint32_t> pages = attacker.take_pages(4096);
    EXPECT_GT(pages.size() * kPageBytes, 14 * kMiB);
    EXPECT_FALSE(attacker.finds(kSecret));
    // They are real pages, and not all the scratch page.
    *attacker.page(pages.front()) = 'a';
    EXPECT_EQ(*attacker.page(pages.back()), 0);
  });
}

class WhileVerifying : public Memory {
 protected:
  // Stops the verifier as it reads that new directory. False if it was too quick to be caught.
  bool expect_frozen(const std::string& name);
};

TEST_F(WhileVerifying, NoPageChanges) {
  int tries = 0;
  while (!expect_frozen("mine" + std::to_string(tries))) {
    ASSERT_LT(++tries, 20) << "a store never waited for the verifier";
  }
}

bool WhileVerifying::expect_frozen(const std::string& name) {
  struct Progress {
    std::atomic<pid_t> thread;
    std::atomic<uint32_t> old_page;
    std::atomic<uint32_t> new_page;
  };
  const Shared<Progress> progress;
  const Event storing;
  const Event verifier_stopped;
  const Event committed;
  const Event checked;
  run_as(kAttacker, [&](const Intruder& client) {
    client.mkdir(name);
    client.create(name + "/old", std::string(kPageBytes, '\0'));
  });
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    const arck::File directory = client.open(name, O_RDONLY);
    for (int i = 0; i < 300; ++i) client.create(name + "/" + std::to_string(i));
    progress->new_page =
        client.page_of(client.create(name + "/new", std::string(kPageBytes, '\0')));
    progress->old_page = client.page_of(directory);
    const std::jthread storer([&](const std::stop_token& stop) {
      progress->thread = gettid();
      // The last bytes of the directory's page are those of an unused line.
      for (uint8_t count = 0; !stop.stop_requested(); ++count, storing.set()) {
        for (const uint32_t page : {progress->old_page.load(), progress->new_page.load()}) {
          arckfs_internal::store_once(client.page(page)[kPageBytes - 1],
                                      static_cast<char>(count | 1));
        }
      }
    });
    verifier_stopped.wait();
    EXPECT_OK(directory.commit());
    committed.set();
    checked.wait();
  }));
  storing.wait(attacker);
  const Device device = medium();
  const auto last_bytes = [&] {
    const auto last = [&](uint32_t page) {
      return arckfs_internal::load_once(
          reinterpret_cast<char*>(device.base())[(page + 1) * kPageBytes - 1]);
    };
    return std::pair(last(progress->old_page), last(progress->new_page));
  };
  const auto moving = last_bytes();
  wait_until([&] { return last_bytes().first != moving.first; });
  wait_until([&] { return last_bytes().second != moving.second; });

  pool_.verifier().stop();
  verifier_stopped.set();
  const auto is_held_up = [&] {
    if (state_of(progress->thread) != 'D') return false;
    usleep(300'000);  // It may only have been waiting for the pages to be withdrawn.
    return state_of(progress->thread) == 'D';
  };
  bool is_caught = false;
  while (!committed.is_set() && !(is_caught = is_held_up())) {
    pool_.verifier().resume();
    usleep(300);
    pool_.verifier().stop();
  }
  const auto frozen = last_bytes();
  usleep(100'000);
  const auto later = last_bytes();
  pool_.verifier().resume();
  checked.set();
  attacker.join();
  if (!is_caught) return false;
  EXPECT_EQ(later, frozen);
  EXPECT_EQ(last_bytes().second, frozen.second);
  return true;
}

TEST_F(Memory, RacingTheVerifierStealsNothing) {
  hide_secret();
  const Shared<uint32_t> wanted;
  run_as(kVictim, [&](const Intruder& victim) { *wanted = victim.page_of(victim.open("secret")); });
  Random random(test_seed());
  run_as(kAttacker, [&](const Intruder& attacker) {
    for (uint64_t round = 0; round < scaled(30, 1000); ++round) {
      const arck::File file = attacker.create(std::to_string(round), "own");
      const uint64_t own = attacker.page_of(file);
      auto& entry = attacker.inside()
                        .pool()
                        .inode_page(arckfs_internal::InodeNumber(file.stat()->st_ino))
                        .direct[0];
      {
        std::atomic<bool> started = false;
        const std::jthread flipper([&](const std::stop_token& stop) {
          for (; !stop.stop_requested(); started = true) {
            arckfs_internal::store_once(entry.pages, random.one_in(2) ? own : *wanted);
          }
        });
        wait_until([&] { return started.load(); });
        static_cast<void>(file.commit());
      }
      std::string text(kSecret.size(), '\0');
      static_cast<void>(file.pread(text.data(), text.size(), 0));
      ASSERT_FALSE(text.starts_with(kSecret.substr(0, 3)));
    }
    EXPECT_FALSE(attacker.finds(kSecret));
  });
  expect_intact();
  pool_.expect_rollbacks(status().rollbacks);
}

}  // namespace
}  // namespace arckfs_test
