// Random calls on the contents of files.
#include <algorithm>
#include <functional>
#include <string_view>

#include "tests/library/differential/actor.h"
#include "tests/support/client.h"

namespace arckfs_test {
namespace {

constexpr off_t kPageBytes = 4096;

enum class Form { kAtOffset, kAtOwnOffset, kVector };

size_t hash_of(std::string_view data) { return std::hash<std::string_view>()(data); }

}  // namespace

// Cuts the buffer into a few parts, some of them empty.
std::vector<iovec> Actor::scatter(std::string& buffer) {
  std::vector<iovec> parts;
  size_t at = 0;
  for (uint64_t cuts = random_.below(5); cuts > 0; --cuts) {
    const size_t bytes = random_.one_in(5) ? 0 : random_.between(0, buffer.size() - at);
    parts.push_back({buffer.data() + at, bytes});
    at += bytes;
  }
  parts.push_back({buffer.data() + at, buffer.size() - at});
  return parts;
}

void Actor::read() {
  const size_t slot = some_slot(Kind::kFile);
  const Handle file = slots_.at(slot);
  std::string buffer(some_length(), '?');
  const std::string call = join("read", slot, buffer.size());
  const auto finish = [&](const std::string& how, int64_t returned) {
    // The whole buffer, because what lies beyond the count must be untouched.
    note(join(call, how), returned, join("hash", hash_of(buffer)));
  };
  const Form form =
      random_.pick({Form::kAtOffset, Form::kAtOffset, Form::kAtOwnOffset, Form::kVector});
  if (form == Form::kAtOwnOffset)
    return finish("next", side_.read(file, buffer.data(), buffer.size()));
  if (form == Form::kAtOffset) {
    const off_t offset = some_offset();
    return finish(join("at", offset), side_.pread(file, buffer.data(), buffer.size(), offset));
  }
  const off_t offset = random_.one_in(3) ? -1 : some_offset();
  const std::vector<iovec> parts = scatter(buffer);
  finish(join("in", parts.size(), "parts at", offset),
         side_.preadv(file, parts.data(), static_cast<int>(parts.size()), offset, 0));
}

void Actor::write() {
  const size_t slot = some_slot(Kind::kFile);
  const Handle file = slots_.at(slot);
  const size_t bytes = some_length();
  std::string data = pattern(random_.next(), bytes);
  const std::string call = join("write", slot, bytes);
  const Form form =
      random_.pick({Form::kAtOffset, Form::kAtOffset, Form::kAtOwnOffset, Form::kVector});
  if (form == Form::kAtOwnOffset) {
    note(join(call, "next"), side_.write(file, data.data(), bytes));
  } else if (form == Form::kAtOffset) {
    const off_t offset = some_offset();
    note(join(call, "at", offset), side_.pwrite(file, data.data(), bytes, offset));
  } else {
    const off_t offset = random_.one_in(3) ? -1 : some_offset();
    const int flags = random_.pick({0, 0, RWF_APPEND, RWF_DSYNC});
    const std::vector<iovec> parts = scatter(data);
    note(join(call, "in", parts.size(), "parts at", offset, "flags", flags),
         side_.pwritev(file, parts.data(), static_cast<int>(parts.size()), offset, flags));
  }
}

void Actor::lseek() {
  const size_t slot = some_slot(Kind::kFile);
  const auto found = foresee(itself(slot));
  if (found && S_ISDIR(found->st_mode)) return;  // its offsets are opaque
  const int whence = random_.pick({SEEK_SET, SEEK_CUR, SEEK_END});
  const off_t offset = whence == SEEK_SET ? some_offset() : random_.pick({0, 0, -70, 70, -5000});
  note(join("lseek", slot, offset, whence), side_.lseek(slots_.at(slot), offset, whence));
}

void Actor::ftruncate() {
  const size_t slot = some_slot(Kind::kFile);
  const off_t size = some_offset();
  note(join("ftruncate", slot, size), side_.ftruncate(slots_.at(slot), size));
}

void Actor::fallocate() {
  const size_t slot = some_slot(Kind::kFile);
  const int mode =
      random_.pick({0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE});
  const off_t offset = some_offset();
  const auto bytes = static_cast<off_t>(some_length());
  if (!note(join("fallocate", slot, mode, offset, bytes),
            side_.fallocate(slots_.at(slot), mode, offset, bytes))) {
    return;
  }
  // Kernels differ in whether that changed the time and the set-ID bits. This changes both.
  const auto found = foresee(itself(slot));
  const off_t size = found ? found->st_size : 0;
  note(join("ftruncate", slot, size), side_.ftruncate(slots_.at(slot), size));
}

void Actor::digest() {
  const size_t slot = some_slot(Kind::kFile);
  const auto found = foresee(itself(slot));
  if (!found || !S_ISREG(found->st_mode)) return;
  note_digest(std::to_string(slot), slots_.at(slot));
  note(join("lseek", slot, 0, SEEK_SET), side_.lseek(slots_.at(slot), 0, SEEK_SET));
}

// Hashes every page that is not all zeros. The sides may disagree on which zeros are holes, but
// data that SEEK_DATA skips changes the result.
void Actor::note_digest(const std::string& subject, Handle file) {
  size_t hash = 0;
  size_t pages = 0;
  int64_t at = side_.lseek(file, 0, SEEK_DATA);
  // Fails as reading does, even if there is nothing to read.
  int64_t returned = side_.pread(file, &hash, 0, 0);
  for (; returned >= 0 && at >= 0; at = side_.lseek(file, at, SEEK_DATA)) {
    const int64_t hole = side_.lseek(file, at, SEEK_HOLE);
    if (hole <= at) returned = -ERANGE;
    for (at -= at % kPageBytes; returned >= 0 && at < hole; at += kPageBytes) {
      std::array<char, kPageBytes> page{};
      returned = side_.pread(file, page.data(), page.size(), at);
      if (page == decltype(page){}) continue;
      hash = hash * 31 + hash_of({page.data(), page.size()}) + static_cast<size_t>(at + returned);
      ++pages;
    }
  }
  if (returned >= 0) returned = at == -ENXIO ? 0 : at;
  note(join("digest", subject), returned, join(pages, "pages, hash", hash));
}

}  // namespace arckfs_test
