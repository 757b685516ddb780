// Every mapping and every open file, in every process, meets the same bytes.
#include <arckfs/libfs.h>
#include <arckfs/process.h>

#include <arckfs/mman.hpp>
#include <fstream>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/library/users.h"
#include "tests/support/edits.h"
#include "tests/support/faults.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

constexpr size_t kPage = 4096;

using Mappings = TwoClients;

arck::Mapping map(const arck::File& file, size_t bytes, int protection = PROT_READ | PROT_WRITE,
                  int flags = MAP_SHARED) {
  return arck::Mapping::map(file, 0, bytes, protection, flags).value();
}

size_t pieces_of(const arck::Mapping& mapping) {
  std::ifstream maps("/proc/self/maps");
  size_t pieces = 0;
  for (std::string line; std::getline(maps, line);) {
    const uintptr_t from = std::stoull(line, nullptr, 16);
    pieces += from - reinterpret_cast<uintptr_t>(mapping.data()) < mapping.size() ? 1 : 0;
  }
  return pieces;
}

// No two pages are neighbours in the pool. Each starts with its number.
void write_backwards(const arck::File& file, size_t pages) {
  for (size_t page = pages; page-- != 0;) {
    file.pwrite(&page, sizeof page, static_cast<off_t>(page * kPage)).value();
  }
}

void expect_numbered(const arck::Mapping& mapping) {
  for (size_t page = 0; page < mapping.size() / kPage; ++page) {
    ASSERT_EQ(*reinterpret_cast<const size_t*>(mapping.data() + page * kPage), page);
  }
}

TEST_F(Mappings, StoresAndWritesMeet) {
  const arck::File file = one.create("f", std::string(3 * kPage, '.'));
  const arck::File theirs = two.open("f");
  const arck::Mapping first = map(file, 3 * kPage);
  const arck::Mapping second = map(theirs, 3 * kPage);
  first.data()[1] = 'a';
  EXPECT_EQ(second.data()[1], 'a');
  write_at(theirs, 2, "b");
  first.data()[3] = 'c';
  write_at(file, kPage - 1, std::string(kPage + 2, 'd'));
  patch_at(two, theirs, 2 * kPage, std::string(kPage, 'e'));
  const std::string expected =
      ".abc" + std::string(kPage - 5, '.') + std::string(kPage + 1, 'd') + std::string(kPage, 'e');
  EXPECT_TRUE(first.text() == expected && second.text() == expected);
  EXPECT_OK(first.msync());
  EXPECT_TRUE(contents(file) == expected && contents(theirs) == expected);
}

TEST_F(Mappings, AWriteLeavesTheRestOfItsLineToTheMapping) {
  constexpr uint32_t kRounds = 2000;
  const arck::File file = one.create("f", std::string(64, '\0'));
  const arck::Mapping mapping = map(two.open("f"), 64);
  std::atomic<bool> done = false;
  const std::jthread writer([&] {
    const std::array<arckfs_range, 2> around{{{0, "left", 4}, {8, "right", 5}}};
    for (uint32_t i = 0; i < kRounds; ++i) {
      write_at(file, 8, "writer");
      EXPECT_GE(arckfs_write_batch(file.get(), around.data(), around.size(), ARCKFS_KEEP_SIZE), 0);
    }
    done = true;
  });
  auto* const count = reinterpret_cast<volatile uint32_t*>(mapping.data() + 4);
  uint32_t stores = 0;
  for (; !done; ++stores) *count = *count + 1;
  EXPECT_EQ(*count, stores);
}

TEST_F(Mappings, HolesReadAsZerosAndTakeLaterWrites) {
  const arck::File file = one.create("f");
  file.truncate(kMiB).value();
  const arck::Mapping mapping = map(two.open("f", O_RDONLY), kMiB, PROT_READ);
  EXPECT_EQ(mapping.text().find_first_not_of('\0'), std::string::npos);
  write_at(file, kMiB - 4, "last");
  EXPECT_EQ(mapping.text().substr(kMiB - 4), "last");
  file.fallocate(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, kMiB - 2 * kPage - 1, 3 * kPage)
      .value();
  EXPECT_EQ(mapping.text().find_first_not_of('\0'), std::string::npos);
  write_at(file, kMiB - kPage, "again");
  EXPECT_EQ(mapping.text().substr(kMiB - kPage, 5), "again");
}

