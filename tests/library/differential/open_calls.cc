// Random calls that open, close, commit and lock files.
#include "tests/library/differential/actor.h"

namespace arckfs_test {
namespace {

// The kernel would open the pipe or the device; the library is documented not to.
bool is_special(const std::optional<struct stat>& found) {
  return found && (S_ISFIFO(found->st_mode) || S_ISCHR(found->st_mode) || S_ISBLK(found->st_mode));
}

}  // namespace

void Actor::attach() {
  note("attach", side_.attach(slots_));
  note("root", side_.root(slots_[0]));
}

void Actor::open() {
  int flags = some_access();
  if (!random_.one_in(3)) flags |= O_CREAT;
  if (random_.one_in(8)) flags |= O_EXCL;
  if (random_.one_in(12)) flags |= random_.pick({O_NOFOLLOW, O_NOFOLLOW | O_PATH});
  const size_t slot = random_.between(kFirstFileSlot, kSlots - 1);
  const Kind kind = random_.one_in(6) ? Kind::kLink : Kind::kFile;
  const bool creating = (flags & O_CREAT) != 0 && random_.one_in(2);
  open_into(slot, some_place(kind, creating ? Want::kAbsent : Want::kPresent), flags);
}

void Actor::open_directory() {
  const int flags = random_.pick({O_DIRECTORY, O_DIRECTORY, O_RDONLY, O_PATH, O_PATH | O_DIRECTORY,
                                  O_DIRECTORY | O_NOFOLLOW, O_DIRECTORY | O_RDWR});
  const size_t slot = random_.between(1, kFirstFileSlot - 1);
  open_into(slot, some_place(Kind::kDirectory, Want::kPresent), flags);
}

void Actor::open_into(size_t slot, const Place& place, int flags) {
  if ((flags & O_PATH) == 0 && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL)) {
    const auto found = foresee(place);
    if (is_special(found)) flags |= O_PATH;
    if (found && found->st_uid != geteuid()) flags &= ~O_CREAT;  // fs.protected_regular
  }
  const mode_t mode = some_mode(Kind::kFile);
  Handle opened;
  if (note(join("open", place, octal(flags), octal(mode), "as", slot),
           side_.open(place.dir, place.path, flags, mode, opened))) {
    keep(slot, opened);
  }
}

// Named at once or never, since Linux would let any of its descriptors name it later.
void Actor::open_unnamed() {
  const size_t from = some_slot(Kind::kDirectory);
  const size_t slot = random_.between(kFirstFileSlot, kSlots - 1);
  const int flags = O_TMPFILE | random_.pick({O_RDWR, O_RDWR, O_WRONLY, O_RDWR | O_EXCL});
  const mode_t mode = some_mode(Kind::kFile);
  const std::string name = some_name(Kind::kFile);
  Handle opened;
  if (!note(join("open", from, octal(flags), octal(mode), "as", slot),
            side_.open(slots_.at(from), ".", flags, mode, opened))) {
    return;
  }
  note(join("write", slot), side_.write(opened, "unnamed", 7));
  const bool named = note(join("link", slot, quote(name)),
                          side_.link(opened, "", slots_.at(from), name, AT_EMPTY_PATH));
  keep(slot, opened);
  if (!named && (flags & O_EXCL) == 0) keep(slot, {});
}

void Actor::reopen() {
  const size_t from = some_slot(Kind::kFile);
  const size_t slot = random_.between(kFirstFileSlot, kSlots - 1);
  int flags = some_access();
  if (is_special(foresee(itself(from)))) flags |= O_PATH;
  Handle opened;
  if (note(join("reopen", from, octal(flags), "as", slot),
           side_.reopen(slots_.at(from), flags, opened))) {
    keep(slot, opened);
  }
}

void Actor::close() { keep(random_.between(1, kSlots - 1), {}); }

void Actor::keep(size_t slot, Handle opened) {
  if (slots_.at(slot).is_open()) note(join("close", slot), side_.close(slots_.at(slot)));
  slots_.at(slot) = opened;
}

void Actor::get_flags() {
  constexpr int kLasting = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_PATH | O_CREAT | O_TRUNC;
  const size_t slot = some_slot(Kind::kAny);
  const int64_t flags = side_.get_flags(slots_.at(slot));
  note(join("get_flags", slot), std::min<int64_t>(flags, 0), octal(flags & kLasting));
}

void Actor::set_flags() {
  const size_t slot = some_slot(Kind::kFile);
  const int flags = random_.pick({0, O_APPEND, O_NONBLOCK, O_WRONLY | O_TRUNC | O_SYNC});
  note(join("set_flags", slot, octal(flags)), side_.set_flags(slots_.at(slot), flags));
}

// Of directories only: the kernel follows any file's moves, which the library does not promise.
void Actor::path() {
  const size_t slot = some_slot(Kind::kDirectory);
  const auto found = foresee(itself(slot));
  if (found && !S_ISDIR(found->st_mode)) return;
  std::string text;
  const int64_t returned = side_.path(slots_.at(slot), text);
  note(join("path", slot), returned, quote(text));
}

void Actor::commit() {
  const size_t slot = some_slot(Kind::kAny);
  note(join("commit", slot), side_.commit(slots_.at(slot)));
}

void Actor::fsync() {
  const size_t slot = some_slot(Kind::kAny);
  note(join("fsync", slot), side_.fsync(slots_.at(slot)));
}

void Actor::lock() {
  const size_t slot = some_slot(Kind::kFile);
  const int command = random_.pick({F_SETLK, F_SETLK, F_OFD_SETLK, F_GETLK, F_OFD_GETLK});
  const bool asking = command == F_GETLK || command == F_OFD_GETLK;
  struct flock range {};
  range.l_type = random_.pick<int16_t>({F_RDLCK, F_WRLCK});
  if (!asking && random_.one_in(4)) range.l_type = F_UNLCK;
  range.l_whence = random_.pick<int16_t>({SEEK_SET, SEEK_SET, SEEK_SET, SEEK_SET, SEEK_END});
  range.l_start = static_cast<off_t>(random_.below(12));
  range.l_len = asking ? 1 : random_.pick({0, 1, 2, 5, -3});
  const auto found = foresee(itself(slot));
  if (found && S_ISDIR(found->st_mode)) range.l_whence = SEEK_SET;  // their sizes differ

  const std::string call =
      join("lock", slot, command, range.l_type, range.l_whence, range.l_start, range.l_len);
  const int64_t returned = side_.lock(slots_.at(slot), command, range);
  // A byte has at most one write lock, but any of its read locks may be the one reported.
  std::string answer = asking ? join("type", range.l_type) : "";
  if (asking && range.l_type == F_WRLCK) {
    answer = join(answer, range.l_whence, range.l_start, range.l_len, range.l_pid == -1);
  }
  note(call, returned, answer);
}

void Actor::flock() {
  const size_t slot = some_slot(Kind::kAny);
  const int operation = random_.pick({LOCK_SH, LOCK_EX, LOCK_UN}) | LOCK_NB;
  if (!note(join("flock", slot, operation), side_.flock(slots_.at(slot), operation))) {
    // Whether a failed conversion keeps the old lock is unspecified.
    note(join("flock", slot, LOCK_UN), side_.flock(slots_.at(slot), LOCK_UN));
  }
}

}  // namespace arckfs_test
