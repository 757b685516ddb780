#include "frontends/intercept/calls/completions.h"

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "frontends/intercept/base/scratch.h"
#include "frontends/intercept/base/user_memory.h"

namespace arckfs_internal::preload {

struct Proxy {
  iocb request;  // Its address is the `obj` of an event that has yet to be mended.
  uint64_t original;
  std::optional<long> result;
};

namespace {

// The kernel's struct aio_ring. A context is the address of one, and its events follow it.
struct AioRing {
  static constexpr uint32_t kMagic = 0xa10a10a1;
  static constexpr uint32_t kEventsComeEarly = 1U << 31;

  uint32_t id;
  uint32_t size;
  std::atomic<uint32_t> head;
  std::atomic<uint32_t> tail;
  uint32_t magic;
  uint32_t compatible_features;
  std::atomic<uint32_t> incompatible_features;
  uint32_t header_bytes;
};

// Null if the context cannot be one.
AioRing* ring_of(aio_context_t context) {
  auto* const ring = from_word<AioRing*>(to_word(context));
  return context % kPageBytes == 0 && readable(ring) && ring->magic == AioRing::kMagic ? ring
                                                                                       : nullptr;
}

// What is kept for a context while it has either of these.
struct AioContext {
  size_t reapers = 0;                                  // Threads that are in io_getevents().
  std::map<uint64_t, std::unique_ptr<Proxy>> proxies;  // By the address of the request.
};

// Guarded by the main process's lock, as is all that they hold. A fork takes that lock.
constinit std::map<aio_context_t, AioContext>* aio_contexts = nullptr;

AioContext& state_of(aio_context_t context) {
  if (aio_contexts == nullptr) aio_contexts = new std::map<aio_context_t, AioContext>;
  return (*aio_contexts)[context];
}

// Returns whether the event is ready for the program, which it is not while its request is served.
bool mend_event(AioContext& state, io_event& event) {
  const auto found = state.proxies.find(event.obj);
  if (found == state.proxies.end()) return true;
  if (!found->second->result) return false;
  event.obj = found->second->original;
  event.res = *found->second->result;
  state.proxies.erase(found);
  return true;
}

// Unless the context has a reaper, mends its ring and forgets the proxies that have finished.
void mend_ring(aio_context_t context) {
  AioContext& state = state_of(context);
  if (state.reapers != 0) return;
  if (AioRing* const ring = state.proxies.empty() ? nullptr : ring_of(context)) {
    auto* const events = reinterpret_cast<io_event*>(ring + 1);
    const uint32_t size = ring->size;
    const uint32_t head = ring->head;
    uint32_t at = ring->tail;
    // The newest event is the likeliest to need it.
    for (uint32_t left = size; left != 0 && at != head && !state.proxies.empty(); --left) {
      at = (at + size - 1) % size;
      if (readable(&events[at])) mend_event(state, events[at]);
    }
  }
  std::erase_if(state.proxies, [](const auto& each) { return each.second->result.has_value(); });
  if (state.proxies.empty()) aio_contexts->erase(context);
}

// Keeps a ring from being mended. It is destroyed in a Section, however its thread's wait ends.
class Reaper {
 public:
  Reaper() = default;
  Reaper(const Reaper&) = delete;
  ~Reaper() {
    if (!context_) return;
    const Guard guard(main_process.lock);
    --state_of(*context_).reapers;
    mend_ring(*context_);
  }

  void enter(aio_context_t context) {
    const Section section;
    const Guard guard(main_process.lock);
    ++state_of(context).reapers;
    context_ = context;
  }

  // May wait for another thread to finish serving a request.
  void mend(std::span<io_event> events) const {
    constexpr timespec kPause{0, 20'000};
    const Section section;
    for (io_event& event : events) {
      while (!try_to_mend(event)) kernel(SYS_nanosleep, &kPause, nullptr);
    }
  }

 private:
  bool try_to_mend(io_event& event) const {
    const Guard guard(main_process.lock);
    return mend_event(state_of(*context_), event);
  }

  std::optional<aio_context_t> context_;
};

// Another thread may submit one of the pool's requests at any time, so this is for every context.
long get_events(Call& call) {
  const Scratch<Reaper> reaper(1);
  reaper.get()->enter(call[0]);
  call.reported = true;
  const long count = wait_in_kernel(call);
  if (count > 0) reaper.get()->mend({static_cast<io_event*>(call[3]), static_cast<size_t>(count)});
  return count;
}

// The ring must not be unmapped while it is being mended.
long destroy_context(Call& call) {
  const Scratch<Reaper> reaper(1);
  reaper.get()->enter(call[0]);
  return call.to_kernel();
}

ROUTES kCompletionRoutes = std::to_array<Route>({
    {SYS_io_destroy, destroy_context},
    {SYS_io_getevents, get_events},
    {SYS_io_pgetevents, get_events},
});

}  // namespace

long Completion::start(const iocb& request, const iocb* address) {
  auto owned = std::make_unique<Proxy>(Proxy{{}, static_cast<uint64_t>(to_word(address)), {}});
  proxy_ = owned.get();
  // It reads no bytes of the stand-in. That is a socket, so with an offset it fails, and an event
  // that is seen too soon tells of no success.
  iocb* const proxy = &proxy_->request;
  proxy->aio_data = request.aio_data;
  proxy->aio_lio_opcode = IOCB_CMD_PREAD;
  proxy->aio_fildes = request.aio_fildes;
  proxy->aio_offset = 1;
  proxy->aio_flags = request.aio_flags & IOCB_FLAG_IOPRIO;
  proxy->aio_reqprio = request.aio_reqprio;
  {
    const Guard guard(main_process.lock);
    state_of(context_).proxies.emplace(to_word(proxy), std::move(owned));
    if (AioRing* const ring = libfs::single_threaded() ? nullptr : ring_of(context_)) {
      ring->incompatible_features = AioRing::kEventsComeEarly;
    }
  }
  const long submitted = kernel(SYS_io_submit, context_, 1, &proxy);
  if (submitted == 1) return 0;
  const Guard guard(main_process.lock);
  state_of(context_).proxies.erase(to_word(proxy));
  mend_ring(context_);
  return submitted;
}

void Completion::finish(long result) {
  const Guard guard(main_process.lock);
  proxy_->result = result;
  mend_ring(context_);
}

}  // namespace arckfs_internal::preload
