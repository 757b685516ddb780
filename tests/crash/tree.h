// All that a program can see of a pool, in a form that can be compared.
#pragma once

#include <arckfs/arckfs.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace arckfs_test {

struct Tree {
  struct File {
    mode_t mode = 0;
    uid_t uid = 0;
    gid_t gid = 0;
    uint64_t links = 0;
    uint64_t size = 0;
    uint64_t device = 0;
    uint64_t content = 0;    // the sum of hash_page() over its pages, and of hash_xattr()
    std::string first_name;  // of those that it has, in order
    bool operator==(const File&) const = default;
  };

  std::map<std::string, File> files;      // by path from the root, which is left out
  std::map<std::string, int64_t> mtimes;  // in seconds; a model lists only those that are durable
  uint64_t rollbacks = 0;
  // The files in lost+found, without their names. A cut in a rollback may leave only some of those
  // that a model lists.
  std::vector<File> salvage;
};

// Zero for a page of zeros, so that it equals a hole. `bytes` stops at the end of the file.
uint64_t hash_page(uint64_t index, std::span<const char> bytes);
uint64_t hash_xattr(const std::string& name, const std::string& value);

// Throws a Violation if the call that gave `result` failed.
int64_t must(int64_t result, const char* call, const std::string& path = "");

struct CloseFile {
  void operator()(arckfs_file* file) const { arckfs_close(file); }
};
using OpenFile = std::unique_ptr<arckfs_file, CloseFile>;
OpenFile open_file(arckfs_file* directory, const std::string& path, int flags, mode_t mode = 0);

Tree read_tree(arckfs* fs, arckfs_file* root);

std::optional<Tree::File> file_at(const Tree& tree, const std::string& path);

bool matches(const Tree& expected, const Tree& found);
// A line for each reason why they do not match.
std::string differences(const Tree& expected, const Tree& found);

// A path with its long names cut short.
std::string brief(const std::string& path);

}  // namespace arckfs_test
