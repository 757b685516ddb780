// One client of a pool, with the shorthand that tests need. Whatever fails here throws.
#pragma once

#include <gtest/gtest.h>

#include <arckfs/arckfs.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/temp_pool.h"

// For an arck::Result.
#define ASSERT_OK(result) ASSERT_EQ(::arckfs_test::error_name((result).error()), "OK")
#define EXPECT_OK(result) EXPECT_FAILS(result, 0)
#define EXPECT_FAILS(result, code) \
  EXPECT_EQ(::arckfs_test::error_name((result).error()), ::arckfs_test::error_name(code))

namespace arckfs_test {

using Names = std::vector<std::string>;

// "ENOENT" for ENOENT, and "OK" for zero.
std::string error_name(int code);

// Bytes that depend on the seed and on their position, none of them zero.
std::string pattern(uint64_t seed, size_t bytes);

// Up to `bytes` from `offset`, in one call.
std::string read_at(const arck::File& file, off_t offset, size_t bytes);
std::string contents(const arck::File& file);
// Sorted, without "." and "..".
Names names_in(const arck::File& directory);
// All of `data`, in one call.
void write_at(const arck::File& file, off_t offset, std::string_view data);
void write_next(const arck::File& file, std::string_view data);

class Client {
 public:
  // The last two are those of arckfs_options.
  explicit Client(const TempPool& pool, uint64_t flags = 0, const char* trust_group = nullptr);

  const arck::Pool& pool() const { return pool_; }
  const arck::File& root() const { return root_; }

  arck::File open(const std::string& path, int flags = O_RDWR) const;
  // Creates the file or empties it, and leaves it open for reading and writing.
  arck::File create(const std::string& path, std::string_view data = "") const;
  void mkdir(const std::string& path) const;
  std::string read(const std::string& path) const;
  struct stat stat(const std::string& path) const;
  bool exists(const std::string& path) const;
  Names list(const std::string& path) const { return names_in(open(path, O_PATH)); }

 private:
  arck::Pool pool_;
  arck::File root_;
};

// A client on that LibFS. Only while there is one thread.
Client client_on(const char* libfs, const TempPool& pool, uint64_t flags = 0,
                 const char* trust_group = nullptr);

}  // namespace arckfs_test
