#include "controller/rendezvous/truncation.h"

#include <sys/mman.h>

#include <csignal>

namespace arckfs_internal::hosted {

// A handler walks these with no lock, so they are reused and never freed.
struct ControlMappings::Range {
  static inline constinit std::atomic<Range*> first = nullptr;

  std::atomic<ControlMappings*> owner;
  std::atomic<std::byte*> from = nullptr;
  std::atomic<size_t> bytes = 0;  // set last, and cleared first
  Range* next = nullptr;
};

namespace {

struct sigaction earlier_action;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && ControlMappings::answer_fault(info->si_addr)) return;
  if (earlier_action.sa_handler != SIG_DFL && earlier_action.sa_handler != SIG_IGN) {
    return earlier_action.sa_sigaction(signal, info, context);  // the kernel too passes all three
  }
  if (earlier_action.sa_handler == SIG_IGN && info->si_code <= 0) return;
  std::signal(SIGBUS, SIG_DFL);
  // A fault comes again by itself, and the core file then shows its address.
  if (info->si_code <= 0 || info->si_code == BUS_MCEERR_AO) raise(SIGBUS);
}

}  // namespace

ControlMappings::~ControlMappings() {
  for (Range* range = Range::first; range != nullptr; range = range->next) {
    if (range->owner != this) continue;
    range->bytes = 0;
    range->owner = nullptr;
  }
}

const Mapping& ControlMappings::add(Mapping mapping) {
  Range* range = Range::first;
  for (ControlMappings* none = nullptr;
       range != nullptr && !range->owner.compare_exchange_strong(none, this); none = nullptr) {
    range = range->next;
  }
  if (range == nullptr) {
    range = new Range{this, nullptr, 0, Range::first};
    while (!Range::first.compare_exchange_weak(range->next, range)) {
    }
  }
  range->from = mapping.base();
  range->bytes = mapping.bytes();
  madvise(mapping.base(), mapping.bytes(), MADV_DONTDUMP);
  return mappings_.emplace_back(std::move(mapping));
}

bool ControlMappings::answer_fault(const void* at) {
  ControlMappings* victim = nullptr;
  for (const Range* range = Range::first; range != nullptr; range = range->next) {
    const size_t bytes = range->bytes;
    if (reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(range->from.load()) < bytes) {
      victim = range->owner;
    }
  }
  if (victim == nullptr) return false;
  if (on_truncation != nullptr) on_truncation();
  // Another thread may be replacing them. This one faults again until that is done.
  if (victim->truncated_.exchange(true)) return true;
  const int error = errno;
  for (const Range* range = Range::first; range != nullptr; range = range->next) {
    ARCKFS_CHECK(range->owner != victim || range->bytes == 0 ||
                 mmap(range->from, range->bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
                      0) != MAP_FAILED);
  }
  errno = error;
  return true;
}

void ControlMappings::catch_faults() {
  static constinit std::atomic<bool> installed = false;
  if (!needs_handler || installed.exchange(true)) return;
  sigaction(SIGBUS, nullptr, &earlier_action);
  struct sigaction action = earlier_action;
  action.sa_sigaction = on_bus_error;
  action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace arckfs_internal::hosted
