// Walks the source without recursion, and builds its copy in a staging directory.
//
// Each file is private until its data is in, and each directory until its contents are. A file with
// several names gets one more in the staging directory, through which the later ones are made: its
// first may by then be in a directory that cannot be searched, or deeper than a path can reach.
#include "tools/transfer/copier.h"

#include <fmt/core.h>

#include "tools/base/messages.h"
#include "tools/transfer/trail.h"

namespace arckfs_internal::tools::transfer {
namespace {

constexpr int kMostOpenings = 4;

// Whether the destination has refused this one file, and may still take others.
bool is_refusal(int code) {
  return code == EPERM || code == EFBIG || code == ENAMETOOLONG || code == EILSEQ ||
         code == EINVAL || code == EEXIST || code == EOPNOTSUPP || code == EMLINK;
}

// Whether this process is short of something, so that the next file would fail too.
bool is_shortage(int code) { return code == EMFILE || code == ENFILE || code == ENOMEM; }

bool is_same_time(const timespec& one, const timespec& other) {
  return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

struct Original {
  Entry::Owned entry;
  struct stat info;
};

// The name may be given to another kind of file between the look and the opening.
Result<Original> open_original(const Entry& directory, const std::string& name) {
  for (int openings = 0; openings < kMostOpenings; ++openings) {
    struct stat info {};
    if (const int error = directory.stat(name, info)) return errno_failure(error);
    const mode_t type = info.st_mode & S_IFMT;
    Result<Entry::Owned> opened = directory.open(name, S_ISDIR(type)   ? O_RDONLY | O_DIRECTORY
                                                       : S_ISREG(type) ? O_RDONLY
                                                                       : O_PATH);
    const int error = opened.ok() ? (*opened)->stat(Entry::kItself, info) : opened.failure().code;
    if (error == 0 && (info.st_mode & S_IFMT) == type) return Original{std::move(*opened), info};
    if (error != 0 && error != ELOOP && error != ENOTDIR && error != ENXIO) {
      return errno_failure(error);
    }
  }
  return Failure{EBUSY, "it kept being replaced"};
}

class FileSink : public libfs::Sink {
 public:
  FileSink(const Entry& file, const std::string& name, Progress& progress)
      : file_(file), name_(name), progress_(progress), bytes_before_(progress.bytes) {}

  bool put(uint64_t offset, std::string_view bytes) override {
    progress_.bytes += bytes.size();
    progress_.show(name_);
    error = Progress::interruption() != 0 ? EINTR : bytes.empty() ? 0 : file_.write(offset, bytes);
    return error == 0;
  }
  bool start_over() override {
    uncount();
    error = file_.resize(0);
    return error == 0;
  }
  void uncount() { progress_.bytes = bytes_before_; }

  int error = 0;

 private:
  const Entry& file_;
  const std::string& name_;
  Progress& progress_;
  const uint64_t bytes_before_;
};

class Copier {
 public:
  Copier(const Spot& source, Staging& staging, Progress& progress)
      : source_(source),
        staging_(staging),
        progress_(progress),
        from_(*source.directory),
        to_(staging.directory()) {}

  // Leaves the copy in the staging directory; if it is a directory, without its attributes.
  Status fill(Original top) {
    Status status = copy(std::move(top), Staging::kCopy);
    while (status.ok() && !levels_.empty()) {
      Level& level = levels_.back();
      path_.resize(level.path_bytes);
      if (Progress::interruption() != 0) return at_destination(errno_failure(EINTR));
      if (level.next < level.names.size()) {
        status = visit(std::move(level.names[level.next++]));
      } else if (levels_.size() > 1) {
        status = leave();
      } else {
        break;
      }
    }
    return status;
  }

  Status finish_top(const Entry& directory) {
    return settled(finish(directory, Entry::kItself, levels_[0].attributes));
  }

 private:
  struct Level {
    libfs::Attributes attributes;
    std::vector<std::string> names;
    size_t next;
    size_t path_bytes;
  };
  struct Shared {
    std::string name;  // in the staging directory
    nlink_t names_to_come;
  };

  std::string below(const std::string& top) const {
    return top.ends_with('/') && !path_.empty() ? top + path_.substr(1) : top + path_;
  }
  Failure at_source(const Failure& failure) const { return about(below(source_.shown), failure); }
  Failure at_destination(const Failure& failure) const {
    return about(below(staging_.shown()), failure);
  }
  void lose(const std::string& kind, const std::string& detail) {
    progress_.lose(below(source_.shown), kind, detail);
  }

  // These two end the copy, or only leave the present file out of it.
  Status unreadable(const Failure& failure) {
    if (path_.empty() || is_shortage(failure.code)) return at_source(failure);
    if (failure.code == ENOENT) {
      progress_.note(below(source_.shown), "it was removed or renamed meanwhile");
    } else {
      progress_.leave_out(below(source_.shown), failure.cause);
    }
    return kOk;
  }
  Status unwritable(int error) {
    if (path_.empty() || !is_refusal(error)) return at_destination(errno_failure(error));
    progress_.leave_out(below(source_.shown),
                        fmt::format("cannot make its copy: {}", errno_failure(error).cause));
    return kOk;
  }
  Status settled(int error) const {
    return error != 0 ? at_destination(errno_failure(error)) : Status(kOk);
  }

  // The name is taken by value, since the list that it was in may move.
  Status visit(const std::string name) {      // NOLINT(performance-unnecessary-value-param)
    if (name == staging_.name()) return kOk;  // through a mount, the copy may be inside its source
    path_ += "/" + name;
    progress_.show(name);
    // From a damaged file system it could be a path, which would lead out of the copy.
    if (name.empty() || name.find('/') != name.npos)
      return unreadable({EUCLEAN, "a name in it is damaged"});
    Result<Original> original = open_original(from_.here(), name);
    return original.ok() ? copy(std::move(*original), name) : unreadable(original.failure());
  }

  Status copy(Original original, const std::string& name) {
    if (S_ISDIR(original.info.st_mode)) return enter(std::move(original.entry), name);
    if (original.info.st_nlink < 2 || path_.empty()) return copy_alone(original, name);

    Result<Identity> identity = original.entry->identity();
    if (!identity.ok()) return unreadable(identity.failure());
    if (const auto found = shared_.find(*identity); found != shared_.end()) {
      return add_name(found, name);
    }
    const uint64_t files_before = progress_.files;
    if (Status copied = copy_alone(original, name);
        !copied.ok() || progress_.files == files_before) {
      return copied;
    }
    const std::string spare = std::to_string(progress_.files);
    const int error = to_.here().link(name, staging_.directory(), spare);
    if (error == 0) shared_[*identity] = {spare, original.info.st_nlink - 1};
    if (!is_refusal(error)) return settled(error);
    lose("hard link", errno_failure(error).cause);
    return kOk;
  }

  // Gives a copied file another name. The last is made by moving the spare name, so that the file
  // never has more than its original.
  Status add_name(std::map<Identity, Shared>::iterator file, const std::string& name) {
    const Entry& spares = staging_.directory();
    const bool last = --file->second.names_to_come == 0;
    const int error = last ? spares.move(file->second.name, to_.here(), name)
                           : spares.link(file->second.name, to_.here(), name);
    if (last) shared_.erase(file);
    if (error != 0) return unwritable(error);
    ++progress_.files;
    return kOk;
  }

  Status copy_alone(const Original& original, const std::string& name) {
    return S_ISREG(original.info.st_mode) ? copy_regular(*original.entry, name)
                                          : copy_special(*original.entry, name);
  }

  Status copy_regular(const Entry& original, const std::string& name) {
    Result<Entry::Owned> made = to_.here().open(name, O_WRONLY | O_CREAT | O_EXCL);
    if (!made.ok()) return unwritable(made.failure().code);
    Entry& file = **made;
    FileSink sink(file, path_.empty() ? source_.name : name, progress_);
    Result<libfs::Attributes> attributes = original.read(sink);
    int error = sink.error;
    if (attributes.ok()) {
      error = file.resize(attributes->info.st_size);
      if (error == 0) error = finish(file, Entry::kItself, *attributes);
      if (error == 0) error = file.close();
      if (error == 0) {
        ++progress_.files;
        return kOk;
      }
    }
    sink.uncount();
    Status outcome = error != 0 ? unwritable(error) : unreadable(attributes.failure());
    return outcome.ok() ? settled(to_.here().remove(name, false)) : outcome;
  }

  Status copy_special(const Entry& original, const std::string& name) {
    Result<libfs::Attributes> attributes = original.attributes();
    if (!attributes.ok()) return unreadable(attributes.failure());
    const struct stat& info = attributes->info;
    Result<std::string> target = S_ISLNK(info.st_mode) ? original.read_link() : std::string();
    if (!target.ok()) return unreadable(target.failure());
    const int error = S_ISLNK(info.st_mode)
                          ? to_.here().make_link(name, *target)
                          : to_.here().make(name, info.st_mode & S_IFMT, info.st_rdev);
    if (error != 0) return unwritable(error);
    ++progress_.files;
    return settled(finish(to_.here(), name, *attributes));
  }

  Status enter(Entry::Owned original, const std::string& name) {
    Result<libfs::Attributes> attributes = original->attributes();
    Result<std::vector<std::string>> names =
        attributes.ok() ? original->list() : attributes.failure();
    if (!names.ok()) return unreadable(names.failure());
    if (const int error = to_.here().make(name, S_IFDIR, 0)) return unwritable(error);
    Result<Entry::Owned> made = to_.here().open(name, O_RDONLY | O_DIRECTORY);
    if (const Status down = made.ok() ? to_.descend(std::move(*made), name) : made.failure();
        !down.ok()) {
      return at_destination(down.failure());
    }
    if (const Status down = from_.descend(std::move(original), name); !down.ok()) {
      return at_source(down.failure());
    }
    ++progress_.directories;
    levels_.push_back({std::move(*attributes), std::move(*names), 0, path_.size()});
    return kOk;
  }

  Status leave() {
    const Result<Entry::Owned> original = from_.ascend();
    Result<Entry::Owned> left = to_.ascend();
    if (!left.ok()) return at_destination(left.failure());
    const int error = finish(**left, Entry::kItself, levels_.back().attributes);
    levels_.pop_back();
    Level& above = levels_.back();
    if (error != 0 || original.ok() || above.next == above.names.size()) return settled(error);
    above.next = above.names.size();
    path_.resize(above.path_bytes);
    return unreadable(original.failure());
  }

  // In this order: a new owner clears set-ID bits, and the mode may forbid setting attributes.
  // What was asked for is then compared with what the file has.
  int finish(const Entry& at, const std::string& name, const libfs::Attributes& wanted) {
    const struct stat& info = wanted.info;
    bool had_acl = false;
    if (wanted.has_lost_xattrs) lose("extended attribute", "all were lost with their page");
    for (const auto& [key, value] : wanted.xattrs) {
      const int error = name.empty() ? at.set_xattr(key, value) : EOPNOTSUPP;
      if (error == EIO || error == EUCLEAN) return error;
      if (error != 0) lose("extended attribute", key + ": " + errno_failure(error).cause);
      had_acl |= key == "system.posix_acl_access";
    }
    int error = at.set_owner(name, info.st_uid, info.st_gid);
    if (is_refusal(error)) error = at.set_owner(name, -1, info.st_gid);
    struct stat got {};
    if (error == 0 || is_refusal(error)) error = at.stat(name, got);
    if (error != 0) return error;
    if (got.st_uid != info.st_uid || got.st_gid != info.st_gid) {
      lose("owner",
           fmt::format("{}:{} became {}:{}", info.st_uid, info.st_gid, got.st_uid, got.st_gid));
    }

    error = S_ISLNK(info.st_mode) ? 0 : at.set_mode(name, safe_mode(info, got, had_acl));
    if (error == 0 || is_refusal(error)) error = at.set_times(name, info.st_atim, info.st_mtim);
    if (error == 0 || is_refusal(error)) error = at.stat(name, got);
    if (error != 0) return error;
    if (!S_ISLNK(info.st_mode) && got.st_mode != info.st_mode) {
      lose("mode", fmt::format("{:o} became {:o}", info.st_mode & 07777, got.st_mode & 07777));
    }
    if (!is_same_time(got.st_mtim, info.st_mtim) || !is_same_time(got.st_atim, info.st_atim)) {
      lose("time", "the destination cannot hold it");
    }
    return 0;
  }

  // Gives nobody a right that the original did not. With an ACL, the group's bits were only a mask.
  static mode_t safe_mode(const struct stat& original, const struct stat& copy, bool had_acl) {
    mode_t mode = original.st_mode & 07777;
    if (copy.st_uid != original.st_uid) mode &= ~S_ISUID;
    if (copy.st_gid != original.st_gid) mode &= ~S_ISGID;
    if (copy.st_gid == original.st_gid && !had_acl) return mode;
    const mode_t common = had_acl ? 0 : mode >> 3 & mode & S_IRWXO;
    return (mode & ~(S_IRWXG | S_IRWXO)) | common << 3 | common;
  }

  const Spot& source_;
  const Staging& staging_;
  Progress& progress_;
  Trail from_;
  Trail to_;
  std::vector<Level> levels_;
  std::string path_;  // of the present file, from the top: empty, or such as "/a/b"
  std::map<Identity, Shared> shared_;
};

}  // namespace

Status copy_tree(const Spot& source, Spot destination, Progress& progress) {
  Result<Original> top = open_original(*source.directory, source.name);
  if (!top.ok()) return about(source.shown, top.failure());
  ASSIGN_OR_RETURN(
      prepared, Staging::prepare(std::move(destination), S_ISDIR(top->info.st_mode), source.name));
  Staging& staging = *prepared;
  const auto sync = [&](const Entry& directory) -> Status {
    progress.erase();
    progress.show("syncing");
    const int error = directory.sync();
    return error != 0 ? about(staging.shown(), errno_failure(error)) : Status(kOk);
  };

  Copier copier(source, staging, progress);
  Status status = copier.fill(std::move(*top));
  if (status.ok()) status = sync(staging.directory());
  if (status.ok() && Progress::interruption() != 0) status = errno_failure(EINTR);
  Result<Entry::Owned> published = status.ok() ? staging.publish() : Entry::Owned();
  if (!published.ok()) status = about(staging.shown(), published.failure());
  if (const Status removed = staging.remove(); !removed.ok()) {
    progress.note(staging.shown(), removed.failure().cause);
    if (status.ok())
      status = about(staging.shown(), {EIO, "the copy is there, but is not finished"});
  }
  if (status.ok() && *published) status = copier.finish_top(**published);
  return status.ok() ? sync(*published ? **published : staging.directory()) : status;
}

}  // namespace arckfs_internal::tools::transfer