TEST_F(Mappings, SeeAnotherClientGrowTheFileOncePopulated) {
  const arck::File file = one.create("f", "start");
  const arck::Mapping mapping = map(two.open("f"), 4 * kPage);
  write_at(file, 5, " and more");
  EXPECT_STREQ(mapping.data(), "start and more");
  EXPECT_EQ(try_load(mapping.data() + kPage), SIGBUS);
  write_at(file, 2 * kPage, "grown");
  EXPECT_FAILS(mapping.populate(), ENXIO);
  EXPECT_STREQ(mapping.data() + 2 * kPage, "grown");
  EXPECT_EQ(mapping.data()[kPage], '\0');
  EXPECT_EQ(try_load(mapping.data() + 3 * kPage), SIGBUS);
}

TEST_F(Mappings, ShowNothingOfAnotherFilePastTheEnd) {
  one.create("secret", std::string(64 * kPage, 's')).truncate(0).value();
  const arck::File file = one.create("f");
  const arck::Mapping mapping = map(file, 8 * kPage);
  for (size_t page = 0; page < 8; ++page) {
    one.create("secret", std::string(4 * kPage, 's')).truncate(0).value();
    write_at(file, static_cast<off_t>(page * kPage), "x");
    EXPECT_FAILS(mapping.populate(), page < 7 ? ENXIO : 0);
    EXPECT_EQ(mapping.text().substr(page * kPage, kPage).find('s'), std::string::npos);
  }
}

TEST_F(Mappings, TruncationZeroesPagesAndKeepsThemUntilTheLastMappingEnds) {
  const arck::File file = one.create("f", pattern(1, kMiB));
  arck::Mapping mapping = map(two.open("f"), kMiB);
  file.truncate(10).value();  // by another client, so the mapping has yet to hear of it
  EXPECT_EQ(mapping.text().find_first_not_of('\0', 10), std::string::npos);
  one.create("other", pattern(2, kMiB));
  write_at(file, kMiB - 1, "z");
  EXPECT_EQ(mapping.text().find_first_not_of('\0', 10), kMiB - 1);
  mapping = {};
  file.commit().value();
  file.truncate(0).value();
  EXPECT_EQ(file.stat()->st_blocks, 0);
}

TEST_F(Mappings, FaultPastWhereTheirOwnClientHasTruncatedTheFile) {
  const arck::File file = one.create("f", std::string(4 * kPage, 'a'));
  const arck::Mapping mapping = map(file, 4 * kPage);
  file.truncate(kPage + 1).value();
  EXPECT_EQ(try_store(mapping.data() + kPage), 0);
  EXPECT_EQ(try_store(mapping.data() + 2 * kPage), SIGBUS);
  file.truncate(4 * kPage).value();
  EXPECT_OK(mapping.populate());
  EXPECT_EQ(try_store(mapping.data() + 3 * kPage), 0);
  EXPECT_EQ(contents(file)[3 * kPage], '!');
  EXPECT_EQ(arckfs_write_batch(file.get(), nullptr, 0, kPage), 0);
  EXPECT_EQ(try_store(mapping.data() + kPage), SIGBUS);
  arckfs_node node{};
  ASSERT_EQ(arckfs_node_of(file.get(), &node), 0);
  EXPECT_EQ(arckfs_node_write(arckfs_pool_of(file.get()), node, nullptr, 0, 0), 0);
  EXPECT_EQ(try_store(mapping.data()), SIGBUS);
}

TEST_F(Mappings, FaultPastAnothersTruncationOnceSyncedOrPopulated) {
  const arck::File file = one.create("f", std::string(4 * kPage, 'a'));
  const arck::Mapping mapping = map(two.open("f"), 4 * kPage);
  file.truncate(3 * kPage).value();
  EXPECT_OK(mapping.msync());
  EXPECT_EQ(try_store(mapping.data() + 2 * kPage), 0);
  EXPECT_EQ(try_store(mapping.data() + 3 * kPage), SIGBUS);
  file.truncate(1).value();
  EXPECT_FAILS(mapping.populate(), ENXIO);
  EXPECT_EQ(try_load(mapping.data()), 0);
  EXPECT_EQ(try_load(mapping.data() + kPage), SIGBUS);
}

