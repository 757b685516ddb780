#include "frontends/fuse/cache.h"

#include <absl/cleanup/cleanup.h>
#include <linux/fuse.h>

#include "libfs/api/parts.h"
#include "libfs/file/mapped.h"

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
// A server that stalls in mid-write is evicted, and the write fails with EIO. The kernel would not
// send those pages again.
constexpr int kWriteBackAttempts = 4;

bool allows_writable_mapping(const arck::File& file) {
  return file.get()->readable && file.get()->writable;
}

// libfuse 3.14 has no name for the flag, so it is added to the reply to FUSE_INIT, the first.
ssize_t send_reply(int device, iovec* parts, int count, void* /*server*/) {
  constexpr uint32_t kDirectIoAllowMmap = 1U << (36 - 32);
  static std::once_flag first;
  std::call_once(first, [&] {
    if (count != 2 || parts[1].iov_len != sizeof(fuse_init_out)) return;
    auto& reply = *static_cast<fuse_init_out*>(parts[1].iov_base);
    reply.flags |= FUSE_INIT_EXT;
    reply.flags2 |= kDirectIoAllowMmap;
  });
  return writev(device, parts, count);
}

}  // namespace

bool allow_shared_mappings(fuse_session* session) {
  fuse_custom_io io{};
  io.writev = send_reply;
  io.read = [](int device, void* to, size_t room, void*) { return read(device, to, room); };
  return fuse_session_custom_io(session, &io, fuse_session_fd(session)) == 0;
}

uint64_t Cache::pin_of(const Copy& copy) const {
  return copy.slots.empty() ? 0 : load_once(fs_->client()->control.pins[copy.slots[0]]);
}

// A page that is cached already can be stored to with no word to this server.
void Cache::note_opened(fuse_ino_t inode, const arck::File& file) {
  Lock lock(mutex_);
  Copy& copy = copies_[inode];
  ++copy.opens;
  if (!allows_writable_mapping(file)) return;
  changed_.wait(lock, [&] { return !(copy.asking || copy.unwanted) || stopped_; });
  ++copy.writers;
  copy.writer = fs_->client()->control.opens[file.get()->number];
  if (copy.writable || pin_of(copy) == 0) return;
  copy.unwanted = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !(held_.contains(inode) || copy.asking) || stopped_; });
  const int error = hold(lock, inode, file);
  copy.unwanted = false;
  if (error == 0) return;
  --copy.writers;
  end_use(inode, copy);
  throw std::system_error(-error, std::generic_category());
}

void Cache::note_closed(fuse_ino_t inode, const arck::File& file) {
  const Lock lock(mutex_);
  Copy& copy = copies_.at(inode);
  copy.writers -= allows_writable_mapping(file) ? 1 : 0;
  end_use(inode, copy);
}

// The kernel has written back what was dirty, and drops the rest when the file is next opened.
void Cache::end_use(fuse_ino_t inode, Copy& copy) {
  if (--copy.opens != 0) return;
  fs_->client()->pins.unlist(copy.slots);
  held_.erase(inode);
  copies_.erase(inode);
}

// A page is locked while it is being read, so dropping it may be waiting for this very reply.
void Cache::await_drop(Lock& lock, Copy& copy, uint64_t first, uint64_t end) {
  while (!changed_.wait_for(lock, kLongestHeldBack,
                            [&] { return (copy.dropping == 0 && !copy.unwanted) || stopped_; })) {
    if (copy.being_dropped.lower_bound(first) != copy.being_dropped.lower_bound(end)) return;
  }
}

