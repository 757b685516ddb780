// Three processes, on ArckFS, KVFS and FPFS, share one tree and agree with a model.
//
// Each process draws the same operations from one seed, and applies them all to its own copy of the
// model. The one whose turn it is also does the operation on the pool, and compares.
#include <semaphore.h>

#include <deque>
#include <filesystem>
#include <map>

#include "tests/customfs/scene.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

enum Libfs { kArckfs, kKvfs, kFpfs, kPlayers };

// Files and directories never have the same names. The root also has a symbolic link, "link".
struct Directory {
  Directory* parent = nullptr;
  std::map<std::string, Directory*> directories;
  std::map<std::string, std::string> files;

  bool holds(const Directory* other) const {
    while (other != nullptr && other != this) other = other->parent;
    return other != nullptr;
  }
  bool empty() const { return directories.empty() && files.empty(); }
};

struct Place {
  std::string path;      // ends with a slash
  Directory* directory;  // null if the path leads nowhere
};

struct Turns {
  std::array<sem_t, kPlayers> of_player;
};

class Player {
 public:
  Player(Libfs libfs, const TempPool& pool, uint64_t seed)
      : libfs_(libfs),
        client_(client_on(libfs == kFpfs ? "fpfs" : "arckfs", pool)),
        random_(seed) {}

  void play(uint64_t steps, Turns& turns) {
    Libfs turn = kArckfs;
    for (uint64_t step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      if (random_.one_in(4)) {
        const auto next = static_cast<Libfs>(random_.below(kPlayers));
        if (turn == libfs_) sem_post(&turns.of_player.at(next));
        if (next == libfs_) TEMP_FAILURE_RETRY(sem_wait(&turns.of_player.at(next)));
        turn = next;
      }
      acting_ = turn == libfs_;
      const Place place = some_place();
      SCOPED_TRACE(testing::Message()
                   << "step " << step << ", player " << turn << ", " << place.path);
      (this->*random_.pick({&Player::get, &Player::get, &Player::get, &Player::get, &Player::set,
                            &Player::set, &Player::set, &Player::edit, &Player::remove,
                            &Player::list, &Player::move_file, &Player::reshape}))(place);
    }
    EXPECT_GT(values_read_, 0);
  }

 private:
  const arck::File& root() const { return client_.root(); }

  Directory* resolve(const std::filesystem::path& path) {
    Directory* at = &tree_.front();
    for (const std::string name : path.relative_path()) {
      if (at == nullptr || name.empty()) break;
      if (name == "..") {
        if (at->parent != nullptr) at = at->parent;
      } else if (name == "link") {
        at = link_.empty() ? nullptr : resolve(link_);
      } else {
        at = at->directories.contains(name) ? at->directories[name] : nullptr;
      }
    }
    return at;
  }

  // Usually one that is there.
  Place some_place() {
    for (;;) {
      std::string path = random_.one_in(5) ? "/link/" : "/";
      for (uint64_t depth = random_.below(4); depth > 0; --depth) {
        path += random_.pick({"a/", "a/", "a/", "b/", "b/", "../"});
      }
      Directory* directory = resolve(path);
      if (directory != nullptr || random_.one_in(6)) return {path, directory};
    }
  }
  std::string some_key() { return random_.pick({"f", "g", "h"}); }
  std::string some_value() {
    const uint64_t bytes = random_.below(random_.pick({100U, 100U, 5000U, 40000U}));
    return pattern(random_.next(), bytes);
  }

  static std::string* file(const Place& place, const std::string& key) {
    if (place.directory == nullptr || !place.directory->files.contains(key)) return nullptr;
    return &place.directory->files[key];
  }

  // Null unless KVFS is to serve this place. A store stays open, wherever its directory goes.
  const arck::Kv* store(const Place& place) {
    if (libfs_ != kKvfs || place.directory == nullptr) return nullptr;
    arck::Kv& kv = stores_[place.directory];
    if (!kv) kv = store_at(client_, place.path);
    return &kv;
  }

  void get(const Place& place) {
    const std::string key = some_key();
    if (!acting_) return;
    const std::string* expected = file(place, key);
    const arck::Kv* kv = store(place);
    const std::string got = kv != nullptr ? value_of(*kv, key) : file_at(root(), place.path + key);
    EXPECT_TRUE(got == (expected != nullptr ? *expected : "ENOENT")) << "get " << key;
    if (expected != nullptr) ++values_read_;
  }

  void set(const Place& place) {
    const std::string key = some_key();
    const std::string value = some_value();
    if (place.directory != nullptr) place.directory->files[key] = value;
    if (!acting_) return;
    if (const arck::Kv* kv = store(place)) {
      EXPECT_OK(kv->set(key, value));
    } else if (place.directory != nullptr) {
      client_.create(place.path + key, value);
    } else {
      EXPECT_FAILS(root().open(place.path + key, O_RDWR | O_CREAT), ENOENT);
    }
  }