TEST_F(Mappings, KeepARemovedFileAndThenFreeIt) {
  const int64_t before = free_bytes(one);
  const std::string data = pattern(1, 4 * kMiB);
  one.create("f", data);
  arck::Mapping mapping = map(two.open("f"), data.size());
  one.root().unlink("f").value();
  one.root().commit().value();
  one.create("other", pattern(2, data.size()));
  one.root().unlink("other").value();
  EXPECT_TRUE(mapping.text() == data);
  mapping = {};
  EXPECT_GT(free_bytes(one), before - kMiB);
}

TEST_F(Mappings, LeaveSnapshotsAsTheyWere) {
  const std::string data = pattern(1, 3 * kPage);
  const arck::File file = one.create("f", data);
  const arck::Snapshot earlier = peek(file);
  const arck::Mapping mapping = map(two.open("f"), data.size());
  const arck::Snapshot later = peek(file);
  std::ranges::fill(std::span(mapping.data(), kPage), 'x');
  write_at(file, kPage, "written");
  EXPECT_TRUE(earlier.text() == data && later.text() == data);
  EXPECT_TRUE(contents(file) == mapping.text());
}

TEST_F(Mappings, OfAScatteredFileAreInFewPieces) {
  constexpr size_t kPages = 2048;
  const arck::File file = one.create("f");
  write_backwards(file, kPages);
  const arck::Mapping mapping = map(two.open("f", O_RDONLY), kPages * kPage, PROT_READ);
  EXPECT_LE(pieces_of(mapping), 16U);
  expect_numbered(mapping);
}

