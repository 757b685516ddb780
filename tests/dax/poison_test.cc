// What becomes of a poisoned page in each of its roles, and of the file that had it.
#include <arckfs/mman.hpp>
#include <fstream>

#include "admin/open/opening.h"
#include "controller/rendezvous/stop.h"
#include "corestate/views/index.h"
#include "tests/dax/faults.h"
#include "tests/support/edits.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

using arckfs_internal::PageNumber;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Pages = std::vector<int64_t>;

constexpr int64_t kPage = 4096;
constexpr int64_t kPages = 400;  // of /d/f: the inode's entries, a leaf, and part of another

// Those of the file that cannot be read. The rest must be as in `text`.
Pages lost_in(const arck::File& file, std::string_view text) {
  EXPECT_EQ(file.stat()->st_size, std::ssize(text));
  Pages lost;
  std::string page(kPage, '\0');
  for (int64_t at = 0; at < std::ssize(text); at += kPage) {
    const auto read = file.pread(page.data(), kPage, at);
    if (read.error() == EIO) {
      lost.push_back(at / kPage);
    } else {
      EXPECT_TRUE(page.substr(0, read.value()) == text.substr(at, kPage)) << "at byte " << at;
    }
  }
  return lost;
}

class Poison : public FaultyPool {
 protected:
  Poison() : FaultyPool({.bytes = 16 * kMiB, .persistence = Persistence::kFlush}) {
    const Client client(pool);
    client.mkdir("d");
    file = PageNumber(client.create("d/f", text).stat()->st_ino);
    client.create("d/other", "other");
    client.root().setxattr("d/f", "user.key", "value").value();
    directory = PageNumber(client.stat("d").st_ino);
  }

