// Two clients make random calls of every kind on a few files, and agree with a model throughout.
#include <deque>
#include <map>

#include "tests/library/zerocopy/scene.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

// A client, and what it keeps from one step to the next.
struct Party {
  struct Peeked {
    arck::Snapshot snapshot;
    std::string expected;
  };
  struct Prepared {
    arck::Buffer buffer;
    Edit edit;
  };

  explicit Party(const TempPool& pool) : client(pool) {}

  Client client;
  std::deque<Peeked> snapshots;
  std::deque<Prepared> buffers;
  std::map<std::string, arckfs_cursor> cursors;
};

class Mix {
 public:
  Mix(const TempPool& pool, uint64_t seed) : pool_(pool), random_(seed) {
    for (auto& party : parties_) party = std::make_unique<Party>(pool);
  }

  void step() {
    if (random_.one_in(12)) turn_ = 1 - turn_;
    if (random_.one_in(300)) parties_.at(turn_) = std::make_unique<Party>(pool_);
    if (random_.one_in(300)) in_child([] {});
    name_ = random_.pick({"a", "a", "b", "c"});
    if (!model_.contains(name_)) return create();
    const arck::File file = client().open(name_);
    (this->*random_.pick({&Mix::write, &Mix::write, &Mix::truncate, &Mix::batch, &Mix::batch,
                          &Mix::patch, &Mix::patch, &Mix::sync_view, &Mix::replace, &Mix::take,
                          &Mix::take, &Mix::commit, &Mix::lose_name}))(file);
    check();
  }

  void empty_the_pool() {
    for (const auto& [name, text] : model_) {
      for (const auto& party : parties_) EXPECT_BYTES(party->client.read(name), text) << name;
      ASSERT_OK(client().root().unlink(name));
    }
  }

 private:
  static constexpr size_t kMostSnapshots = 5;

  Party& party() const { return *parties_.at(turn_); }
  const Client& client() const { return party().client; }
  std::string& text() { return model_[name_]; }

  // Mostly in the first few pages, and often at the edge of a line or page.
  off_t any_offset() {
    const uint64_t base = random_.one_in(20) ? 504 * kKiB : 0;
    const auto unit = random_.pick<uint64_t>({1, 1, 64, kPage});
    return static_cast<off_t>(base + random_.below(10 * kPage) / unit * unit);
  }
  std::string any_data() {
    const uint64_t most = random_.pick<uint64_t>({130, kPage, 5 * kPage});
    return pattern(random_.next(),
                   random_.one_in(4) ? kPage * random_.between(1, 3) : random_.between(1, most));
  }
  Edit any_edit() { return {any_offset(), any_data()}; }

  void create() {
    text() = any_data();
    EXPECT_EQ(arckfs_node_create(client().pool().get(), node_of(client().root()), name_.c_str(),
                                 0644, text().data(), text().size(), nullptr),
              0);
  }

  void write(const arck::File& file) {
    const Edit edit = any_edit();
    write_at(file, edit.offset, edit.data);
    text() = edited(text(), {edit});
  }

  void truncate(const arck::File& file) {
    const off_t size = any_offset();
    const bool allocating = size > std::ssize(text()) && random_.one_in(2);
    ASSERT_OK(allocating ? file.fallocate(0, 0, size) : file.truncate(size));
    text().resize(size);
  }

  void batch(const arck::File& file) {
    Edits edits(random_.below(6));
    off_t end = 0;
    for (Edit& edit : edits) {
      edit = any_edit();
      end = std::max(end, edit.offset + std::ssize(edit.data));
    }
    const auto size = random_.pick<off_t>({ARCKFS_KEEP_SIZE, end, std::max(end, any_offset())});
    ASSERT_OK(file.write_batch(ranges_of(edits), size));
    text() = edited(text(), edits, size);
  }