// Mapped while it is empty, so that its pages cannot be gathered.
TEST(HugeMappings, InMorePiecesThanAProcessMayHaveAreShownInTurn) {
  if (on_device()) GTEST_SKIP() << "needs a large pool";
  const size_t pages = scaled(20'000, kGiB / kPage);
  const TempPool pool({.bytes = (pages * kPage / kMiB / 2 * 5 + 32) / 2 * 2 * kMiB});
  in_child([&] {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      if (arckfs_populate(info->si_addr, 1) != 0) _exit(1);
    };
    sigaction(SIGBUS, &action, nullptr);
    const Client client(pool, ARCKFS_MAP_ON_FAULT);
    const arck::File file = client.create("f");
    arck::Mapping mapping = map(file, pages * kPage);
    write_backwards(file, pages);
    expect_numbered(mapping);
    EXPECT_LT(pieces_of(mapping), 16'400U);
    EXPECT_EQ(*reinterpret_cast<const size_t*>(mapping.data() + kPage), 1U);

    mapping = {};
    mapping = map(file, pages * kPage);
    EXPECT_LE(pieces_of(mapping), pages / 128);
    expect_numbered(mapping);
  });
}

TEST_F(Mappings, SurviveAForkAndTheParentsUnmapping) {
  arck::Mapping mapping = map(one.create("f", "parent"), 6);
  const Event forked;
  const Event unmapped;
  Child child([&] {
    forked.set();
    unmapped.wait();
    EXPECT_EQ(mapping.text(), "PARENT");
    mapping.data()[0] = 'c';
  });
  forked.wait(child);
  mapping = {};
  write_at(two.open("f"), 0, "PARENT");
  unmapped.set();
  child.join();
  EXPECT_EQ(two.read("f"), "cARENT");
}

TEST_F(Mappings, CanBeCutProtectedGrownAndMoved) {
  const std::string data = pattern(1, 8 * kPage);
  const arck::File file = one.create("f", data);
  char* const start = static_cast<char*>(map(file, 6 * kPage, PROT_READ).release());
  EXPECT_EQ(try_store(start), SIGSEGV);
  ASSERT_EQ(arckfs_munmap(start + kPage, kPage), 0);
  EXPECT_EQ(try_load(start + kPage), SIGSEGV);
  ASSERT_EQ(arckfs_mprotect(start + 2 * kPage, 4 * kPage, PROT_READ | PROT_WRITE), 0);
  start[2 * kPage] = '!';
  EXPECT_EQ(read_at(file, 2 * kPage, 1), "!");

  void* moved = nullptr;
  EXPECT_EQ(arckfs_mremap(start, 3 * kPage, kPage, 0, nullptr, &moved), -EFAULT);
  EXPECT_EQ(arckfs_mremap(start, kPage, 3 * kPage, 0, nullptr, &moved), -ENOMEM);
  ASSERT_EQ(arckfs_mremap(start, kPage, 2 * kPage, 0, nullptr, &moved), 0);
  EXPECT_EQ(start[kPage], data[kPage]);
  ASSERT_EQ(arckfs_mremap(start, 2 * kPage, 8 * kPage, MREMAP_MAYMOVE, nullptr, &moved), 0);
  EXPECT_TRUE(std::string_view(static_cast<char*>(moved), 8 * kPage) == contents(file));
  EXPECT_EQ(try_load(start), SIGSEGV);
  EXPECT_EQ(try_store(static_cast<char*>(moved)), SIGSEGV);
}

TEST_F(Mappings, ALargePrivateOneCanBeMadeWritable) {
  const std::string data = pattern(1, 2 * kMiB);
  const arck::File file = one.create("f", data);
  const arck::Mapping mapping = map(two.open("f", O_RDONLY), data.size(), PROT_READ, MAP_PRIVATE);
  ASSERT_EQ(arckfs_mprotect(mapping.data(), kPage, PROT_READ | PROT_WRITE), 0);
  mapping.data()[0] = '\0';
  EXPECT_TRUE(contents(file) == data);
  EXPECT_TRUE(mapping.text().substr(1) == data.substr(1));
  write_at(file, kMiB, "seen");
  EXPECT_EQ(mapping.text().substr(kMiB, 4), "seen");
}

TEST_F(Mappings, APrivateCopyGrowsAndKeepsWhatWasStoredInIt) {
  std::string model = pattern(1, 8 * kPage);
  const arck::File file = one.create("f", model);
  void* start = map(file, 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE).release();
  const auto grow = [&](size_t from, size_t to, int flags) {
    ASSERT_EQ(arckfs_mremap(start, from * kPage, to * kPage, flags, nullptr, &start), 0);
    static_cast<char*>(start)[to * kPage - 1] = model[to * kPage - 1] = '!';
    EXPECT_TRUE(std::string_view(static_cast<char*>(start), to * kPage) ==
                model.substr(0, to * kPage));
  };
  grow(3, 1, 0);
  grow(1, 2, 0);
  grow(2, 5, MREMAP_MAYMOVE);
  grow(5, 8, MREMAP_MAYMOVE);
  EXPECT_TRUE(contents(file) == pattern(1, 8 * kPage));
}

TEST_F(Mappings, APrivateOneGivesHolesNoPages) {
  const arck::File file = one.create("f", "first");
  write_at(file, kGiB, "last");
  const arck::Mapping mapping = map(file, kGiB + 4, PROT_READ, MAP_PRIVATE);
  EXPECT_STREQ(mapping.data(), "first");
  EXPECT_STREQ(mapping.data() + kMiB, "");
  EXPECT_STREQ(mapping.data() + kGiB, "last");
  EXPECT_EQ(file.stat()->st_blocks, 16);
}

TEST_F(Mappings, MoveOnlyThePagesOfASnapshotAndFreeThemWithIt) {
  const arck::File file = one.create("f", pattern(1, 8 * kMiB));
  map(file, 8 * kMiB);  // gathers it
  const int64_t before = free_bytes(one);
  arck::Snapshot snapshot = arck::Snapshot::peek(file, 0, 2 * kMiB).value();
  const arck::Mapping mapping = map(file, 8 * kMiB);
  EXPECT_GT(free_bytes(one), before - 5 * kMiB);
  snapshot = {};
  EXPECT_GT(free_bytes(one), before - kMiB);
}

TEST_F(Mappings, EndingOneKeepsTheProcesssLocks) {
  const arck::File file = one.create("f", "text");
  ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK)));
  map(file, 4);
  EXPECT_FAILS(two.open("f").lock(F_SETLK, range(F_WRLCK)), EAGAIN);
}