  template <typename T>
  T read(uint64_t page, size_t index = 0) const {
    T value{};
    std::ifstream(pool.medium())
        .seekg(static_cast<off_t>(page * kPage + index * sizeof value))
        .read(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  template <typename T>
  void write(uint64_t offset, const T& value) const {
    std::fstream(pool.medium())
        .seekp(static_cast<off_t>(offset))
        .write(reinterpret_cast<const char*>(&value), sizeof value);
  }
  arckfs_geometry geometry() const { return read<arckfs_superblock>(0).geometry; }
  arckfs_owner owner(PageNumber page) const { return read<arckfs_owner>(geometry().owners, page); }
  arckfs_inode_page inode(PageNumber number) const { return read<arckfs_inode_page>(number); }
  PageNumber data(size_t index) const { return PageNumber(inode(file).direct[index].pages); }

  void poison(uint64_t page) { faults().poisoned.insert(page); }
  Pages lost() const { return lost_in(Client(pool).open("d/f"), text); }

  void expect_retired(PageNumber page) {
    const auto before = read<std::array<char, kPage>>(page);
    {
      const Client client(pool);
      fill(client, "filler");
      client.root().unlink("filler").value();
    }
    EXPECT_EQ(fsck().problem_count, 0U);
    EXPECT_EQ(owner(page).role, ARCKFS_BAD);
    EXPECT_TRUE((read<std::array<char, kPage>>(page)) == before);
  }

  // Returns what the repair found.
  arckfs_internal::admin::FsckReport refuse_and_repair(const std::string& held) {
    EXPECT_THAT(open(), HasSubstr("run 'arckfs fsck --repair'"));
    EXPECT_THAT(fsck().problems, Contains(HasSubstr("poisoned; it held " + held)));
    arckfs_internal::admin::FsckReport report = fsck(true);
    EXPECT_TRUE(report.repaired);
    EXPECT_THAT(report.problems, Contains(HasSubstr("poisoned; it held " + held)));
    EXPECT_EQ(open(), "");
    EXPECT_EQ(fsck().problem_count, 0U);
    return report;
  }

  // Leaves the pool as a power cut would, just after the work.
  void cut_power_after(const std::function<void(const Client&)>& work) {
    std::string image(16 * kMiB, '\0');
    {
      const Client client(pool);
      work(client);
      std::ifstream(pool.medium()).read(image.data(), std::ssize(image));
    }
    faults();
    std::fstream(pool.medium()).write(image.data(), std::ssize(image));
  }

  std::string text = pattern(1, kPages* kPage - 100);
  PageNumber file;
  PageNumber directory;
};

TEST_F(Poison, AFreePageIsNeverGrantedThoughTheDeviceForgetsIt) {
  const PageNumber page = PageNumber{geometry().state - 500};
  poison(page);
  write(page * kPage, "not to be touched");
  faults().can_clear = false;
  EXPECT_EQ(open(), "");
  expect_retired(page);

  faults().poisoned.clear();
  write(kPage, "a damaged superblock");
  const auto report = fsck(true);
  EXPECT_TRUE(report.repaired);
  EXPECT_EQ(report.bad_pages, 1U);
  expect_retired(page);
}

TEST_F(Poison, DataGivesEioThereAloneAndFsckNamesTheFile) {
  faults().can_clear = false;
  const PageNumber page = data(3);
  poison(page);
  poison(read<arckfs_entry>(inode(file).subtrees[0], 2).pages);
  EXPECT_EQ(open(), "");
  EXPECT_THAT(lost(), ElementsAre(3, 130));
  const auto report = fsck();
  EXPECT_EQ(report.problem_count, 0U);
  EXPECT_THAT(report.notes, ElementsAre("\"/d/f\": 2 pages are lost, from byte 12288"));
  expect_retired(page);

  write(kPage, "a damaged superblock");
  EXPECT_TRUE(fsck(true).repaired);
  EXPECT_THAT(lost(), ElementsAre(3, 130));
}

class LostPage : public Poison {
 protected:
  LostPage() {
    faults();
    poison(data(3));
    EXPECT_EQ(open(), "");
  }
};

TEST_F(LostPage, IsNotMadeUpByAnyReadOrPartialWrite) {
  {
    const Client client(pool);
    const arck::File f = client.open("d/f");
    std::string buffer(2 * kPage, '\0');
    EXPECT_FAILS(f.pread(buffer.data(), 2, 3 * kPage - 1), EIO);
    EXPECT_FAILS(arck::Snapshot::peek(f, 0, kMiB), EIO);
    EXPECT_FAILS(arck::Mapping::map(f, 0, kMiB), EIO);
    EXPECT_FAILS(arck::Mapping::map(f, 0, kMiB, PROT_READ, MAP_PRIVATE), EIO);
    EXPECT_FAILS(f.view(0, kMiB), EIO);
    client.root().link("d/f", client.root(), "f").value();
    EXPECT_FAILS(read_through(client, cursor_on(client, "f")), EIO);
    EXPECT_FAILS(f.pwrite(buffer.data(), kPage, 3 * kPage + 1), EIO);
    EXPECT_FAILS(f.pwrite(buffer.data(), 2 * kPage - 1, 2 * kPage), EIO);
    EXPECT_FAILS(f.fallocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 3 * kPage, 100), EIO);
    EXPECT_FAILS(buffer_of(client, 3 * kPage, "some").patch(f, 4, 3 * kPage), EIO);
    EXPECT_FAILS(f.write_batch({{3 * kPage, "a", 1}, {4 * kPage - 1, "z", 1}}), EIO);
    EXPECT_OK(f.fallocate(0, 0, kMiB));
    EXPECT_EQ(f.lseek(0, SEEK_HOLE).value(), std::ssize(text));
    // Part of it is still in the file.
    EXPECT_OK(f.truncate(3 * kPage + 1));
    EXPECT_OK(f.truncate(5 * kPage));
    text.resize(4 * kPage);
    text.resize(5 * kPage);
  }
  EXPECT_THAT(lost(), ElementsAre(3));
}

TEST_F(LostPage, CannotBeForgedOrGivenAShadow) {
  const uint64_t entries = file * kPage + offsetof(arckfs_inode_page, direct);
  for (const bool forged : {true, false}) {
    const Client client(pool);
    const arck::File f = client.open("d/f");
    write_at(f, 0, text.substr(0, 10));
    if (forged) {
      write(entries + 4 * sizeof(arckfs_entry), arckfs_entry{ARCKFS_LOST_PAGE, 0});
    } else {
      const arckfs_entry first = inode(file).direct[0];
      write(entries, arckfs_entry{arckfs_internal::home_of(first.pages), 0});
      write(entries + 3 * sizeof first,
            arckfs_entry{first.pages >> 32 << 32 | ARCKFS_LOST_PAGE, 1});
    }
    EXPECT_FAILS(f.commit(), EUCLEAN);
  }
  pool.expect_rollbacks(2);
  EXPECT_THAT(lost(), ElementsAre(3));
}

struct Cure {
  const char* name;
  void (*apply)(const Client& client, const arck::File& file, std::string& text);
};
enum Company { kAlone, kBesideASnapshot, kBesideAMapping };
const Names kCompanies{"", "BesideASnapshot", "BesideAMapping"};

constexpr std::array<Cure, 7> kCures{{
    {"Overwriting",
     [](const Client&, const arck::File& file, std::string& text) {
       write_at(file, 3 * kPage - 5, pattern(2, kPage + 10));
       text.replace(3 * kPage - 5, kPage + 10, pattern(2, kPage + 10));
     }},
    {"Patching",
     [](const Client& client, const arck::File& file, std::string& text) {
       patch_at(client, file, 3 * kPage, pattern(2, kPage));
       text.replace(3 * kPage, kPage, pattern(2, kPage));
     }},
    {"ABatch",
     [](const Client&, const arck::File& file, std::string& text) {
       const Edits edits{{3 * kPage, pattern(2, 100)}, {3 * kPage + 100, pattern(3, 100)}};
       file.write_batch(ranges_of(edits), 3 * kPage + 200).value();
       text = edited(text, edits, 3 * kPage + 200);
     }},
    {"Punching",
     [](const Client&, const arck::File& file, std::string& text) {
       file.fallocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 3 * kPage, kPage).value();
       text.replace(3 * kPage, kPage, kPage, '\0');
     }},
    {"TruncatingAndExtending",
     [](const Client&, const arck::File& file, std::string& text) {
       for (const off_t size : {3 * kPage, 5 * kPage}) {
         file.truncate(size).value();
         text.resize(size);
       }
     }},
    {"OverwritingWhatIsLeft",
     [](const Client&, const arck::File& file, std::string& text) {
       file.truncate(3 * kPage + 4).value();
       write_at(file, 3 * kPage, "tail");
       text = text.substr(0, 3 * kPage) + "tail";
     }},
    {"Unlinking",
     [](const Client& client, const arck::File&, std::string& text) {
       client.root().unlink("d/f").value();
       client.create("d/f", text);
     }},
}};

