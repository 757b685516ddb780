// Races on names and directories.
#include <algorithm>

#include "tests/library/concurrent/race.h"

namespace arckfs_test {
namespace {

using NameRace = Race;
INSTANTIATE_TEST_SUITE_P(Between, NameRace, Race::both_ways(), Race::names());

// 1 for the winner, and 0 for a loser that got one of the errors that a loser may get.
int won(int error, std::initializer_list<int> losing) {
  EXPECT_TRUE(error == 0 || std::ranges::count(losing, error) > 0) << error_name(error);
  return error == 0 ? 1 : 0;
}

TEST_P(NameRace, OneCreatorAndOneRemoverWin) {
  const int names = rounds(1000);
  std::atomic<int> created = 0;
  std::atomic<int> removed = 0;
  race([&](const Client& client, int racer) {
    const arck::File& root = client.root();
    for (int i = 0; i < names; ++i) {
      const std::string name = std::to_string(i);
      created += won(racer == 0 ? root.symlink("target", name).error()
                                : root.open(name, O_WRONLY | O_CREAT | O_EXCL).error(),
                     {EEXIST});
    }
    line_up();
    for (int i = 0; i < names; ++i)
      removed += won(root.unlink(std::to_string(i)).error(), {ENOENT});
  });
  EXPECT_EQ(created, names);
  EXPECT_EQ(removed, names);
  EXPECT_EQ(witness().list("/"), Names{});
}

TEST_P(NameRace, OneRenamerClaimsEachJob) {
  const int jobs = rounds(1000);
  for (int i = 0; i < jobs; ++i) host().create(std::to_string(i));
  std::atomic<int> claimed = 0;
  race([&](const Client& client, int) {
    for (int i = 0; i < jobs; ++i) {
      const std::string job = std::to_string(i);
      claimed += won(client.root().rename(job, client.root(), job + ".taken").error(), {ENOENT});
    }
  });
  EXPECT_EQ(claimed, jobs);
}

TEST_P(NameRace, AnUnlinkedFileSurvivesBeingReopenedAndRecalled) {
  race([&](const Client& client, int racer) {
    const std::string name = std::to_string(racer);
    for (int i = 0; i < rounds(50); ++i) {
      arck::File file = client.create(name, name);
      if (i % 2 == 0) file.commit().value();
      std::jthread remover([&] { EXPECT_OK(client.root().unlink(name)); });
      for (int turn = 0; turn < 200; ++turn) {
        file = file.reopen(O_RDONLY).value();
        ASSERT_EQ(contents(file), name);
        if (turn % 50 == racer) client.root().commit().value();
      }
    }
  });
}

TEST_P(NameRace, CreatorsOfOneNameGetOneFile) {
  race([&](const Client& client, int racer) {
    for (int i = 0; i < rounds(300); ++i) {
      write_at(client.open(std::to_string(i), O_WRONLY | O_CREAT), racer, std::to_string(racer));
    }
  });
  const Client client = witness();
  for (int i = 0; i < rounds(300); ++i) ASSERT_EQ(client.read(std::to_string(i)), "0123");
}

TEST_P(NameRace, AReplacedNameIsNeverMissing) {
  const std::string data = pattern(1, 5000);
  host().mkdir("drafts");
  host().create("current", data);
  race([&](const Client& client, int racer) {
    const std::string draft = racer == 0 ? "draft" : "drafts/draft";
    for (int i = 0; i < rounds(1000); ++i) {
      if (racer < 2) {
        client.create(draft, data);
        ASSERT_OK(client.root().rename(draft, client.root(), "current"));
      } else {
        ASSERT_TRUE(client.read("current") == data);
      }
    }
  });
}

TEST_P(NameRace, MovedFilesAreNeitherLostNorDoubled) {
  const Names directories{"a", "b", "a/c"};
  const Names tokens{"0", "1", "2", "3", "4"};
  for (const std::string& directory : directories) host().mkdir(directory);
  for (const std::string& token : tokens) host().create("a/" + token, token);
  const uint64_t seed = test_seed();
  std::atomic<int> moves = 0;
  race([&](const Client& client, int racer) {
    Random random(seed + static_cast<uint64_t>(racer));
    const auto some_path = [&] {
      const std::string directory = random.pick(directories);
      return directory + '/' + random.pick(tokens);
    };
    for (int i = 0; i < rounds(2000); ++i) {
      const std::string from = some_path();
      moves += won(client.root().rename(from, client.root(), some_path(), RENAME_NOREPLACE).error(),
                   {ENOENT, EEXIST});
    }
  });
  const Client client = witness();
  Names found;
  for (const std::string& directory : directories) {
    const arck::File dir = client.open(directory, O_PATH);
    for (const std::string& name : names_in(dir)) {
      if (name != "c") found.push_back(contents(dir.open(name, O_RDONLY).value()));
    }
  }
  std::ranges::sort(found);
  EXPECT_EQ(found, tokens);
  EXPECT_GT(moves, 0);
}

TEST_P(NameRace, DirectoriesMovedIntoEachOtherMakeNoCycle) {
  for (int racer = 0; racer < kRacers; ++racer) host().mkdir(std::to_string(racer));
  // Each racer moves its directory into the next one's. In every ring, exactly one must fail.
  for (const int ring : {2, kRacers}) {
    std::atomic<int> moves = 0;
    race([&](const Client& client, int racer) {
      const std::string own = std::to_string(racer);
      const int next = racer - racer % ring + (racer + 1) % ring;
      const arck::File target = client.open(std::to_string(next), O_PATH);
      for (int i = 0; i < rounds(60); ++i) {
        line_up();
        const int moved = won(client.root().rename(own, target, own).error(), {EINVAL});
        moves += moved;
        line_up();
        if (moved == 1) {
          ASSERT_OK(target.rename(own, client.root(), own));
        }
      }
    });
    EXPECT_EQ(moves, rounds(60) * (kRacers - kRacers / ring));
    EXPECT_EQ(witness().list("/"), (Names{"0", "1", "2", "3"}));
  }
}

TEST_P(NameRace, ADirectoryIsRemovedOrGainsAFileButNotBoth) {
  std::atomic<int> created = 0;
  race([&](const Client& client, int racer) {
    for (int i = 0; i < rounds(150); ++i) {
      const std::string directory = std::to_string(i);
      if (racer == i % kRacers) client.mkdir(directory);
      line_up();
      if (racer == 0) {
        won(client.root().unlink(directory, AT_REMOVEDIR).error(), {ENOTEMPTY});
      } else {
        const std::string path = directory + '/' + std::to_string(racer);
        created += won(client.root().mknod(path, S_IFREG | 0600).error(), {ENOENT});
      }
    }
  });
  const Client client = witness();
  int found = 0;
  for (const std::string& directory : client.list("/")) {
    EXPECT_EQ(client.list(directory), (Names{"1", "2", "3"}));
    found += kRacers - 1;
  }
  EXPECT_EQ(found, created);
}

TEST_P(NameRace, LastingNamesAreFoundAndListedOnceWhileOthersComeAndGo) {
  Names lasting;
  for (int i = 100; i < 200; ++i)
    host().create(lasting.emplace_back("lasting" + std::to_string(i)));
  race([&](const Client& client, int racer) {
    const auto passing = [&](size_t i) { return std::to_string(racer) + std::string(i, 'p'); };
    for (int round = 0; round < rounds(20); ++round) {
      if (racer < 2) {
        for (size_t i = 0; i < 200; ++i) client.create(passing(i));
        for (size_t i = 0; i < 200; ++i) ASSERT_OK(client.root().unlink(passing(i)));
        continue;
      }
      Names listed = client.list("/");
      std::erase_if(listed, [](const std::string& name) { return name.front() != 'l'; });
      ASSERT_EQ(listed, lasting);
      for (const std::string& name : lasting) ASSERT_TRUE(client.exists(name));
    }
  });
}

TEST_P(NameRace, LinkCountsEqualNames) {
  host().create("f");
  race([&](const Client& client, int racer) {
    const std::string directory = std::to_string(racer % 2);
    won(client.root().mkdir(directory).error(), {EEXIST});
    const std::string own = directory + '/' + std::to_string(racer);
    for (int i = 0; i < rounds(150); ++i) {
      if (i > 0) {
        ASSERT_OK(client.root().unlink(own));
      }
      ASSERT_OK(client.root().link("f", client.root(), own));
      const nlink_t links = client.stat(own).st_nlink;
      ASSERT_TRUE(links >= 2 && links <= 1 + kRacers) << links;
    }
  });
  EXPECT_EQ(witness().stat("f").st_nlink, 1U + kRacers);
}

TEST_P(NameRace, AFileThatIsOpenedAsItIsRemovedStaysWhole) {
  race([&](const Client& client, int racer) {
    const std::string own(3000, static_cast<char>('a' + racer));
    for (int i = 0; i < rounds(500); ++i) {
      const arck::File file = client.open("f", O_RDWR | O_CREAT);
      write_at(file, racer * std::ssize(own), own);
      won(client.root().unlink("f").error(), {ENOENT});
      client.create("other" + std::to_string(racer), "to reuse any page that was freed");
      ASSERT_TRUE(read_at(file, racer * std::ssize(own), own.size()) == own);
      ASSERT_EQ(file.stat()->st_nlink, 0U);
    }
  });
}

}  // namespace
}  // namespace arckfs_test