  void edit(const Place& place) {
    const std::string key = some_key();
    const std::string part = some_value() + '!';
    std::string* value = file(place, key);
    if (value == nullptr) return;
    const size_t offset = random_.below(value->size() + 1);
    value->replace(offset, part.size(), part);
    if (acting_) write_at(client_.open(place.path + key), static_cast<off_t>(offset), part);
  }

  void remove(const Place& place) {
    const std::string key = some_key();
    const bool found = place.directory != nullptr && place.directory->files.erase(key) != 0;
    if (!acting_) return;
    const arck::Kv* kv = store(place);
    EXPECT_FAILS(kv != nullptr ? kv->remove(key) : root().unlink(place.path + key),
                 found ? 0 : ENOENT);
  }

  void list(const Place& place) {
    if (!acting_ || place.directory == nullptr) return;
    const arck::Kv* kv = store(place);
    Names names;
    if (kv == nullptr) {
      for (const auto& entry : place.directory->directories) names.push_back(entry.first);
    }
    for (const auto& entry : place.directory->files) names.push_back(entry.first);
    if (kv == nullptr && place.directory == &tree_.front() && !link_.empty()) {
      names.emplace_back("link");
    }
    EXPECT_EQ(kv != nullptr ? keys_of(*kv) : client_.list(place.path), names);
  }

  void move_file(const Place& from) {
    const Place to = some_place();
    const std::string old_key = some_key();
    const std::string new_key = some_key();
    const bool possible = file(from, old_key) != nullptr && to.directory != nullptr;
    if (possible) {
      auto moved = from.directory->files.extract(old_key);
      to.directory->files[new_key] = moved.mapped();
    }
    if (!acting_) return;
    EXPECT_FAILS(root().rename(from.path + old_key, root(), to.path + new_key),
                 possible ? 0 : ENOENT);
  }

  // Makes, removes or moves a directory, or points the link elsewhere.
  void reshape(const Place& place) {
    if (random_.one_in(5)) return relink();
    if (place.directory == nullptr) return;
    const std::string name = random_.pick({"a", "b"});
    const std::string path = place.path + name;
    auto& siblings = place.directory->directories;
    if (!siblings.contains(name)) {
      siblings[name] = &tree_.emplace_back(Directory{place.directory, {}, {}});
      if (acting_) client_.mkdir(path);
    } else if (random_.one_in(2)) {
      move_directory(place, name);
    } else if (siblings[name]->directories.empty()) {
      if (acting_) {
        for (const auto& entry : siblings[name]->files)
          root().unlink(path + '/' + entry.first).value();
        root().unlink(path, AT_REMOVEDIR).value();
      }
      stores_.erase(siblings[name]);
      siblings.erase(name);
    }
  }

  void move_directory(const Place& from, const std::string& old_name) {
    const Place to = some_place();
    const std::string new_name = random_.pick({"a", "b"});
    Directory* moved = from.directory->directories[old_name];
    if (to.directory == nullptr || moved->holds(to.directory)) return;
    Directory*& target = to.directory->directories[new_name];
    const bool possible = target == nullptr || target == moved || target->empty();
    if (acting_) {
      EXPECT_FAILS(root().rename(from.path + old_name, root(), to.path + new_name),
                   possible ? 0 : ENOTEMPTY);
    }
    if (!possible || target == moved) return;
    target = moved;
    moved->parent = to.directory;
    from.directory->directories.erase(old_name);
  }

  void relink() {
    link_ = random_.pick({"a", "b", "/a/a", "a/b", "b/a/.."});
    if (!acting_) return;
    root().symlink(link_, "next").value();
    root().rename("next", root(), "link").value();
  }

  const Libfs libfs_;
  const Client client_;
  std::map<const Directory*, arck::Kv> stores_;
  Random random_;
  std::deque<Directory> tree_{1};  // the root first; never shrinks, so an address is an identity
  std::string link_;
  bool acting_ = false;
  int values_read_ = 0;
};

TEST(OneTree, ThreeLibfsesAgreeWithAModel) {
  const uint64_t seed = test_seed();
  const uint64_t steps = on_device() ? scaled(1000, 10000) : scaled(8000, 200000);
  const TempPool pool({.bytes = scaled(64, 256) * kMiB, .persistence = Persistence::kFlush});
  const Shared<Turns> turns;
  for (sem_t& turn : turns->of_player) sem_init(&turn, 1, 0);
  const Shared<std::atomic<int>> finished;

  std::deque<Child> players;
  for (const Libfs libfs : {kArckfs, kKvfs, kFpfs}) {
    players.emplace_back([&] {
      Player(libfs, pool, seed).play(steps, *turns);
      if (HasFailure()) return;
      ++*finished;
      wait_until([&] { return *finished == kPlayers; });
    });
  }
  wait_until([&] { return !std::ranges::all_of(players, &Child::running); });
  EXPECT_EQ(*finished, kPlayers);
  for (Child& player : players) *finished == kPlayers ? player.join() : player.kill();
}

}  // namespace
}  // namespace arckfs_test