int Cache::hold(Lock& lock, fuse_ino_t inode, const arck::File& file) {
  Copy& copy = copies_.at(inode);
  Client& client = *fs_->client();
  if (copy.slots.empty() && !client.pins.set_aside(copy.slots)) return -ENOMEM;
  const bool writable = copy.writers != 0;
  const arckfs_opened entry = writable ? copy.writer : client.control.opens[file.get()->number];
  const uint32_t kind = writable ? ARCKFS_PIN_WRITABLE_COPY : ARCKFS_PIN_COPY;
  const arckfs_map_request request{{}, {}, kind, copy.slots[0], 0};
  const bool needs_bases =
      writable && (late_write_backs_ || most_bases_ != 0) && copy.bases == nullptr;
  copy.asking = true;
  lock.unlock();
  arckfs_file* reader = nullptr;
  int error = needs_bases ? reopen_as_is(file.get(), &reader) : 0;
  if (error == 0) {
    error = with_node(file.get(), [&](Call& call, Node& node) {
      return request_map(call, node, entry, request);
    });
  }
  lock.lock();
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
  Lock lock(mutex_);
  Copy& copy = copies_.at(inode);
  copy.pages.erase(copy.pages.lower_bound(first), copy.pages.lower_bound(end));
  do {
    changed_.wait(lock, [&] { return !copy.asking; });
    await_drop(lock, copy, first, end);
  } while (copy.asking);
  if (const int error = held_.contains(inode) ? 0 : hold(lock, inode, file)) {
    throw std::system_error(-error, std::generic_category());
  }
  BasePages* const bases = copy.bases.get();
  if (bases != nullptr) bases->forget(first, end);
  for (uint64_t page = first; page < end; ++page) copy.pages.insert(copy.pages.end(), page);
  while_counted(lock, inode, copy.reads, [&] {
    const auto buffer = std::make_unique_for_overwrite<char[]>(bytes);
    const std::string_view read(buffer.get(), file.pread(buffer.get(), bytes, offset).value());
    if (bases != nullptr && most_bases_ != 0) bases->note_read(first, end, read);
    reply(read);
  });
}

// The file may be closed as soon as there is a reply.
void Cache::while_counted(Lock& lock, fuse_ino_t inode, int& count,
                          const std::function<void()>& work) {
  Copy& copy = copies_.at(inode);
  ++count;
  ++copy.opens;
  const absl::Cleanup finish = [&] {
    lock.lock();
    --count;
    changed_.notify_all();
    end_use(inode, copy);
  };
  lock.unlock();
  work();
}

void Cache::write_back(fuse_ino_t inode, const arck::File& file, off_t offset,
                       std::string_view bytes, const std::function<void(size_t)>& reply) {
  Lock lock(mutex_);
  Copy& copy = copies_.at(inode);
  BasePages* const bases = copy.bases.get();
  const bool has_base =
      bases != nullptr &&
      bases->has_any(offset / kPageBytes, divide_up(offset + bytes.size(), kPageBytes));
  if (!has_base && !held_.contains(inode)) throw std::system_error(EIO, std::generic_category());
  const auto is_passed_by = [&] { return (pin_of(copy) & ARCKFS_COPY_HELD) == 0; };
  const auto write = [&]() -> ssize_t {
    if (bases == nullptr) return arckfs_pwrite(file.get(), bytes.data(), bytes.size(), offset);
    const int error = bases->write_back(file, offset, bytes, is_passed_by);
    return error != 0 ? error : std::ssize(bytes);
  };
  ++copy.writes_begun;
  while_counted(lock, inode, copy.writes, [&] {
    ssize_t result = -EIO;
    for (int count = 0; count < kWriteBackAttempts && result == -EIO; ++count) result = write();
    if (result < 0) throw std::system_error(static_cast<int>(-result), std::generic_category());
    reply(result);
  });
}

// The kernel drops those pages first, but a mapping may have fetched them again since.
void Cache::go_round(fuse_session* session, fuse_ino_t inode, uint64_t from, uint64_t to,
                     const std::function<void()>& write) {
  Lock lock(mutex_);
  Copy& copy = copies_.at(inode);
  changed_.wait(lock, [&] { return copy.dropping == 0 && !copy.asking; });
  ++copy.dropping;
  evict(lock, session, inode, from / kPageBytes, (to - 1) / kPageBytes + 1);
  --copy.dropping;
  while_counted(lock, inode, copy.dropping, write);
}

