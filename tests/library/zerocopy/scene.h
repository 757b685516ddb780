// What the tests of snapshots, patches, batches, views, nodes and cursors share.
#pragma once

#include <optional>

#include "tests/library/fixture.h"
#include "tests/support/edits.h"

// Says where two long strings first differ, and prints neither.
#define EXPECT_BYTES(found, expected) EXPECT_EQ(::arckfs_test::difference(found, expected), "")

namespace arckfs_test {

inline constexpr int64_t kPage = 4 * kKiB;

// Empty if there is none.
std::string difference(std::string_view found, std::string_view expected);

// The signal that a store there raises, or zero.
int signal_from_store(const void* at);

// The pool's bytes, behind the back of its controller.
class RawPool {
 public:
  explicit RawPool(const TempPool& pool);
  ~RawPool();
  RawPool(const RawPool&) = delete;
  RawPool& operator=(const RawPool&) = delete;

  char* page(uint64_t number) const { return base_ + number * kPage; }
  // The pages that hold the first 4 KiB of `data`.
  std::vector<char*> find(std::string_view data) const;

 private:
  char* base_;
};

// A way to change a file "f" in the root, which holds at least three pages.
struct Change {
  const char* name;
  std::function<void(const Client&)> make;
};
// Those that change its bytes or size, and those that take its name.
std::vector<Change> changes_of_data();
std::vector<Change> changes_of_name();

// A pool that is quick to fill.
struct Scene : testing::Test {
  static constexpr int64_t kPoolBytes = 16 * kMiB;

  // How large a file the client could write now. Finding out overwrites every free page.
  static int64_t room(const Client& client);

  // Spoils the index of a file that `writer` has open for writing, and has that rolled back.
  void roll_back(const arck::File& writer);
  // With the clients still attached.
  void replace_verifier() const;

  TempPool pool{{.bytes = kPoolBytes, .mode = 0666}};
  Client one{pool};
  Client two{pool};

 private:
  uint64_t rollbacks_ = 0;
};

}  // namespace arckfs_test
