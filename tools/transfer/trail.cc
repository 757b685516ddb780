#include "tools/transfer/trail.h"

namespace arckfs_internal::transfer {

Status Trail::descend(Entry::Owned directory) {
  if (steps_.size() >= kMostOpen) {
    if (Step& far = steps_[steps_.size() - kMostOpen]; far.directory) {
      Result<Identity> identity = far.directory->identity();
      if (!identity.ok()) return identity.failure();
      far = {nullptr, *identity};
    }
  }
  steps_.push_back({std::move(directory), {}});
  return kOk;
}

Result<Entry::Owned> Trail::ascend() {
  Entry::Owned left = std::move(steps_.back().directory);
  steps_.pop_back();
  if (steps_.empty() || steps_.back().directory) return left;

  Result<Entry::Owned> above = left->open("..", O_RDONLY | O_DIRECTORY);
  Result<Identity> identity = above.ok() ? (*above)->identity() : above.failure();
  if (!identity.ok()) return identity.failure();
  if (*identity != steps_.back().identity) return Failure{ESTALE, "it was moved meanwhile"};
  steps_.back().directory = std::move(*above);
  return left;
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
    if (Status down = trail.descend(std::move(*inner)); !down.ok()) return down;
  }
  return kOk;
}

}  // namespace arckfs_internal::transfer
