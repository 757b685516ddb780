#include "tests/crash/stepper.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "tests/rig/insides.h"

namespace arckfs_test {
namespace {

Stepper* current_stepper = nullptr;

void move_pages(std::byte* from, std::byte* to, size_t bytes) {
  ARCKFS_CHECK(mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
}

void reserve_at(std::byte* at, size_t bytes) {
  ARCKFS_CHECK(mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == at);
}

}  // namespace

Stepper::Stepper(World& world, std::function<void(const Step&)> visit)
    : world_(world), visit_(std::move(visit)) {
  current_stepper = this;
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &action, &former_);
  world.rig->on_request = [this](bool is_answered) { on_request(is_answered); };
  world.memory.interrupt(world.caller->recorder, [this] {
    take_step(Step::kAfterStore);
    if (state_ == State::kStepping && !shown_.empty()) protect_all(PROT_NONE);
  });
  protect_all(PROT_NONE);
}

Stepper::~Stepper() {
  state_ == State::kCutOff ? bring_back() : protect_all(PROT_READ | PROT_WRITE);
  world_.memory.interrupt(nullptr, {});
  world_.rig->on_request = {};
  sigaction(SIGSEGV, &former_, nullptr);
}

void Stepper::cut_off(const std::array<char, kPageBytes>& garbage) {
  scratch_ = arckfs_internal::Descriptor(memfd_create("scratch", MFD_CLOEXEC));
  ARCKFS_CHECK(write(scratch_.get(), garbage.data(), garbage.size()) == kPageBytes);
  aside_ = arckfs_internal::Mapping::reserve(pool_.size());
  move_pages(pool_.data(), aside_.base(), pool_.size());
  reserve_at(pool_.data(), pool_.size());
  state_ = State::kCutOff;
}

void Stepper::bring_back() {
  move_pages(aside_.base(), pool_.data(), pool_.size());
  reserve_at(aside_.base(), pool_.size());
  state_ = State::kOver;
}

// The pool is never touched inside malloc(), so this may do anything.
void Stepper::on_fault(int number, siginfo_t* fault, void* context) {
  constexpr greg_t kWasAStore = 2;
  Stepper& self = *current_stepper;
  const uint64_t offset = static_cast<std::byte*>(fault->si_addr) - self.pool_.data();
  if (offset >= self.pool_.size()) return void(signal(number, SIG_DFL));

  const greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const bool stores = (registers[REG_ERR] & kWasAStore) != 0;
  self.page_ = offset / kPageBytes;
  self.instruction_ = registers[REG_RIP];
  self.take_step(stores ? Step::kBeforeStore : Step::kBeforeLoad);
  std::byte* const page = &self.pool_[offset & -kPageBytes];
  if (self.state_ == State::kCutOff) {
    ARCKFS_CHECK(mmap(page, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      self.scratch_.get(), 0) == page);
  } else {
    self.show(page, stores ? PROT_READ | PROT_WRITE : PROT_READ);
  }
}

void Stepper::take_step(Step::Kind kind) {
  if (state_ != State::kStepping || world_.caller == nullptr) return;
  const arckfs_control& control = world_.caller->fs()->client()->control;
  for (const arckfs_worker& worker : std::span(control.workers, control.workers_used)) {
    if (worker.announced == 0 || worker.announced > ARCKFS_MAX_LEASES) continue;
    const auto shown = shown_;
    state_ = State::kPaused;
    protect_all(PROT_READ | PROT_WRITE);
    visit_({kind, page_, instruction_, worker});
    if (state_ == State::kCutOff) return;
    state_ = State::kStepping;
    protect_all(PROT_NONE);
    for (const auto& [page, protection] : shown) show(page, protection);
  }
}

void Stepper::on_request(bool is_answered) {
  if (state_ == State::kCutOff) bring_back();
  if (state_ == State::kStepping) protect_all(is_answered ? PROT_NONE : PROT_READ | PROT_WRITE);
}

void Stepper::protect_all(int protection) {
  ARCKFS_CHECK(mprotect(pool_.data(), pool_.size(), protection) == 0);
  shown_.clear();
}

void Stepper::show(std::byte* page, int protection) {
  constexpr size_t kMostShown = 4;  // that one instruction can need
  ARCKFS_CHECK(mprotect(page, kPageBytes, protection) == 0);
  std::erase_if(shown_, [&](const auto& shown) { return shown.first == page; });
  shown_.emplace_back(page, protection);
  if (shown_.size() <= kMostShown) return;
  ARCKFS_CHECK(mprotect(shown_.front().first, kPageBytes, PROT_NONE) == 0);
  shown_.pop_front();
}

}  // namespace arckfs_test
