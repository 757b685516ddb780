// Snapshots, patches, batches and cursors are whole, whatever other threads and clients are doing.
#include <deque>

#include "tests/library/concurrent/race.h"
#include "tests/support/edits.h"

namespace arckfs_test {
namespace {

// A version of a file is one byte over and over, and that byte gives its size.
std::string version(uint64_t number) {
  const uint64_t byte = 1 + number % 120;
  return std::string(1 + byte * 2731 % ARCKFS_CURSOR_BYTES, static_cast<char>(byte));
}

bool is_whole(std::string_view text) { return !text.empty() && text == version(text[0] - 1); }

bool is_uniform(std::string_view text) { return text.substr(1) == text.substr(0, text.size() - 1); }

class ZeroCopyRaces : public Race {
 protected:
  using Step = std::function<void(uint64_t round)>;
  using Role = std::function<Step(const Client&, const arck::File&)>;

  // Two writers and two readers of "f". None stops until each has taken its share of steps.
  void contest(const Role& writer, const Role& reader) {
    std::atomic<int> behind = kRacers;
    race([&](const Client& client, int racer) {
      const arck::File file = client.open("f");
      const Step step = (racer < 2 ? writer : reader)(client, file);
      const uint64_t share = rounds(on_device() ? 30 : 300);
      for (uint64_t round = 0; behind > 0 && !HasFailure(); ++round) {
        step(2 * round + racer % 2);
        if (round == share) --behind;
        if (round > share) std::this_thread::yield();
      }
    });
  }

  // Keeps the last few snapshots, and checks each when it is taken and when it ends.
  static Role peeker(bool (*holds)(std::string_view)) {
    return [=](const Client&, const arck::File& file) {
      auto kept = std::make_shared<std::deque<std::pair<arck::Snapshot, std::string>>>();
      return [=, &file](uint64_t) {
        ASSERT_TRUE(holds(read_at(file, 0, kMiB)));
        arck::Snapshot snapshot = peek(file);
        std::string seen(snapshot.text());
        ASSERT_TRUE(holds(seen));
        kept->emplace_back(std::move(snapshot), std::move(seen));
        ASSERT_TRUE(kept->front().first.text() == kept->front().second);
        if (kept->size() == 4) kept->pop_front();
      };
    };
  }
};

INSTANTIATE_TEST_SUITE_P(Between, ZeroCopyRaces, Race::both_ways(), Race::names());

TEST_P(ZeroCopyRaces, ABatchAndItsSizeAreSeenTogether) {
  host().create("f", version(0));
  contest(
      [](const Client&, const arck::File& file) {
        return [&](uint64_t round) {
          const std::string text = version(round);
          const off_t third = std::ssize(text) / 3;
          const Edits edits{{2 * third, text.substr(2 * third)},
                            {0, text.substr(0, third + 1)},
                            {third, text.substr(0, third)}};
          ASSERT_OK(file.write_batch(ranges_of(edits), std::ssize(text)));
        };
      },
      peeker(is_whole));
}

// The ranges lie under different range locks, and the writers give them in opposite orders.
TEST_P(ZeroCopyRaces, FarRangesOfABatchOrAViewAreSeenTogether) {
  constexpr off_t kFar = 600 * kKiB;
  ASSERT_OK(host().create("f").truncate(kFar + 1));
  contest(
      [](const Client&, const arck::File& file) {
        auto view = std::make_shared<arck::View>(file.view(0, kFar + 1).value());
        return [&, view](uint64_t round) {
          const auto byte = static_cast<char>(round);
          if (round % 2 == 0) return file.write_batch({{kFar, &byte, 1}, {0, &byte, 1}}).value();
          view->data()[0] = view->data()[kFar] = byte;
          ASSERT_OK(view->msync());
        };
      },
      [](const Client&, const arck::File& file) {
        return [&](uint64_t) {
          const std::string seen = read_at(file, 0, kFar + 1);
          ASSERT_EQ(seen.front(), seen.back());
        };
      });
}

TEST_P(ZeroCopyRaces, PatchesAndWritesAreSeenWhole) {
  constexpr size_t kBytes = 300 * kKiB + 1;
  host().create("f", std::string(kBytes, 'x'));
  contest(
      [](const Client& client, const arck::File& file) {
        return [&](uint64_t round) {
          const std::string data(kBytes, static_cast<char>(round));
          round % 3 == 0 ? write_at(file, 0, data) : patch_at(client, file, 0, data);
        };
      },
      peeker(is_uniform));
}

TEST_P(ZeroCopyRaces, ACursorReadsAWholeValueOrIsStale) {
  host().create("f", version(0));
  contest(
      [](const Client& client, const arck::File&) {
        return [&](uint64_t round) {
          const std::string text = version(round);
          if (round % 7 != 0) return set_value(client, node_of(client.open("f")), text).value();
          const std::string draft = "draft" + std::to_string(round % 2);
          client.create(draft, text);
          ASSERT_OK(client.root().rename(draft, client.root(), "f"));
        };
      },
      [](const Client& client, const arck::File&) {
        return [&, cursor = arckfs_cursor{}](uint64_t) mutable {
          const auto found = read_through(client, cursor);
          if (found.error() != ESTALE) {
            ASSERT_TRUE(is_whole(found.value()));
            return;
          }
          cursor = cursor_on(client, "f");
        };
      });
}

TEST_P(ZeroCopyRaces, AFileIsNeverSeenWithoutTheContentsThatItWasCreatedWith) {
  std::atomic<int> made = 0;
  race([&](const Client& client, int racer) {
    const arckfs_node root = node_of(client.root());
    for (int round = 0; round < rounds(100); ++round) {
      const std::string name = std::to_string(round);
      const std::string text = version(round + racer);
      const auto created = outcome(arckfs_node_create(client.pool().get(), root, name.c_str(), 0644,
                                                      text.data(), text.size(), nullptr));
      if (created.error() != EEXIST) created.value();
      made += created ? 1 : 0;
      ASSERT_TRUE(is_whole(client.read(name)));
    }
  });
  EXPECT_EQ(made, rounds(100));
}

TEST_P(ZeroCopyRaces, NoPageIsInTwoBuffers) {
  race([&](const Client& client, int racer) {
    const arck::File file = client.create(std::to_string(racer));
    for (int round = 0; round < rounds(200); ++round) {
      const std::string data = pattern(round * kRacers + racer, 1 + round * 7919 % 50'000);
      arck::Buffer buffer = buffer_of(client, round, data);
      buffer_of(client, 0, data);
      if (round % 16 == racer) file.commit().value();
      ASSERT_OK(buffer.patch(file, data.size(), round));
      ASSERT_TRUE(read_at(file, round, data.size()) == data);
    }
  });
}

}  // namespace
}  // namespace arckfs_test