// What is read meanwhile must go too, unless the kernel asks for it again, and so has dropped it.
void Cache::evict(Lock& lock, fuse_session* session, fuse_ino_t inode, uint64_t first,
                  uint64_t end) {
  Copy& copy = copies_.at(inode);
  const auto has_none = [&] {
    return copy.pages.lower_bound(first) == copy.pages.lower_bound(end);
  };
  if (has_none()) return;
  Pages evicted;
  for (; !has_none(); changed_.wait_for(lock, kShortestPoll, has_none)) {
    changed_.wait(lock, [&] { return copy.reads == 0; });
    copy.being_dropped.insert(copy.pages.lower_bound(first), copy.pages.lower_bound(end));
    copy.pages.erase(copy.pages.lower_bound(first), copy.pages.lower_bound(end));
    lock.unlock();
    for (auto at = copy.being_dropped.begin(); at != copy.being_dropped.end();) {
      const uint64_t start = *at;
      uint64_t stop = start;
      for (; at != copy.being_dropped.end() && *at == stop; ++at) ++stop;
      fuse_lowlevel_notify_inval_inode(session, inode, static_cast<off_t>(start * kPageBytes),
                                       static_cast<off_t>((stop - start) * kPageBytes));
    }
    lock.lock();
    evicted.merge(copy.being_dropped);
    copy.being_dropped.clear();
  }
  if (copy.bases == nullptr) return;
  for (uint64_t begun = 0; late_write_backs_ && (copy.writes != 0 || begun != copy.writes_begun);) {
    begun = copy.writes_begun;
    changed_.wait_for(lock, kWriteBackLull, [] { return false; });
  }
  std::erase_if(evicted, [&](uint64_t page) { return copy.pages.contains(page); });
  if (late_write_backs_) return copy.bases->note_dropped(evicted);
  for (const uint64_t page : evicted) copy.bases->forget(page, page + 1);
}

void Cache::drop(Lock& lock, fuse_session* session, fuse_ino_t inode, Copy& copy) {
  ++copy.opens;
  changed_.wait(lock, [&] { return copy.dropping == 0; });
  ++copy.dropping;
  evict(lock, session, inode, 0, UINT64_MAX);
  changed_.wait(lock, [&] { return copy.writes == 0; });
  __atomic_fetch_and(&fs_->client()->control.pins[copy.slots[0]],
                     ~(ARCKFS_COPY_HELD | ARCKFS_COPY_WANTED), __ATOMIC_SEQ_CST);
  held_.erase(inode);
  --copy.dropping;
  changed_.notify_all();
  end_use(inode, copy);
}

void Cache::watch(fuse_session* session) {
  Lock lock(mutex_);
  for (auto pause = kShortestPoll; !stopped_; pause = std::min(2 * pause, kLongestPoll)) {
    if (held_.empty()) pause = kShortestPoll;
    changed_.wait(lock, [&] { return !held_.empty() || stopped_; });
    changed_.wait_for(lock, pause, [&] { return stopped_; });
    for (const fuse_ino_t inode : std::vector(held_.begin(), held_.end())) {
      if (!held_.contains(inode)) continue;
      Copy& copy = copies_.at(inode);
      const bool full =
          most_bases_ != 0 && copy.bases != nullptr && copy.pages.size() > most_bases_;
      const uint64_t state = pin_of(copy) & (ARCKFS_COPY_HELD | ARCKFS_COPY_WANTED);
      if (!full && !copy.unwanted && state == ARCKFS_COPY_HELD) continue;
      // All those reads were sent after any write-back of a page that an earlier turn dropped.
      if (full) copy.bases->forget_dropped();
      drop(lock, session, inode, copy);
      pause = kShortestPoll / 2;
    }
  }
}

void Cache::stop() {
  const Lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace arckfs_internal::mounted
