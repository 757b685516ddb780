// A store into the pool from outside the library faults, and nothing else notices the key.
#include <arckfs/mman.hpp>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/edits.h"
#include "tests/support/faults.h"
#include "tests/support/inside.h"

namespace arckfs_test {
namespace {

constexpr FormatOptions kSmallPool{.bytes = 16 * kMiB};

std::vector<int> take_every_key() {
  std::vector<int> keys;
  for (int key = 0; (key = pkey_alloc(0, 0)) >= 0;) keys.push_back(key);
  return keys;
}

// The library keeps its key for good, so this must be the first to attach in its process.
TEST(ProtectionKeys, RunningOutIsAnErrorOnlyForWhoeverInsists) {
  NEEDS_PROTECTION_KEYS();
  const TempPool pool(kSmallPool);
  in_child([&] {
    const std::vector<int> keys = take_every_key();
    EXPECT_FAILS(arck::Pool::attach(pool.path(), ARCKFS_PROTECT), ENOSPC);
    EXPECT_NE(arck::Pool::attach_error().find("every protection key"), std::string::npos);
    Client(pool).create("f", "unprotected");

    // One is enough for any number of attachments.
    ASSERT_EQ(pkey_free(keys.back()), 0);
    const Client first(pool, ARCKFS_PROTECT);
    const Client second(pool, ARCKFS_PROTECT);
    EXPECT_EQ(first.read("f"), "unprotected");
    second.create("g", "protected");
  });
}

TEST(ProtectionKeys, AFlagOutranksTheVariable) {
  NEEDS_PROTECTION_KEYS();
  const TempPool pool(kSmallPool);
  in_child([&] {
    uint64_t files = 0;
    const auto signal_with = [&](uint64_t flags, const char* variable) {
      setenv("ARCKFS_PROTECT", variable, 1);
      const Client client(pool, flags);
      const std::string text = pattern(++files, 100);
      client.create(std::to_string(files), text);
      return try_store(pages_with(pool.path(), text).at(0));
    };
    EXPECT_EQ(signal_with(0, ""), SIGSEGV);
    EXPECT_EQ(signal_with(0, "0"), 0);
    EXPECT_EQ(signal_with(ARCKFS_PROTECT, "0"), SIGSEGV);
    EXPECT_EQ(signal_with(ARCKFS_NO_PROTECT, "1"), 0);
    EXPECT_FAILS(arck::Pool::attach(pool.path(), ARCKFS_PROTECT | ARCKFS_NO_PROTECT), EINVAL);
    setenv("ARCKFS_PROTECT", "yes", 1);
    EXPECT_FAILS(arck::Pool::attach(pool.path()), EINVAL);
    EXPECT_EQ(arck::Pool::attach_error(), "the variable ARCKFS_PROTECT must be 0 or 1");
  });
}

class Protected : public testing::Test {
 protected:
  void SetUp() override {
    NEEDS_PROTECTION_KEYS();
    file = client.create("f", text);
    page = pages_with(pool.path(), text).at(0);
  }
  void TearDown() override {
    if (file) {
      EXPECT_TRUE(client.read("f") == text);
    }
  }

  // Each kind of call, with a wild store after it.
  void work_and_stray() const {
    EXPECT_TRUE(contents(file) == text);
    EXPECT_EQ(try_store(page), SIGSEGV);
    EXPECT_TRUE(read_through(client, cursor_on(client, "f")).value() == text);
    client.create("other", "written");
    EXPECT_EQ(try_store(page), SIGSEGV);
    EXPECT_FAILS(file.pwrite("x", 1, INT64_MAX - 1), EFBIG);
    EXPECT_EQ(try_store(page), SIGSEGV);
  }

  static void in_handler(const std::function<void()>& body) {
    static const std::function<void()>* current = nullptr;
    current = &body;
    signal(SIGUSR1, [](int) { (*current)(); });
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_DFL);
  }