TEST_F(Mappings, BadArgumentsAreRefused) {
  one.create("f", "text");
  const auto attempt = [&](int access, int protection, int flags, off_t offset = 0,
                           size_t bytes = 1) {
    return arck::Mapping::map(one.open("f", access), offset, bytes, protection, flags);
  };
  EXPECT_FAILS(attempt(O_RDONLY, PROT_WRITE, MAP_SHARED), EACCES);
  EXPECT_FAILS(attempt(O_WRONLY, PROT_WRITE, MAP_SHARED), EACCES);
  EXPECT_FAILS(attempt(O_PATH, PROT_READ, MAP_SHARED), EBADF);
  EXPECT_FAILS(attempt(O_RDWR, PROT_READ, 0), EINVAL);
  EXPECT_FAILS(attempt(O_RDWR, PROT_READ, MAP_SHARED, 1), EINVAL);
  EXPECT_FAILS(attempt(O_RDWR, PROT_READ, MAP_SHARED, 0, 0), EINVAL);
  EXPECT_FAILS(attempt(O_RDWR, PROT_READ, MAP_SHARED, 0, SIZE_MAX), ENOMEM);
  EXPECT_FAILS(attempt(O_RDWR, PROT_READ, MAP_SHARED, INT64_MAX - 4095), EOVERFLOW);
  EXPECT_FAILS(attempt(O_RDWR, PROT_READ, MAP_SHARED_VALIDATE | 0x200000), EOPNOTSUPP);
  EXPECT_FAILS(arck::Mapping::map(one.root(), 0, 1, PROT_READ), ENODEV);
  const arck::Mapping mapping = attempt(O_RDONLY, PROT_READ, MAP_SHARED).value();
  EXPECT_EQ(arckfs_mprotect(mapping.data(), 1, PROT_WRITE), -EACCES);
}

TEST_F(Mappings, HolesThatDoNotFitGiveEnospc) {
  const arck::File file = one.create("f", "text");
  file.truncate(kGiB).value();
  const int64_t before = free_bytes(one);
  EXPECT_FAILS(arck::Mapping::map(file, 0, kGiB), ENOSPC);
  EXPECT_GT(free_bytes(one), before - kMiB);
  EXPECT_EQ(map(file, 4).text(), "text");
}

TEST_F(Mappings, AFullPoolStillOverwritesAMappedFile) {
  const arck::File file = one.create("f", pattern(1, kMiB));
  const arck::Mapping mapping = map(file, kMiB);
  fill(two, "filler");
  write_at(file, 0, pattern(2, kMiB));
  EXPECT_TRUE(mapping.text() == pattern(2, kMiB));
}

TEST(MappingUsers, OneOutlastsAChangeOfUserAndOfMode) {
  if (!is_root()) GTEST_SKIP() << "needs root";
  const TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  in_child([&] {
    const Client client(pool);
    const arck::File file = client.root().open("f", O_RDWR | O_CREAT, 0600).value();
    const arck::Mapping early = map(file, kPage);
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    write_at(file, 0, "text");
    ASSERT_OK(early.populate());
    early.data()[0] = 'n';
    EXPECT_EQ(contents(file), "next");
  });
}

// Against a string, with two clients that each write, resize and map.
TEST_F(Mappings, AgreeWithAModel) {
  constexpr size_t kMost = 600 * kKiB;
  Random random(test_seed());
  const std::array files{one.create("f"), two.open("f")};
  std::array<arck::Mapping, 2> mappings;
  std::string model;
  for (uint64_t step = 1; step < scaled(400, 20'000); ++step) {
    const size_t who = random.below(2);
    const size_t bytes = random.between(1, random.pick<size_t>({9, 300, 40'000}));
    const size_t at = random.below(kMost - bytes);
    const uint64_t choice = random.below(10);
    if (choice < 4) {
      model.resize(std::max(model.size(), at + bytes));
      model.replace(at, bytes, pattern(step, bytes));
      write_at(files[who], static_cast<off_t>(at), pattern(step, bytes));
    } else if (choice == 4) {
      model.resize(at);
      files[who].truncate(static_cast<off_t>(at)).value();
    } else if (choice == 5 && at + bytes <= model.size()) {
      model.replace(at, bytes, bytes, '\0');
      files[who].fallocate(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, at, bytes).value();
    } else if (choice == 6) {
      mappings[who] = mappings[who] ? arck::Mapping() : map(files[who], kMost);
    } else if (mappings[who] && at + bytes <= model.size()) {
      model.replace(at, bytes, pattern(step, bytes));
      model.copy(mappings[who].data() + at, bytes, at);
    }
    for (const arck::Mapping& mapping : mappings) {
      if (!mapping) continue;
      ASSERT_EQ(arckfs_populate(mapping.data(), model.size()), 0);
      ASSERT_TRUE(mapping.text().substr(0, model.size()) == model) << "step " << step;
    }
    if (random.one_in(4)) {
      ASSERT_TRUE(contents(files[random.below(2)]) == model) << "step " << step;
    }
  }
}

}  // namespace
}  // namespace arckfs_test
