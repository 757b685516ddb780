#include "tools/transfer/staging.h"

#include <fmt/core.h>
#include <unistd.h>

#include "tools/base/messages.h"
#include "tools/transfer/trail.h"

namespace arckfs_internal::tools::transfer {
namespace {

constexpr int kToList = O_RDONLY | O_DIRECTORY;

Status check_empty(const Entry& directory) {
  ASSIGN_OR_RETURN(names, directory.list());
  if (names.empty()) return kOk;
  return Failure{ENOTEMPTY, "it exists, and holds '" + names.front() + "'"};
}

// Moving a directory changes its "..", so that takes the right to write it.
int move_any(const Entry& from, const std::string& name, const Entry& to) {
  int error = from.move(name, to, name);
  struct stat info {};
  if (error != EACCES || from.stat(name, info) != 0 || !S_ISDIR(info.st_mode) ||
      from.set_mode(name, (info.st_mode & 07777) | S_IWUSR) != 0) {
    return error;
  }
  error = from.move(name, to, name);
  const int restored = (error == 0 ? to : from).set_mode(name, info.st_mode & 07777);
  return error != 0 ? error : restored;
}

}  // namespace

Result<std::unique_ptr<Staging>> Staging::prepare(Spot destination, bool for_directory,
                                                  const std::string& own_name) {
  std::unique_ptr<Staging> staging(new Staging(std::move(destination), for_directory));
  struct stat info {};
  const int error = staging->destination_.directory->stat(staging->destination_.name, info);
  Status ready = error == 0        ? staging->enter_existing(info, own_name)
                 : error == ENOENT ? kOk
                                   : Status(errno_failure(error));
  if (ready.ok()) ready = staging->make();
  if (!ready.ok()) return about(staging->shown(), ready.failure());
  return staging;
}

Status Staging::enter_existing(const struct stat& info, const std::string& own_name) {
  const Failure exists{EEXIST, "it exists, and nothing is overwritten"};
  if (!S_ISDIR(info.st_mode)) return exists;
  ASSIGN_OR_RETURN(inner, destination_.directory->open(
                              destination_.name, for_directory_ ? kToList : O_PATH | O_DIRECTORY));
  destination_.directory = std::move(inner);
  if (!for_directory_) {
    destination_.name = own_name;
    destination_.shown += (destination_.shown.ends_with('/') ? "" : "/") + own_name;
    struct stat taken {};
    return destination_.directory->stat(own_name, taken) == 0 ? Status(exists) : kOk;
  }
  destination_.name = ".";
  if (geteuid() != 0 && info.st_uid != geteuid()) {
    return Failure{EPERM, "it is another user's, so it cannot get the copy's mode; name a new one"};
  }
  return check_empty(*destination_.directory);
}

// Whoever may write the directory above could put another in its place, before it is opened.
Status Staging::make() {
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) return errno_failure(errno);
  const std::string name = fmt::format(".arckfs-partial-{:016x}", random);
  if (const int error = destination_.directory->make(name, S_IFDIR, 0)) return errno_failure(error);
  Result<Entry::Owned> made = destination_.directory->open(name, kToList);
  struct stat info {};
  const int error = made.ok() ? (*made)->stat(Entry::kItself, info) : made.failure().code;
  Status usable = error != 0 ? errno_failure(error) : check_empty(**made);
  if (usable.ok() && (info.st_uid != geteuid() || (info.st_mode & (S_IRWXG | S_IRWXO)) != 0)) {
    usable = Failure{EPERM, "a new directory there is not private to this user"};
  }
  if (const int failure = usable.ok() ? (*made)->drop_inherited_access() : 0) {
    usable = errno_failure(failure);
  }
  if (!usable.ok()) {
    destination_.directory->remove(name, true);
    return usable;
  }
  name_ = name;
  directory_ = std::move(*made);
  return kOk;
}

// The destination is made as private as the copy's own top, first.
Status Staging::move_contents(const Entry& copy) {
  const Entry& to = *destination_.directory;
  ASSIGN_OR_RETURN(names, copy.list());
  struct stat before {};
  if (const int error = to.stat(Entry::kItself, before)) return errno_failure(error);
  int error = to.set_owner(Entry::kItself, geteuid(), -1);
  if (error == 0) error = to.set_mode(Entry::kItself, S_IRWXU);
  size_t moved = 0;
  while (error == 0 && moved < names.size()) {
    error = move_any(copy, names[moved], to);
    if (error == 0) ++moved;
  }
  if (error == 0) return kOk;
  while (moved != 0 && move_any(to, names[moved - 1], copy) == 0) --moved;
  if (moved == 0 && to.set_owner(Entry::kItself, before.st_uid, -1) == 0) {
    to.set_mode(Entry::kItself, before.st_mode & 07777);
  }
  return errno_failure(error);
}

Result<Entry::Owned> Staging::publish() {
  Result<Entry::Owned> copy = for_directory_ ? directory_->open(kCopy, kToList) : Entry::Owned();
  if (!copy.ok()) return copy;
  if (destination_.name != ".") {
    const int error = directory_->move(kCopy, *destination_.directory, destination_.name);
    if (error != 0) return errno_failure(error);
    return copy;
  }
  if (const Status moved = move_contents(**copy); !moved.ok()) return moved.failure();
  return destination_.directory->open(".", kToList);
}

Status Staging::remove() {
  Status removed = empty_directory(*directory_);
  if (const int error = removed.ok() ? destination_.directory->remove(name_, true) : 0) {
    removed = errno_failure(error);
  }
  return removed.ok() ? removed : about("cannot remove " + name_, removed.failure());
}

}  // namespace arckfs_internal::tools::transfer
