// Versioned reads. A reader copies first, and then checks that no writer of this process had the
// range and that the lease still holds. Until then everything that it has read may be garbage.
#include "corestate/views/index.h"
#include "libfs/file/data.h"
#include "libfs/file/transfer.h"

namespace arckfs_internal::libfs {
namespace {

void fill_zeros(Buffers& to, size_t bytes) {
  to.take(bytes, [](std::byte* out, size_t count) { std::memset(out, 0, count); });
}

// Does at once what a Transfer puts off.
struct AtOnce {
  static void add(std::byte* to, const std::byte* from, size_t bytes) {
    cpu::copy(to, from, bytes);
  }
  static void add_zeros(std::byte* to, size_t bytes) { std::memset(to, 0, bytes); }
};

// Adjacent pages are copied in one piece, which lets memcpy choose its fastest way.
template <typename Mover>
class Copier {
 public:
  Copier(Buffers& to, Mover& mover) : to_(to), mover_(mover) {}

  void add(const std::byte* from, size_t bytes) {
    if (from != from_ + bytes_) {
      // The processor cannot foresee the jump, so this piece is fetched while the last is copied.
      if (std::is_same_v<std::decay_t<Mover>, AtOnce> && bytes_ != 0) {
        for (size_t at = 0; at < std::min<size_t>(bytes, kAhead); at += kLineBytes) {
          __builtin_prefetch(from + at);
        }
      }
      finish();
      from_ = from;
    }
    bytes_ += bytes;
  }
  void add_zeros(size_t bytes) {
    finish();
    to_.take(bytes, [&](std::byte* out, size_t count) { mover_.add_zeros(out, count); });
  }
  void finish() {
    to_.take(std::exchange(bytes_, 0), [&](std::byte* out, size_t count) {
      mover_.add(out, from_, count);
      from_ += count;
    });
  }

 private:
  static constexpr size_t kAhead = 512;

  Buffers& to_;
  Mover& mover_;
  const std::byte* from_ = nullptr;
  size_t bytes_ = 0;
};

template <typename Find, typename Mover = AtOnce>
bool copy_runs(const Pool& pool, Find run_at, Buffers to, uint64_t at, uint64_t end,
               Mover&& mover = {}) {
  Copier copier(to, mover);
  while (at < end) {
    const Run run = run_at(at / kPageBytes);
    if (run.damaged()) return false;
    for (PageIndex i = 0; i < run.count && at < end; ++i) {
      const size_t from = at % kPageBytes;
      const size_t bytes = std::min(kPageBytes - from, end - at);
      at += bytes;
      const uint64_t pages = run.entries != nullptr ? load_once(run.entries[i].pages) : 0;
      if (pages == 0) {
        copier.add_zeros(bytes);
        continue;
      }
      const DataPage page(pool, pages, load_once(run.entries[i].map));
      if (page.damaged()) return false;
      page.for_each_stretch(from, from + bytes,
                            [&](const std::byte* current, std::byte*, size_t begin, size_t stop) {
                              copier.add(current + begin, stop - begin);
                            });
    }
  }
  copier.finish();
  return true;
}

[[gnu::noinline]] bool copy_out_with_help(Client& client, arckfs_inode_page& inode, Buffers to,
                                          uint64_t at, uint64_t end) {
  const auto find = [&](PageIndex index) { return run_at(client.pool(), inode, index); };
  Transfer transfer(client, nullptr);
  const bool sound = copy_runs(client.pool(), find, to, at, end, transfer);
  transfer.finish();
  return sound;
}

}  // namespace

bool copy_out(const Pool& pool, arckfs_inode_page& inode, Buffers to, uint64_t at, uint64_t end) {
  return copy_runs(
      pool, [&](PageIndex index) { return run_at(pool, inode, index); }, to, at, end);
}

bool copy_out(const Pool& pool, const arckfs_entry* entries, Buffers to) {
  const Run all{const_cast<arckfs_entry*>(entries), kMaxFilePages, nullptr, 0};
  return copy_runs(
      pool, [&](PageIndex) { return all; }, to, 0, to.bytes);
}

bool find_runs(const Pool& pool, arckfs_inode_page& inode, PageIndex index, PageIndex end,
               std::vector<arckfs_extent>& runs, size_t most) {
  runs.clear();
  while (index < end) {
    const Run run = run_at(pool, inode, index);
    if (run.damaged()) return false;
    for (PageIndex i = 0; i < run.count && index < end; ++i, ++index) {
      const uint64_t pages = run.entries != nullptr ? load_once(run.entries[i].pages) : 0;
      if ((pages != 0 && !pool.usable(pages)) || runs.size() > most) return false;
      extend(runs, PageNumber(pages));
    }
  }
  return true;
}

[[gnu::flatten]] Outcome read_data(Call& call, Node& node, Buffers to, uint64_t offset,
                                   uint64_t* size) {
  if (to.bytes == 0 && size == nullptr) return kDone;
  size_t touched = 0;
  const Outcome outcome = ReadScope::of_contents(call, node, [&](const ReadScope& scope) {
    const auto read = [&] {
      const uint64_t now = size_of(scope.inode);
      const uint64_t end = std::clamp(now, offset, offset + to.bytes);
      if (size != nullptr) *size = now;
      touched = std::max(touched, end - offset);
      const bool sound = Transfer::suits(call.client, end - offset)
                             ? copy_out_with_help(call.client, scope.inode, to, offset, end)
                             : copy_out(call.pool, scope.inode, to, offset, end);
      return sound ? done(end - offset) : fail(EIO);
    };
    RangeLock range = call.range_lock(node, offset, offset + std::max<size_t>(to.bytes, 1));
    const auto read_range = [&] { return read_consistently(range, read); };
    // The size may be changing under the lock of another range.
    return size == nullptr ? read_range() : read_consistently(call.file_lock(node), read_range);
  });
  // What a discarded try copied may have been another file's by then.
  if (const size_t good = outcome.ok() ? outcome.result() : 0; good < touched) [[unlikely]] {
    to.take(good, [](std::byte*, size_t) {});
    fill_zeros(to, touched - good);
  }
  return outcome;
}

Outcome seek_data(Call& call, Node& node, uint64_t offset, bool hole) {
  return ReadScope::of_contents(call, node, [&](const ReadScope& scope) {
    const FileLock whole = call.file_lock(node);
    const std::lock_guard lock(whole);
    const uint64_t size = size_of(scope.inode);
    PageIndex next = offset / kPageBytes;
    bool found_data = false;
    for_each_entry(call.pool, scope.inode, next, divide_up(size, kPageBytes),
                   [&](PageIndex index, const arckfs_entry&) {
                     found_data = true;
                     if (!hole) next = index;
                     return hole && index == next && ++next != 0;
                   });
    if (offset >= size || (!hole && !found_data)) return fail(ENXIO);
    return done(std::clamp(next * kPageBytes, offset, size));
  });
}

[[gnu::flatten]] Outcome read_size(Call& call, Node& node) {
  return ReadScope::of_inode(call, node, [&](const ReadScope& scope) {
    return done(read_consistently(call.file_lock(node), [&] { return size_of(scope.inode); }));
  });
}

}  // namespace arckfs_internal::libfs