  const std::string text = pattern(1, 4096);
  const TempPool pool{kSmallPool};
  const Client client{pool};
  arck::File file;
  char* page = nullptr;
};

TEST_F(Protected, AWildStoreFaultsAndChangesNothing) {
  EXPECT_EQ(try_store(page), SIGSEGV);
  work_and_stray();
}

TEST_F(Protected, ThePoolIsNoBufferForAReadOrASystemCall) {
  const arck::File other = client.create("other", "these bytes must not arrive");
  in_child([&] {
    // The child has a view of its own, and a call that is jumped out of never ends.
    write_at(file, 0, text);
    char* const wild = pages_with(pool.path(), text).at(0);
    EXPECT_EQ(signal_from([&] { static_cast<void>(other.pread(wild, 20, 0)); }), SIGSEGV);
  });
  write_at(file, 0, text);
  const int zeros = open("/dev/zero", O_RDONLY);
  EXPECT_EQ(read(zeros, page, 100), -1);
  EXPECT_EQ(errno, EFAULT);
  close(zeros);
}

TEST_F(Protected, AThreadOrHandlerWithNoRightsCanCall) {
  const arckfs_cursor cursor = cursor_on(client, "f");
  const auto from_nothing = [&] {
    arckfs_internal::cpu::set_rights(arckfs_internal::cpu::kDefaultKeyOnly);
    EXPECT_TRUE(read_through(client, cursor).value() == text);
  };
  std::thread(from_nothing).join();
  in_handler([&] { EXPECT_TRUE(read_through(client, cursor).value() == text); });
  in_handler([&] { work_and_stray(); });
}

TEST_F(Protected, AThreadThatHadEveryRightLosesThisOneAtItsFirstCall) {
  std::thread([&] {
    arckfs_internal::cpu::set_rights(0);
    work_and_stray();
  }).join();
}

// The writer is held up by a source that it cannot read.
TEST_F(Protected, OnlyTheWritingThreadMayStoreAndNotItsHandler) {
  static char* source = nullptr;
  static std::function<void()> meanwhile;
  source = static_cast<char*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const Event stuck;
  const Event tried;
  std::thread bystander([&] {
    stuck.wait();
    EXPECT_EQ(try_store(page), SIGSEGV);
    tried.set();
  });
  meanwhile = [&] {
    EXPECT_EQ(try_store(page), SIGSEGV);
    stuck.set();
    tried.wait();
    mprotect(source, 4096, PROT_READ);
  };
  struct sigaction action {};
  struct sigaction before {};
  action.sa_handler = [](int) { meanwhile(); };
  action.sa_flags = SA_NODEFER;
  sigaction(SIGSEGV, &action, &before);
  client.create("zeros", {source, 4096});
  sigaction(SIGSEGV, &before, nullptr);
  bystander.join();
  EXPECT_EQ(client.read("zeros"), std::string(4096, '\0'));
  munmap(source, 4096);
}

TEST_F(Protected, AForkedChildIsProtectedToo) {
  in_child([&] {
    write_at(file, 0, text);
    page = pages_with(pool.path(), text).at(0);
    work_and_stray();
  });
}

TEST_F(Protected, TheProgramsOwnKeysAreLeftAlone) {
  const int key = pkey_alloc(0, 0);
  ASSERT_GE(key, 0);
  for (const int rights : {PKEY_DISABLE_ACCESS, PKEY_DISABLE_WRITE, 0}) {
    pkey_set(key, rights);
    write_at(file, 0, text);
    EXPECT_TRUE(contents(file) == text);
    EXPECT_EQ(pkey_get(key), rights);
  }
  pkey_free(key);
}

TEST_F(Protected, APluginCannotStore) {
  static std::function<void()> stray;
  int raised = 0;
  const arckfs_libfs plugin{
      sizeof plugin, nullptr, nullptr,
      [](void*, arckfs_walk* walk, arckfs_waypoint* at, const char* path, size_t bytes) {
        stray();
        return walk->follow(walk, at, path, bytes);
      }};
  const arckfs_options options{sizeof options, 0, nullptr, &plugin, nullptr};
  arckfs* fs = nullptr;
  ASSERT_EQ(arckfs_attach(pool.path().c_str(), &options, &fs), 0);
  const arck::Pool custom(fs);
  const arck::File root = custom.root().value();
  const std::string mine = pattern(2, 100);
  write_at(root.open("mine", O_RDWR | O_CREAT).value(), 0, mine);
  const std::vector<char*> pages = pages_with(pool.path(), mine);
  stray = [&] {
    // A jump out of a handler leaves no rights, and the library is in the middle of a call.
    const arckfs_internal::cpu::Rights rights = arckfs_internal::cpu::rights();
    raised = try_store(pages.at(0));
    arckfs_internal::cpu::set_rights(rights);
  };
  ASSERT_OK(root.mkdir("./directory"));
  EXPECT_EQ(raised, SIGSEGV);
}

TEST_F(Protected, WhatIsLentNeedsNoRights) {
  for (const uint64_t flags : {uint64_t{0}, uint64_t{ARCKFS_PROTECT}}) {
    const Client lender(pool, flags);
    const arck::File mapped = lender.create("mapped" + std::to_string(flags), text);
    const arck::File sparse = lender.create("sparse" + std::to_string(flags), text);
    write_at(sparse, 8192, text);
    const arck::Mapping mapping =
        arck::Mapping::map(mapped, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED).value();
    const arck::Snapshot whole = peek(lender.open("f"));
    const arck::Snapshot in_pieces = peek(sparse);
    arck::Buffer buffer = buffer_of(lender, 0, text);
    in_handler([&] {
      EXPECT_TRUE(whole.text() == text);
      EXPECT_TRUE(in_pieces.text().substr(8192) == text);
      mapping.data()[0] = 'm';
      buffer.data()[0] = 'b';
    });
    EXPECT_EQ(read_at(mapped, 0, 1), "m");
    ASSERT_OK(buffer.patch(sparse, 4096, 0));
    EXPECT_EQ(read_at(sparse, 0, 1), "b");
  }
}

TEST_F(Protected, ThereIsNoWayInBesideABuffer) {
  const std::string patched = pattern(3, 4096);
  const arck::File target = client.create("target");
  arck::Buffer buffer = buffer_of(client, 0, patched);
  char* const stale = buffer.data();
  ASSERT_OK(buffer.patch(target, 4096, 0));
  EXPECT_EQ(try_store(stale), SIGSEGV);

  const arck::Buffer held = buffer_of(client, 0, "held");
  const std::vector<char*> pages = pages_with(pool.path(), patched);
  EXPECT_FALSE(pages.empty());
  for (char* const wild : pages) EXPECT_EQ(try_store(wild), SIGSEGV);
  EXPECT_EQ(try_store(held.data() + 4096), SIGSEGV);
  EXPECT_TRUE(contents(target) == patched);
}

}  // namespace
}  // namespace arckfs_test
