// The pool's end of a copy.

#include <arckfs/arckfs.hpp>

#include "tools/transfer/entry.h"

namespace arckfs_internal::tools::transfer {
namespace {

class PoolEntry : public Entry {
 public:
  static Result<Owned> adopt(arck::Result<arck::File> opened, bool freeze) {
    if (!opened) return errno_failure(opened.error());
    return Owned(new PoolEntry(std::move(opened).value(), freeze));
  }

  Result<Owned> open(Name name, int flags) const override {
    return adopt(file_.open(name, flags | O_NOFOLLOW, 0600), freeze_);
  }

  int stat(Name name, struct stat& out) const override {
    return -arckfs_stat(file_.get(), name.c_str(), &out, kNoFollow);
  }

  Result<Identity> identity() const override {
    arckfs_node node{};
    if (const int error = arckfs_node_of(file_.get(), &node)) return errno_failure(-error);
    return Identity{0, node.inode, node.generation};
  }

  Result<libfs::Attributes> attributes() const override {
    return libfs::read_attributes(file_.get());
  }

  Result<std::vector<std::string>> list() const override {
    return list_names([&](char* to, size_t room) { return arckfs_readdir(file_.get(), to, room); });
  }

  Result<std::string> read_link() const override {
    arck::Result<std::string> target = file_.readlink(kItself);
    if (!target && target.error() == EUCLEAN) return Failure{EUCLEAN, "its target is damaged"};
    if (!target) return errno_failure(target.error());
    return std::move(target).value();
  }

  Result<libfs::Attributes> read(libfs::Sink& sink) const override {
    return libfs::read_at_instant(file_.get(), sink, freeze_);
  }

  int make(Name name, mode_t type, dev_t device) const override {
    return (S_ISDIR(type) ? file_.mkdir(name, 0700) : file_.mknod(name, type | 0600, device))
        .error();
  }
  int make_link(Name name, const std::string& target) const override {
    return file_.symlink(target, name).error();
  }
  int link(Name name, const Entry& to, Name new_name) const override {
    return file_.link(name, file_of(to), new_name).error();
  }
  int move(Name name, const Entry& to, Name new_name) const override {
    return file_.rename(name, file_of(to), new_name, RENAME_NOREPLACE).error();
  }
  int remove(Name name, bool directory) const override {
    return file_.unlink(name, directory ? AT_REMOVEDIR : 0).error();
  }

  int write(uint64_t offset, std::string_view bytes) const override {
    return file_.pwrite(bytes.data(), bytes.size(), static_cast<off_t>(offset)).error();
  }
  int resize(uint64_t bytes) const override {
    return file_.truncate(static_cast<off_t>(bytes)).error();
  }
  int set_xattr(const std::string& key, std::string_view value) const override {
    return file_.setxattr(kItself, key, value, 0, kNoFollow).error();
  }
  int set_owner(Name name, uid_t uid, gid_t gid) const override {
    return file_.chown(name, uid, gid, kNoFollow).error();
  }
  int set_mode(Name name, mode_t mode) const override {
    return file_.chmod(name, mode, kNoFollow).error();
  }
  int set_times(Name name, const timespec& accessed, const timespec& modified) const override {
    return file_.utimens(name, accessed, modified, kNoFollow).error();
  }
  int drop_inherited_access() const override { return 0; }

  int close() override { return file_.close().error(); }
  // The copy is durable already. This finds out whether the verifier accepts it.
  int sync() const override { return file_.commit().error(); }

 private:
  PoolEntry(arck::File file, bool freeze) : file_(std::move(file)), freeze_(freeze) {}

  static const arck::File& file_of(const Entry& other) {
    return static_cast<const PoolEntry&>(other).file_;
  }

  arck::File file_;
  const bool freeze_;
};

}  // namespace

Result<Entry::Owned> reach_in_pool(arckfs* pool, bool freeze, const std::string& path) {
  arckfs_file* root = nullptr;
  if (const int error = arckfs_root(pool, &root)) return errno_failure(-error);
  return PoolEntry::adopt(arck::File(root).open(path, O_PATH | O_DIRECTORY), freeze);
}

}  // namespace arckfs_internal::tools::transfer
