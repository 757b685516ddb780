// Lists directories. A cookie is a record's position, after "." and "..".
//
// A listing passes over a damaged record, gives every other name, and then ends with EUCLEAN.
#include <arckfs/arckfs.h>
#include <dirent.h>

#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int64_t kFirstPosition = 2;
constexpr int64_t kPassedDamage = int64_t{1} << 40;  // a cookie's flag: a record was left out

class Packer {
 public:
  explicit Packer(std::span<std::byte> to) : to_(to) {}

  bool add(std::string_view name, InodeNumber inode, mode_t type, int64_t next) {
    const size_t start = offsetof(arckfs_dirent, name);
    const size_t bytes = divide_up(start + name.size() + 1, 8) * 8;
    full = bytes > to_.size() - used;
    if (full) return false;
    arckfs_dirent entry;
    entry.inode = inode;
    entry.next = next;
    entry.bytes = bytes;
    entry.type = IFTODT(type);
    std::byte* const out = &to_[used];
    std::memset(out + bytes - 8, 0, 8);
    std::memcpy(out, &entry, start);
    std::memcpy(out + start, name.data(), name.size());
    used += bytes;
    return true;
  }

  size_t used = 0;
  bool full = false;

 private:
  const std::span<std::byte> to_;
};

// Calls visit(name, record, position) from `from` on, while it returns true. The name of a damaged
// record is empty.
template <typename Visit>
void for_each_name(Call& call, Node& directory, uint64_t from, Visit visit) {
  const DirectoryView view(call.pool, directory.inode);
  const auto visit_record = [&](Record record, uint64_t position) {
    NameBuffer buffer;
    // A name that is being replaced must not be missed.
    for (int tries = 0; tries < 1000 && record.word.bits != 0; ++tries) {
      if (!record.fits()) return visit({}, record, position);
      if (const auto name = durable_name(call, directory, record, buffer)) {
        return visit(is_sound_name(buffer, record.word) ? *name : "", record, position);
      }
    }
    return true;
  };
  for (uint64_t position = from; call.client.holds(directory);) {
    DirectoryPage* page = view.page(position / ARCKFS_PAGE_LINES);
    if (page == nullptr) return;
    for (size_t line = position % ARCKFS_PAGE_LINES; line < page->size(); ++line, ++position) {
      if (!visit_record(record_at((*page)[line]), position)) return;
    }
  }
}

}  // namespace

[[gnu::flatten]] Outcome list(Call& call, Node& directory, int64_t& cookie,
                              std::span<std::byte> to) {
  Packer packer(to);
  int64_t next = cookie;
  int64_t damage = cookie & kPassedDamage;
  const auto pack = [&](std::string_view name, Record record, int64_t position) {
    if (name.empty()) [[unlikely]] {
      damage = kPassedDamage;
      return true;
    }
    const int64_t after = (kFirstPosition + position + 1) | damage;
    if (!packer.add(name, record.word.inode(), record.word.type(), after)) return false;
    next = after;
    return true;
  };
  const Outcome outcome = ReadScope::of_contents(call, directory, [&](const ReadScope&) {
    if (directory.links == 0) return fail(ENOENT);
    if (next == 0 && packer.add(".", directory.inode, S_IFDIR, 1)) next = 1;
    if (next == 1 && packer.add("..", directory.parent.inode, S_IFDIR, 2)) next = 2;
    if (next >= kFirstPosition) {
      for_each_name(call, directory, (next - kFirstPosition) & ~kPassedDamage, pack);
    }
    return kDone;
  });
  if (!outcome.ok()) {
    std::memset(to.data(), 0, packer.used);  // the pages may have been another file's by then
    return outcome;
  }
  if (packer.full && packer.used == 0) return fail(EINVAL);
  if (damage != 0 && packer.used == 0) return fail(EUCLEAN);
  cookie = next;
  // Whoever lists a directory mostly goes on to its files.
  if (directory.misses < Node::kMissesOneAtATime) directory.misses = Node::kMissesOneAtATime;
  return done(packer.used);
}

}  // namespace arckfs_internal::libfs
