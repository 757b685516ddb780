#include "frontends/fuse/cache.h"

#include <absl/cleanup/cleanup.h>
#include <linux/fuse.h>

#include "corestate/views/pool.h"
#include "frontends/fuse/interrupts.h"

namespace arckfs_internal::mounted {
namespace {

using std::chrono_literals::operator""us;

// Nothing says when a copy is wanted, so that is polled for. The shortest pause is also the time
// that a program has to use the pages.
constexpr auto kShortestPoll = 250us;
constexpr auto kLongestPoll = 8000us;
constexpr auto kLongestHeldBack = 2000us;
// How long a write-back that may be on its way is waited for, so that the next client sees it.
// One that takes longer is merged, as base_pages.h describes.
constexpr auto kWriteBackLull = 1000us;

bool allows_writable_mapping(const arck::File& file) {
  return (arckfs_get_flags(file.get()) & O_ACCMODE) == O_RDWR;
}

// libfuse 3.14 has no name for one flag and forgets another, so they are added to the reply to
// FUSE_INIT, the first. Without parallel lookups, one that waits would hold up its whole directory.
ssize_t send_reply(int device, iovec* parts, int count, void* /*server*/) {
  constexpr uint32_t kDirectIoAllowMmap = 1U << (36 - 32);
  static std::once_flag first;
  std::call_once(first, [&] {
    if (count != 2 || parts[1].iov_len != sizeof(fuse_init_out)) return;
    auto& reply = *static_cast<fuse_init_out*>(parts[1].iov_base);
    reply.flags |= FUSE_INIT_EXT | FUSE_PARALLEL_DIROPS;
    reply.flags2 |= kDirectIoAllowMmap;
  });
  return writev(device, parts, count);
}

}  // namespace

bool allow_shared_mappings(fuse_session* session) {
  fuse_custom_io io{};
  io.writev = send_reply;
  io.read = [](int device, void* to, size_t room, void*) {
    const ssize_t bytes = read(device, to, room);
    if (const int error = errno; bytes < 0 && (error == ENODEV || error == ECONNABORTED)) {
      end_all_waits();
      errno = error;
    }
    return bytes;
  };
  return fuse_session_custom_io(session, &io, fuse_session_fd(session)) == 0;
}

libfs::CopyState Cache::state_of(const Copy& copy) const {
  return copy.pin ? libfs::state_of_copy(fs_, *copy.pin) : libfs::CopyState();
}

void Cache::unlocked(const std::function<void()>& work) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  mutex_.unlock();
  const absl::Cleanup relock = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex_.lock(); };
  work();
}

// A page that is cached already can be stored to with no word to this server. So before a writable
// open is answered, a read-only copy is dropped and held again as writable.
void Cache::note_opened(fuse_ino_t inode, const arck::File& file) {
  const Guard lock(mutex_);
  Copy& copy = copies_[inode];
  ++copy.opens;
  if (!allows_writable_mapping(file)) return;
  while ((copy.asking || copy.unwanted) && !stopped_) changed_.wait(mutex_);
  ++copy.writers;
  copy.writer = libfs::proof_of_access(file.get());
  if (copy.writable || !state_of(copy).listed) return;
  copy.unwanted = true;
  changed_.notify_all();
  while ((held_.contains(inode) || copy.asking) && !stopped_) changed_.wait(mutex_);
  const int error = hold(inode, file);
  copy.unwanted = false;
  if (error == 0) return;
  --copy.writers;
  end_use(inode, copy);
  throw std::system_error(-error, std::generic_category());
}

void Cache::note_closed(fuse_ino_t inode, const arck::File& file) {
  const Guard lock(mutex_);
  Copy& copy = copies_.at(inode);
  copy.writers -= allows_writable_mapping(file) ? 1 : 0;
  end_use(inode, copy);
}

// Counts one use less. At the last, the kernel has written back what was dirty, and drops the rest
// when the file is next opened.
void Cache::end_use(fuse_ino_t inode, Copy& copy) {
  if (--copy.opens != 0) return;
  if (copy.pin) libfs::free_pin(fs_, *copy.pin);
  held_.erase(inode);
  copies_.erase(inode);
}