struct Healing : LostPage, testing::WithParamInterface<std::tuple<Cure, Company>> {};

INSTANTIATE_TEST_SUITE_P(Poison, Healing,
                         testing::Combine(testing::ValuesIn(kCures),
                                          testing::Values(kAlone, kBesideASnapshot,
                                                          kBesideAMapping)),
                         [](const auto& test) {
                           return std::get<0>(test.param).name +
                                  kCompanies.at(std::get<1>(test.param));
                         });

TEST_P(Healing, LeavesNoMark) {
  {
    const auto [cure, company] = GetParam();
    const Client other(pool);
    const arck::File seen = other.open("d/f");
    const arck::Snapshot snapshot =
        company == kBesideASnapshot ? peek(seen, 0, kPage) : arck::Snapshot();
    const arck::Mapping mapping =
        company == kBesideAMapping ? arck::Mapping::map(seen, 0, kPage).value() : arck::Mapping();
    const Client client(pool);
    cure.apply(client, client.open("d/f"), text);
    const arck::File healed = client.open("d/f");
    EXPECT_THAT(lost_in(healed, text), IsEmpty());
    const blkcnt_t blocks = healed.stat()->st_blocks;
    EXPECT_EQ(other.stat("d/f").st_blocks, blocks);
  }
  EXPECT_THAT(fsck().notes, IsEmpty());
  EXPECT_THAT(lost(), IsEmpty());
}

