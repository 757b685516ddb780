// What a tree should be after each call. It shares no code with the product.
#pragma once

#include "tests/crash/tree.h"

namespace arckfs_test {

// Paths lead through no symbolic link. A call that should fail returns false and changes nothing.
class Model {
 public:
  struct Inode {
    void write(uint64_t offset, std::string_view bytes);
    void resize(uint64_t new_size);
    void punch(uint64_t offset, uint64_t bytes);

    mode_t mode = 0;
    uid_t uid = 0;
    gid_t gid = 0;
    uint64_t device = 0;
    uint64_t size = 0;
    std::map<uint64_t, std::string> pages{};
    std::optional<int64_t> durable_mtime{};
    std::map<std::string, std::string> xattrs{};
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;

  // Null if there is none.
  std::shared_ptr<Inode> find(const std::string& path) const;

  bool add(const std::string& path, std::shared_ptr<Inode> inode);
  bool link(const std::string& from, const std::string& to);
  bool remove(const std::string& path, bool directory);
  bool rename(const std::string& from, const std::string& to);
  bool exchange(const std::string& one, const std::string& other);

  // A rollback restores names, and leaves the files that they lead to as they are.
  void checkpoint() { checkpoint_ = names_; }
  void roll_back();

  Tree tree() const;

 private:
  bool can_hold(const std::string& path) const;
  bool has_children(const std::string& path) const;

  Names names_;
  Names checkpoint_;
  uint64_t rollbacks_ = 0;
  std::vector<Tree::File> salvage_;
};

}  // namespace arckfs_test
