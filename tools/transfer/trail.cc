#include "tools/transfer/trail.h"

#include <span>

#include "tools/base/messages.h"

namespace arckfs_internal::tools::transfer {

namespace {

Result<Entry::Owned> open_again(const Entry& from, const std::string& name,
                                const Identity& expected) {
  Result<Entry::Owned> found = from.open(name, O_RDONLY | O_DIRECTORY);
  Result<Identity> identity = found.ok() ? (*found)->identity() : found.failure();
  if (!identity.ok()) return identity.failure();
  if (*identity != expected) return errno_failure(ENOENT);
  return found;
}

}  // namespace

Status Trail::descend(Entry::Owned directory, const std::string& name) {
  if (steps_.size() > kMostOpen) {
    if (Step& far = steps_[steps_.size() - kMostOpen]; far.directory) {
      Result<Identity> identity = far.directory->identity();
      if (!identity.ok()) return identity.failure();
      far.directory = nullptr;
      far.identity = *identity;
    }
  }
  steps_.push_back({std::move(directory), name, {}});
  return kOk;
}

Result<Entry::Owned> Trail::ascend() {
  Entry::Owned left = std::move(steps_.back().directory);
  steps_.pop_back();
  if (steps_.empty() || steps_.back().directory) return left;

  Result<Entry::Owned> above = errno_failure(ENOENT);
  if (left) above = open_again(*left, "..", steps_.back().identity);
  if (!above.ok()) above = find_by_name();
  if (!above.ok()) return above.failure();
  steps_.back().directory = std::move(*above);
  return left;
}

// Reopens the present directory from the top, for when the one below has been moved. All steps but
// the first are closed.
Result<Entry::Owned> Trail::find_by_name() const {
  Entry::Owned directory;
  for (const Step& step : std::span(steps_).subspan(1)) {
    ASSIGN_OR_RETURN(
        next, open_again(directory ? *directory : *steps_[0].directory, step.name, step.identity));
    directory = std::move(next);
  }
  return directory;
}

Status empty_directory(const Entry& top) {
  Result<Entry::Owned> fresh = top.open(".", O_RDONLY | O_DIRECTORY);
  Result<std::vector<std::string>> names = fresh.ok() ? (*fresh)->list() : fresh.failure();
  if (!names.ok()) return names.failure();
  Trail trail(top);
  std::vector<std::vector<std::string>> left{std::move(*names)};  // at each level
  while (left.size() > 1 || !left.back().empty()) {
    const bool emptied = left.back().empty();
    if (emptied) {
      left.pop_back();
      if (const Result<Entry::Owned> up = trail.ascend(); !up.ok()) return up.failure();
    }
    const std::string name = left.back().back();
    struct stat info {};
    if (const int error = trail.here().stat(name, info)) return errno_failure(error);
    if (emptied || !S_ISDIR(info.st_mode)) {
      if (const int error = trail.here().remove(name, emptied)) return errno_failure(error);
      left.back().pop_back();
      continue;
    }
    if ((info.st_mode & S_IRWXU) != S_IRWXU) trail.here().set_mode(name, S_IRWXU);
    Result<Entry::Owned> inner = trail.here().open(name, O_RDONLY | O_DIRECTORY);
    names = inner.ok() ? (*inner)->list() : inner.failure();
    if (!names.ok()) return names.failure();
    left.push_back(std::move(*names));
    if (Status down = trail.descend(std::move(*inner), name); !down.ok()) return down;
  }
  return kOk;
}

}  // namespace arckfs_internal::tools::transfer