// Holds a read back until a drop is over; but not if the drop concerns these pages. The kernel
// locks a page while it is being read, so that drop may be waiting for this very reply.
void Cache::await_drop(Copy& copy, uint64_t first, uint64_t end) {
  const auto is_over = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return (copy.dropping == 0 && !copy.unwanted) || stopped_;
  };
  while (!changed_.wait_for(mutex_, kLongestHeldBack, is_over)) {
    if (copy.being_dropped.lower_bound(first) != copy.being_dropped.lower_bound(end)) return;
  }
}

// Asks the controller for the copy, as writable if any open allows that. Returns 0 or an error.
int Cache::hold(fuse_ino_t inode, const arck::File& file) {
  Copy& copy = copies_.at(inode);
  if (!copy.pin) copy.pin = libfs::take_pin(fs_);
  if (!copy.pin) return -ENOMEM;
  const bool writable = copy.writers != 0;
  const arckfs_opened access = writable ? copy.writer : libfs::proof_of_access(file.get());
  const bool needs_bases =
      writable && (late_write_backs_ || most_bases_ != 0) && copy.bases == nullptr;
  copy.asking = true;
  arckfs_file* reader = nullptr;
  int error = 0;
  unlocked([&, pin = *copy.pin] {
    if (needs_bases) error = libfs::reopen_as_is(file.get(), &reader);
    if (error == 0) error = libfs::hold_copy(file.get(), pin, access, writable);
  });
  if (reader != nullptr) copy.bases = std::make_unique<BasePages>(arck::File(reader));
  copy.asking = false;
  changed_.notify_all();
  if (error != 0) return error;
  copy.writable = writable;
  held_.insert(inode);
  return 0;
}

void Cache::fill(fuse_ino_t inode, const arck::File& file, off_t offset, size_t bytes,
                 const std::function<void(std::string_view)>& reply) {
  const uint64_t first = offset / kPageBytes;
  const uint64_t end = divide_up(offset + bytes, kPageBytes);
  const Guard lock(mutex_);
  Copy& copy = copies_.at(inode);
  copy.pages.erase(copy.pages.lower_bound(first), copy.pages.lower_bound(end));
  do {
    changed_.wait(mutex_, [&] { return !copy.asking; });
    await_drop(copy, first, end);
  } while (copy.asking);
  if (const int error = held_.contains(inode) ? 0 : hold(inode, file)) {
    throw std::system_error(-error, std::generic_category());
  }
  BasePages* const bases = copy.bases.get();
  if (bases != nullptr) bases->forget(first, end);
  for (uint64_t page = first; page < end; ++page) copy.pages.insert(copy.pages.end(), page);
  while_counted(inode, copy.reads, [&] {
    const auto buffer = std::make_unique_for_overwrite<char[]>(bytes);
    const std::string_view read(buffer.get(), file.pread(buffer.get(), bytes, offset).value());
    if (bases != nullptr && most_bases_ != 0) bases->note_read(first, end, read);
    reply(read);
  });
}

// Runs work() without the mutex, counted in `count`. It counts as an open too, since the file may
// be closed as soon as work() has replied.
void Cache::while_counted(fuse_ino_t inode, int& count, const std::function<void()>& work) {
  Copy& copy = copies_.at(inode);
  ++count;
  ++copy.opens;
  const absl::Cleanup finish = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    --count;
    changed_.notify_all();
    end_use(inode, copy);
  };
  unlocked(work);
}

void Cache::write_back(fuse_ino_t inode, const arck::File& file, off_t offset,
                       std::string_view bytes, const std::function<void(size_t)>& reply) {
  const Guard lock(mutex_);
  Copy& copy = copies_.at(inode);
  BasePages* const bases = copy.bases.get();
  const bool has_base =
      bases != nullptr &&
      bases->has_any(offset / kPageBytes, divide_up(offset + bytes.size(), kPageBytes));
  if (!has_base && !held_.contains(inode)) throw std::system_error(EIO, std::generic_category());
  const auto is_passed_by = [&] { return !state_of(copy).held; };
  const auto write = [&]() -> ssize_t {
    if (bases == nullptr) return arckfs_pwrite(file.get(), bytes.data(), bytes.size(), offset);
    const int error = bases->write_back(file, offset, bytes, is_passed_by);
    return error != 0 ? error : std::ssize(bytes);
  };
  ++copy.writes_begun;
  while_counted(inode, copy.writes, [&] {
    const ssize_t result = write();
    if (result < 0) throw std::system_error(static_cast<int>(-result), std::generic_category());
    reply(result);
  });
}