  // The buffer may have been filled many steps ago.
  void patch(const arck::File& file) {
    std::deque<Party::Prepared>& buffers = party().buffers;
    Edit next = any_edit();
    buffers.push_back({buffer_of(client(), next.offset, next.data), std::move(next)});
    if (buffers.size() < 3) return;
    auto [buffer, edit] = std::move(buffers.front());
    buffers.pop_front();
    if (random_.one_in(10)) return;
    if (random_.one_in(5)) edit.offset = any_offset();
    if (random_.one_in(5)) edit.data.resize(random_.between(1, edit.data.size()));
    ASSERT_OK(buffer.patch(file, edit.data.size(), edit.offset));
    text() = edited(text(), {edit});
  }

  void sync_view(const arck::File& file) {
    if (text().empty()) return;
    const size_t start = random_.below(text().size());
    const size_t bytes = random_.between(1, text().size() - start);
    arck::View view = file.view(static_cast<off_t>(start), bytes).value();
    for (uint64_t stores = random_.below(5); stores > 0; --stores) {
      const size_t at = random_.below(bytes);
      const std::string data = any_data().substr(0, bytes - at);
      data.copy(view.data() + at, data.size());
      text().replace(start + at, data.size(), data);
    }
    ASSERT_OK(view.msync());
  }

  void replace(const arck::File& file) {
    text() = any_data();
    ASSERT_OK(set_value(client(), node_of(file), text()));
  }

  void take(const arck::File& file) {
    std::deque<Party::Peeked>& snapshots = party().snapshots;
    const size_t offset = random_.one_in(2) ? 0 : random_.below(text().size() + 1);
    const size_t bytes = random_.one_in(2) ? kMiB : random_.below(3 * kPage);
    snapshots.push_back(
        {peek(file, static_cast<off_t>(offset), bytes), text().substr(offset, bytes)});
    // Often leaves none, so that files also pass from one data policy to another.
    const size_t kept = random_.one_in(6) ? 0 : kMostSnapshots;
    while (snapshots.size() > kept) {
      snapshots.erase(snapshots.begin() + static_cast<int>(random_.below(snapshots.size())));
    }
  }

  void commit(const arck::File& file) { ASSERT_OK(file.commit()); }

  void lose_name(const arck::File&) {
    const std::string to = random_.pick({"a", "b", "c"});
    const arck::File& root = client().root();
    ASSERT_OK(to == name_ ? root.unlink(name_) : root.rename(name_, root, to));
    model_[to] = text();
    model_.erase(name_);
  }

  // Takes no lease from the other client.
  void check() {
    for (const auto& each : parties_) {
      for (const auto& [snapshot, expected] : each->snapshots) {
        EXPECT_BYTES(snapshot.text(), expected);
      }
      for (const auto& [name, cursor] : each->cursors) {
        const auto found = read_through(each->client, cursor);
        if (found.error() == ESTALE) continue;
        ASSERT_TRUE(model_.contains(name)) << "a cursor reads the removed " << name;
        EXPECT_BYTES(found.value(), model_[name].substr(0, ARCKFS_CURSOR_BYTES)) << name;
      }
    }
    if (!model_.contains(name_)) return;
    EXPECT_BYTES(client().read(name_), text()) << name_;
    party().cursors[name_] = cursor_on(client(), name_);
  }

  const TempPool& pool_;
  Random random_;
  std::array<std::unique_ptr<Party>, 2> parties_;
  std::map<std::string, std::string> model_;
  size_t turn_ = 0;
  std::string name_;
};

TEST(ZeroCopyMix, AgreesWithAModelAndLosesNoSpace) {
  const uint64_t seed = test_seed();
  const TempPool pool({.bytes = 16 * kMiB, .persistence = Persistence::kFlush});
  const auto run = [&](uint64_t steps) {
    {
      Mix mix(pool, seed);
      for (uint64_t step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
        SCOPED_TRACE("step " + std::to_string(step));
        mix.step();
      }
      mix.empty_the_pool();
    }
    return pool.expect_clean();
  };
  const uint64_t used = run(1);
  EXPECT_EQ(run(scaled(5000, 100'000) / (on_device() ? 10 : 1)), used);
}

}  // namespace
}  // namespace arckfs_test