TEST_F(Poison, ExtendedAttributesGiveEioUntilOneIsSet) {
  poison(inode(file).xattrs);
  EXPECT_THAT(fsck().notes, ElementsAre("\"/d/f\": its extended attributes are lost"));
  EXPECT_THAT(lost(), IsEmpty());
  const Client client(pool);
  EXPECT_FAILS(client.root().getxattr("d/f", "user.key"), EIO);
  EXPECT_OK(client.root().setxattr("d/f", "user.new", "value"));
  EXPECT_EQ(Client(pool).root().listxattr("d/f").value(), Names{"user.new"});
}

TEST_F(Poison, AnIndexPageLosesItsRangeAndNoMore) {
  faults();
  const PageNumber page = PageNumber{inode(file).subtrees[1]};
  poison(page);
  poison(data(3));
  refuse_and_repair("part of the index of \"/d/f\"");
  Pages expected{3};
  for (int64_t index = 384; index < kPages; ++index) expected.push_back(index);
  EXPECT_EQ(lost(), expected);
  expect_retired(page);
}

TEST_F(Poison, ABranchOfTheIndexLosesItsRangeToo) {
  constexpr int64_t kFar = 300 * kMiB;
  write_at(Client(pool).open("d/f"), kFar, "far");
  faults();
  poison(inode(file).subtrees[ARCKFS_SUBTREES_1]);
  refuse_and_repair("part of the index of \"/d/f\"");
  const Client client(pool);
  const arck::File f = client.open("d/f");
  char byte = 0;
  EXPECT_FAILS(f.pread(&byte, 1, kFar), EIO);
  EXPECT_TRUE(read_at(f, 0, text.size()) == text);
  write_at(f, kFar, "new");
  EXPECT_EQ(read_at(f, kFar, 3), "new");
}

TEST_F(Poison, AnInodeTakesItsFileWithIt) {
  poison(file);
  refuse_and_repair("the inode of \"/d/f\"");
  EXPECT_EQ(Client(pool).list("d"), Names{"other"});
  expect_retired(file);
}

TEST_F(Poison, ADirectorysFilesGoToLostAndFound) {
  faults();
  const auto page = PageNumber(inode(directory).direct[0].pages);
  poison(page);
  EXPECT_EQ(refuse_and_repair("names in \"/d\"").files_in_lost_and_found, 2U);
  {
    const Client client(pool);
    EXPECT_THAT(client.list("d"), IsEmpty());
    const std::string saved = "lost+found/" + client.list("lost+found").at(0);
    EXPECT_TRUE(client.read(saved + "/" + std::to_string(file)) == text);
  }
  expect_retired(page);
}

TEST_F(Poison, TheRootIsMadeAgainInItsPlace) {
  poison(ARCKFS_FIRST_USABLE);
  refuse_and_repair("the inode of \"/\"");
  const Client client(pool);
  const std::string saved = "lost+found/" + client.list("lost+found").at(0);
  EXPECT_TRUE(client.read(saved + "/" + std::to_string(directory) + "/f") == text);
}

TEST_F(Poison, ASuperblockIsRestoredFromTheOther) {
  for (const uint32_t page : {0, 1}) {
    poison(page);
    refuse_and_repair("a superblock");
    EXPECT_THAT(lost(), IsEmpty());
  }
}