// The kernel drops the pages before it sends the write, but a mapping may have fetched them again
// since.
void Cache::go_round(fuse_session* session, fuse_ino_t inode, uint64_t from, uint64_t to,
                     const std::function<void()>& write) {
  const Guard lock(mutex_);
  Copy& copy = copies_.at(inode);
  changed_.wait(mutex_, [&] { return copy.dropping == 0 && !copy.asking; });
  ++copy.dropping;
  evict(session, inode, from / kPageBytes, (to - 1) / kPageBytes + 1);
  --copy.dropping;
  while_counted(inode, copy.dropping, write);
}

// Has the kernel write back and drop its pages in [first, end). A page that is read meanwhile must
// go too, unless the kernel asks for it again, and so has dropped it.
void Cache::evict(fuse_session* session, fuse_ino_t inode, uint64_t first, uint64_t end) {
  Copy& copy = copies_.at(inode);
  const auto has_none = [&] {
    return copy.pages.lower_bound(first) == copy.pages.lower_bound(end);
  };
  if (has_none()) return;
  Pages evicted;
  for (; !has_none(); changed_.wait_for(mutex_, kShortestPoll, has_none)) {
    changed_.wait(mutex_, [&] { return copy.reads == 0; });
    copy.being_dropped.insert(copy.pages.lower_bound(first), copy.pages.lower_bound(end));
    copy.pages.erase(copy.pages.lower_bound(first), copy.pages.lower_bound(end));
    unlocked([&] {
      for (auto at = copy.being_dropped.begin(); at != copy.being_dropped.end();) {
        const uint64_t start = *at;
        uint64_t stop = start;
        for (; at != copy.being_dropped.end() && *at == stop; ++at) ++stop;
        fuse_lowlevel_notify_inval_inode(session, inode, static_cast<off_t>(start * kPageBytes),
                                         static_cast<off_t>((stop - start) * kPageBytes));
      }
    });
    evicted.merge(copy.being_dropped);
    copy.being_dropped.clear();
  }
  if (copy.bases == nullptr) return;
  for (uint64_t begun = 0; late_write_backs_ && (copy.writes != 0 || begun != copy.writes_begun);) {
    begun = copy.writes_begun;
    changed_.wait_for(mutex_, kWriteBackLull, [] { return false; });
  }
  std::erase_if(evicted, [&](uint64_t page) { return copy.pages.contains(page); });
  if (late_write_backs_) return copy.bases->note_dropped(evicted);
  for (const uint64_t page : evicted) copy.bases->forget(page, page + 1);
}

void Cache::drop(fuse_session* session, fuse_ino_t inode, Copy& copy) {
  ++copy.opens;
  changed_.wait(mutex_, [&] { return copy.dropping == 0; });
  ++copy.dropping;
  evict(session, inode, 0, UINT64_MAX);
  changed_.wait(mutex_, [&] { return copy.writes == 0; });
  libfs::release_copy(fs_, *copy.pin);
  held_.erase(inode);
  --copy.dropping;
  changed_.notify_all();
  end_use(inode, copy);
}

void Cache::watch(fuse_session* session) {
  const Guard lock(mutex_);
  for (auto pause = kShortestPoll; !stopped_; pause = std::min(2 * pause, kLongestPoll)) {
    if (held_.empty()) pause = kShortestPoll;
    while (held_.empty() && !stopped_) changed_.wait(mutex_);
    changed_.wait_for(mutex_, pause,
                      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopped_; });
    for (const fuse_ino_t inode : std::vector(held_.begin(), held_.end())) {
      if (!held_.contains(inode)) continue;
      Copy& copy = copies_.at(inode);
      const bool full =
          most_bases_ != 0 && copy.bases != nullptr && copy.pages.size() > most_bases_;
      const libfs::CopyState state = state_of(copy);
      if (!full && !copy.unwanted && state.held && !state.wanted) continue;
      // The reads that made it full were sent after any write-back of a page that an earlier turn
      // dropped, so those pages need their bases no longer.
      if (full) copy.bases->forget_dropped();
      drop(session, inode, copy);
      pause = kShortestPoll / 2;
    }
  }
}

void Cache::stop() {
  const Guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace arckfs_internal::mounted
