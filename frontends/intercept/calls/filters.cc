#include "frontends/intercept/calls/filters.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <span>

#include "frontends/intercept/base/user_memory.h"

namespace arckfs_internal::preload {
namespace {

// A filter as the kernel would run it. Jumps only go forwards, so it ends. Whatever the kernel
// would refuse, and the few operations that filters have no use for, count as a kill.
class FilterMachine {
 public:
  explicit FilterMachine(const seccomp_data& call) { std::memcpy(&call_, &call, sizeof(call)); }

  uint32_t run(std::span<const sock_filter> code) {
    for (size_t next = 0; next < code.size(); ++next) {
      const sock_filter step = code[next];
      if (step.code == (BPF_RET | BPF_K)) return step.k;
      if (step.code == (BPF_RET | BPF_A)) return accumulator_;
      if (BPF_CLASS(step.code) == BPF_JMP) {
        next += BPF_OP(step.code) == BPF_JA ? step.k : holds(step) ? step.jt : step.jf;
      } else if (!compute(step)) {
        break;
      }
    }
    return SECCOMP_RET_KILL_PROCESS;
  }

 private:
  [[nodiscard]] uint32_t operand(const sock_filter& step) const {
    return BPF_SRC(step.code) == BPF_X ? index_ : step.k;
  }

  [[nodiscard]] bool holds(const sock_filter& step) const {
    switch (BPF_OP(step.code)) {
      case BPF_JEQ:
        return accumulator_ == operand(step);
      case BPF_JGT:
        return accumulator_ > operand(step);
      case BPF_JGE:
        return accumulator_ >= operand(step);
      default:
        return (accumulator_ & operand(step)) != 0;
    }
  }

  bool compute(const sock_filter& step) {
    uint32_t& cell = memory_[step.k % memory_.size()];
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        accumulator_ = call_[step.k / sizeof(uint32_t) % call_.size()];
        return true;
      case BPF_LD | BPF_IMM:
        accumulator_ = step.k;
        return true;
      case BPF_LD | BPF_MEM:
        accumulator_ = cell;
        return true;
      case BPF_ST:
        cell = accumulator_;
        return true;
      case BPF_MISC | BPF_TAX:
        index_ = accumulator_;
        return true;
      case BPF_ALU | BPF_AND | BPF_K:
      case BPF_ALU | BPF_AND | BPF_X:
        accumulator_ &= operand(step);
        return true;
      default:
        return false;
    }
  }

  std::array<uint32_t, sizeof(seccomp_data) / sizeof(uint32_t)> call_{};
  std::array<uint32_t, BPF_MEMWORDS> memory_{};
  uint32_t accumulator_ = 0;
  uint32_t index_ = 0;
};

struct OwnCall {
  int number;
  bool may_fail;
  std::array<uint64_t, 3> arguments = {};
};

constexpr uint64_t kEveryAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr auto kOwnCalls = std::to_array<OwnCall>({
    {SYS_rt_sigreturn, false},
    {SYS_prctl, false, {PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON}},
    {SYS_sigaltstack, false},
    {SYS_rt_sigaction, false},
    {SYS_rt_sigprocmask, false},
    {SYS_rt_tgsigqueueinfo, false},
    {SYS_getpid, false},
    {SYS_gettid, false},
    // For rewriting a site.
    {SYS_open, true},
    {SYS_read, true},
    {SYS_close, false},
    {SYS_getrlimit, true},
    {SYS_mmap, true, {0, kPageBytes, PROT_READ | PROT_EXEC}},
    {SYS_mprotect, true, {0, kPageBytes, kEveryAccess}},
    // For following the host's links, and showing the pool among the mounts.
    {SYS_readlinkat, false},
    {SYS_newfstatat, false},
    {SYS_statx, true},
    {SYS_openat, true},
    {SYS_getdents64, true},
    {SYS_getxattr, true},
    {SYS_memfd_create, true},
    {SYS_pwrite64, true},
    {SYS_fcntl, true},
    {SYS_dup3, true},
});

}  // namespace

bool tolerates_net(const sock_fprog* filter) {
  if (!readable(filter)) return false;
  const std::span<const sock_filter> code(filter->filter, filter->len);
  if (!readable(code.data(), code.size_bytes())) return false;
  return std::ranges::all_of(kOwnCalls, [&](const OwnCall& own) {
    const auto [first, second, third] = own.arguments;
    const seccomp_data call{own.number,
                            AUDIT_ARCH_X86_64,
                            reinterpret_cast<uintptr_t>(arckfs_preload_door),
                            {first, second, third}};
    const uint32_t action = FilterMachine(call).run(code) & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
           (action == SECCOMP_RET_ERRNO && own.may_fail);
  });
}

}  // namespace arckfs_internal::preload