TEST_F(Poison, EachTableIsRebuiltAndNoFileLosesAByte) {
  const arckfs_geometry places = geometry();
  for (const uint32_t page : {places.state, places.clients, places.leases, places.journal,
                              places.bitmaps, places.owners, places.inodes + file / 64}) {
    SCOPED_TRACE(page);
    poison(page);
    refuse_and_repair("part of the tables");
    const auto state = read<arckfs_state>(places.state);
    EXPECT_NE(state.secret[0], 0U);
    EXPECT_GE(state.last_serial, inode(file).head.generation >> 32);
    EXPECT_THAT(lost(), IsEmpty());
  }
}

TEST_F(Poison, OnASecondDeviceOrInWhatNamesIt) {
  const std::string second = pool.directory() + "/second";
  format(pool.medium(),
         {.bytes = 16 * kMiB, .persistence = Persistence::kFlush, .more_devices = {second}});
  text = pattern(2, 20 * kMiB);
  Client(pool).mkdir("d");
  Client(pool).create("d/f", text);
  for (const auto& [device, page] : {std::pair<std::string, int>(second, ARCKFS_LABEL_PAGE),
                                     {pool.medium(), ARCKFS_LABEL_PAGE},
                                     {pool.medium(), ARCKFS_PATH_PAGES},
                                     {pool.medium(), ARCKFS_BACKUP_PAGES + 1},
                                     {pool.medium(), ARCKFS_PATH_PAGES}}) {
    faults(device).poisoned.insert(page);
    refuse_and_repair("part of the header");
  }
  std::ifstream in(second);
  std::set<int64_t> expected;
  for (std::string page(kPage, '\0'); in.read(page.data(), kPage);) {
    for (int64_t index = 0; index < 20 * 256; index += 256) {
      if (text.compare(index * kPage, kPage, page) != 0) continue;
      faults(second).poisoned.insert(in.tellg() / kPage - 1);
      expected.insert(index);
    }
  }
  ASSERT_THAT(expected, testing::Not(IsEmpty()));
  EXPECT_EQ(open(), "");
  EXPECT_THAT(lost(), testing::ElementsAreArray(expected));
}

