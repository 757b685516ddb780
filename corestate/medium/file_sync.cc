#include "corestate/medium/file_sync.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "corestate/base/mapping.h"
#include "corestate/base/units.h"
#include "corestate/medium/cpu.h"
#include "corestate/medium/cpu_keys.h"

namespace arckfs_internal::inline corestate {
namespace {

// Each msync() has the disk empty its cache, while clean pages inside a span cost nothing. So near
// spans are joined, and so are the nearest of too many.
constexpr uintptr_t kNearBytes = 1 << 20;
constexpr size_t kMostSpans = 4;

struct Owners {
  Mutex mutex;
  std::vector<std::weak_ptr<FileSync>> all ABSL_GUARDED_BY(mutex);
  std::once_flag catches_faults;
  struct sigaction earlier_action {};  // for SIGBUS
};

Owners& owners() {
  static auto* const kept = new Owners;
  return *kept;
}

// Whether a store there would raise SIGBUS, as when a copy-on-write file system is full.
bool would_fault(void* to, size_t bytes) { return !populate(to, bytes) && errno == EFAULT; }

// Whether a load there would too, because the disk cannot read a block.
bool is_unreadable(void* at, size_t bytes) {
  return !populate(at, bytes, false) && errno == EFAULT;
}

}  // namespace

bool Window::make_private() const {
  return mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
              static_cast<off_t>(offset)) == at &&
         madvise(at, bytes, MADV_DONTDUMP) == 0;
}

std::shared_ptr<FileSync> FileSync::for_owner(const std::vector<Window>& windows) {
  auto made = std::make_shared<FileSync>(windows);
  const Guard lock(owners().mutex);
  std::erase_if(owners().all, [](const auto& owner) { return owner.expired(); });
  owners().all.push_back(made);
  std::call_once(owners().catches_faults, [] {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &owners().earlier_action);
  });
  return made;
}

std::shared_ptr<FileSync> FileSync::owner_of(const void* at) {
  const auto holds_it = [&](const Window& window) {
    return reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(window.at) < window.bytes;
  };
  const Guard lock(owners().mutex);
  for (const std::weak_ptr<FileSync>& known : owners().all) {
    std::shared_ptr<FileSync> owner = known.lock();
    if (owner != nullptr && std::ranges::any_of(owner->windows_, holds_it)) return owner;
  }
  return nullptr;
}

std::shared_ptr<FileSync> FileSync::of(std::byte* base, size_t bytes) {
  if (std::shared_ptr<FileSync> owner = owner_of(base)) return owner;
  return std::make_shared<FileSync>(std::vector<Window>{{base, bytes, -1, 0}});
}

// This may take locks, since no thread touches a mapped file while it holds one of them.
void FileSync::on_bus_error(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const struct sigaction& earlier = owners().earlier_action;
  if (const auto owner = info->si_code == BUS_ADRERR ? owner_of(info->si_addr) : nullptr) {
    owner->fail_to_read();
    owner->keep_stores_private();  // first, so that nothing made from the zeros reaches the pool
    auto* const page =
        reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(info->si_addr) & -kPageBytes);
    ARCKFS_CHECK(mmap(page, kPageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
  } else if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) {
    earlier.sa_sigaction(signal, info, context);  // the kernel too passes all three
  } else {
    std::signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
  }
  errno = error;
}

FileSync::FileSync(const std::vector<Window>& windows)
    : windows_(windows), pending_(windows.size()), record_(service_record(windows[0].at)) {}

int FileSync::error() {
  if (const int known = error_.load()) return known;
  uint32_t told = shared_error_ != nullptr ? load_once(*shared_error_) : 0;
  if (told == 0) told = load_once(record_.write_error);
  if (told == 0) told = load_once(record_.store_error);
  if (told == 0) return 0;
  return error_ = told == ENOSPC || told == EDQUOT ? static_cast<int>(told) : EIO;
}

void FileSync::fail_to_write(int error) { fail(error, record_.write_error); }

// The record of the failure need not reach the disk. It guards against the cache, and a reboot
// empties that.
void FileSync::fail(int error, uint32_t& recorded) {
  error_ = error == ENOSPC || error == EDQUOT ? error : EIO;
  if (shared_error_ != nullptr) store_fenced(*shared_error_, error);
  // A client that only syncs has no right to store under its protection key.
  const bool has_keys = cpu::has_keys();
  const cpu::Rights rights = has_keys ? cpu::rights() : 0;
  if (has_keys) cpu::set_rights(0);
  if (!would_fault(&recorded, sizeof recorded)) store_fenced(recorded, error);
  if (has_keys) cpu::set_rights(rights);
}

void FileSync::fail_to_read() {
  met_unreadable_block_ = true;
  fail(EIO, record_.store_error);
}

void FileSync::keep_stores_private() {
  std::call_once(made_private_, [&] {
    // If that fails, dying is the only other way to store nothing more.
    for (const Window& window : windows_) ARCKFS_CHECK(window.make_private());
    if (on_stop) on_stop();
  });
}

bool FileSync::admits(void* to, size_t bytes) {
  if (error() == 0 && bytes != 0 && would_fault(to, bytes)) {
    is_unreadable(to, bytes) ? fail_to_read() : fail(ENOSPC, record_.store_error);
  }
  if (error() == 0) return true;
  if (windows_[0].fd < 0) return false;
  keep_stores_private();
  return true;
}

void FileSync::add(std::vector<Span>& spans, Span added) {
  spans.insert(std::ranges::upper_bound(spans, added.from, {}, &Span::from), added);
  const auto gap_after = [&](size_t i) {
    return std::max(spans[i + 1].from, spans[i].to) - spans[i].to;
  };
  while (spans.size() > 1) {
    size_t nearest = 0;
    for (size_t i = 1; i + 1 < spans.size(); ++i) {
      if (gap_after(i) < gap_after(nearest)) nearest = i;
    }
    if (spans.size() <= kMostSpans && gap_after(nearest) > kNearBytes) return;
    spans[nearest].to = std::max(spans[nearest].to, spans[nearest + 1].to);
    spans.erase(spans.begin() + static_cast<ptrdiff_t>(nearest) + 1);
  }
}

void FileSync::note(const void* from, size_t bytes) {
  if (bytes == 0) return;
  const auto first = reinterpret_cast<uintptr_t>(from);
  const Guard lock(pending_mutex_);
  for (size_t i = 0; i < windows_.size(); ++i) {
    const auto start = reinterpret_cast<uintptr_t>(windows_[i].at);
    const Span inside{
        std::max(first & -kPageBytes, start),
        std::min(divide_up(first + bytes, kPageBytes) * kPageBytes, start + windows_[i].bytes)};
    if (inside.from < inside.to) add(pending_[i], inside);
  }
}

void FileSync::sync() {
  const Guard turn(turn_mutex_);
  for (size_t i = 0; i < windows_.size(); ++i) {
    std::array<Span, kMostSpans> spans{};
    {
      const Guard lock(pending_mutex_);
      std::ranges::copy(pending_[i], spans.begin());
      pending_[i].clear();
    }
    for (const auto [from, to] : spans) {
      if (from == to || error() != 0) break;
      // libc's msync() is a point at which the thread could be cancelled.
      if (syscall(SYS_msync, from, to - from, MS_SYNC) != 0) fail_to_write(errno);
    }
  }
}

}  // namespace arckfs_internal::inline corestate