TEST_F(Poison, ThatCannotBeClearedKeepsThePoolClosedUntilItCan) {
  poison(file);
  faults().can_clear = false;
  EXPECT_THAT([&] { fsck(true); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot clear")));
  EXPECT_NE(open(), "");
  faults().can_clear = true;
  EXPECT_TRUE(fsck(true).repaired);
}

TEST_F(Poison, IsLeftAloneWhileProgramsAreAttached) {
  Faults& listed = faults();
  const PageNumber page = data(3);
  const Client client(pool);
  listed.poisoned.insert(page);
  require(kill(static_cast<pid_t>(client.pool().status()->daemon_pid), SIGKILL) == 0, "kill");
  {
    auto opened = arckfs_internal::hosted::PoolFile::open(pool.medium());
    ASSERT_TRUE(arckfs_internal::controller::take_over(*opened));
    EXPECT_TRUE(arckfs_internal::admin::open_storage(*opened).ok());
  }
  EXPECT_EQ(owner(page).role, ARCKFS_DATA);
}

// Of the three pages, one has current lines in both copies, one in the shadow alone, and one at
// home.
TEST_F(Poison, InAWriteThatWasNotSettledLosesOnlyPagesThatHadCurrentLinesThere) {
  for (const bool shadows : {true, false}) {
    const int64_t first = shadows ? 0 : 10;
    cut_power_after([&](const Client& client) {
      const arck::File f = client.open("d/f");
      const Edits edits{{first * kPage, pattern(2, 100)},
                        {(first + 1) * kPage, pattern(3, kPage)},
                        {(first + 2) * kPage, pattern(4, 64)},
                        {(first + 2) * kPage, pattern(5, 64)}};
      for (const auto& [offset, bytes] : edits) write_at(f, offset, bytes);
      text = edited(text, edits);
    });
    for (int64_t index = first; index < first + 3; ++index) {
      poison(arckfs_internal::low_half(inode(file).direct[index].pages >> (shadows ? 32 : 0)));
    }
    EXPECT_NE(open(), "");
    EXPECT_TRUE(fsck(true).repaired);
  }
  EXPECT_THAT(lost(), ElementsAre(0, 1, 10, 12));
}

TEST_F(Poison, InADirectoryThatWasBeingWrittenRollsItBack) {
  cut_power_after([](const Client& client) {
    client.root().rename("d/other", client.root(), "d/renamed").value();
  });
  poison(inode(directory).direct[0].pages);
  EXPECT_THAT(refuse_and_repair("names in \"/d\"").problems, Contains(HasSubstr("rolled back")));
  pool.expect_rollbacks(1);
  EXPECT_EQ(Client(pool).list("d"), (Names{"f", "other"}));
}

TEST_F(Poison, InACheckpointLosesNothing) {
  cut_power_after([&](const Client& client) {
    write_at(client.open("d/f"), 10, "changed");
    text.replace(10, 7, "changed");
  });
  poison(owner(file).link);
  refuse_and_repair("a checkpoint");
  EXPECT_THAT(lost(), IsEmpty());
}

TEST_F(Poison, InATableAfterAPowerCutLosesNoWrite) {
  const arckfs_geometry places = geometry();
  for (const uint32_t page : {places.state, places.clients, places.leases, places.journal,
                              places.bitmaps, places.owners, places.inodes + file / 64}) {
    SCOPED_TRACE(page);
    cut_power_after([&](const Client& client) {
      const arck::File f = client.open("d/f");
      const Edits edits{{10, pattern(page, 100)}, {std::ssize(text), pattern(page, 2 * kPage)}};
      for (const auto& [offset, bytes] : edits) write_at(f, offset, bytes);
      text = edited(text, edits);
    });
    poison(page);
    refuse_and_repair("part of the tables");
    EXPECT_THAT(lost(), IsEmpty());
  }
}

TEST_F(Poison, AnywhereAfterAPowerCutNeverMakesUpData) {
  Random random(test_seed());
  for (uint64_t round = scaled(4, 600); round != 0 && !HasFailure(); --round) {
    faults().poisoned.clear();
    format(pool.medium(), {.bytes = 16 * kMiB, .persistence = Persistence::kFlush});
    Client(pool).mkdir("d");
    Client(pool).create("d/f", text);
    std::string changed = text;
    cut_power_after([&](const Client& client) {
      client.create("d/new", text);
      const arck::File f = client.open("d/f");
      for (int writes = 0; writes < 20; ++writes) {
        const Edit edit{static_cast<off_t>(random.below(text.size() - 2 * kPage)),
                        pattern(random.next(), random.between(1, 2 * kPage))};
        write_at(f, edit.offset, edit.data);
        changed = edited(changed, {edit});
      }
    });
    std::map<uint8_t, std::vector<PageNumber>> by_role;
    const arckfs_geometry places = geometry();
    for (uint32_t page = ARCKFS_FIRST_USABLE; page < places.state; page += page < 1200 ? 1 : 99) {
      by_role[read<arckfs_owner>(places.owners, page).role].push_back(PageNumber{page});
    }
    for (uint64_t left = random.between(1, 4); left != 0; --left) {
      poison(random.pick(random.pick(by_role).second));
    }
    const auto report = fsck(true);
    EXPECT_EQ(open(), "");
    const Client client(pool);
    const uint64_t rollbacks = client.pool().status()->rollbacks;
    pool.expect_rollbacks(rollbacks);
    // A rollback leaves the data from before the writes.
    if (client.exists("d/f") && rollbacks == 0) lost_in(client.open("d/f"), changed);
    if (client.exists("d/new")) lost_in(client.open("d/new"), text);
  }
}

}  // namespace
}  // namespace arckfs_test
