// The rewriter alone, with a hook that serves getpid(), on samples and on the real libc.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>
#include <unistd.h>
#include <unwind.h>

#include <csignal>
#include <cstring>
#include <set>

#include "frontends/intercept/rewrite/plan.h"
#include "tests/support/child.h"
#include "tests/support/client.h"

#define DECLARE_SAMPLE(name) extern "C" uint8_t name[], name##_end[], name##_index[]
#define SAMPLE(name)                                          \
  Image {                                                     \
    {name, name##_end}, {switched_table, 8}, name##_index, {} \
  }

DECLARE_SAMPLE(decoy);
DECLARE_SAMPLE(joined);
DECLARE_SAMPLE(switched);
DECLARE_SAMPLE(unlocked);
DECLARE_SAMPLE(stepped);
DECLARE_SAMPLE(cramped);
DECLARE_SAMPLE(narrow);
DECLARE_SAMPLE(wide);
extern "C" const uint8_t switched_table[], stepped_last[];

namespace arckfs_internal::preload {
namespace {

using arckfs_test::in_child;

constexpr long kServed = 4242;
constexpr long kAdded = 1'000'000'000;
bool serving = true;

}  // namespace

extern "C" long arckfs_preload_hook(Frame* frame) {
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
  asm volatile("pxor %xmm0, %xmm0; pxor %xmm15, %xmm15");
  asm volatile("xor %%edx, %%edx; xor %%r8d, %%r8d; xor %%r9d, %%r9d; xor %%r10d, %%r10d" ::
                   : "rdx", "r8", "r9", "r10");
  asm volatile("xor %%r11d, %%r11d" ::: "r11");
  return frame->number == SYS_getpid && serving ? kServed : kPass;
}

extern "C" long arckfs_preload_forked(Frame* frame) { return frame->number; }

namespace {

Plan plan_for(const Image& image, const CallSet& calls = CallSet().set(SYS_getpid)) {
  Plan plan{};
  make_plan(image, calls, plan);
  return plan;
}

template <typename... Arguments>
long run(const Image& image, Arguments... arguments) {
  return reinterpret_cast<long (*)(Arguments...)>(image.text.data())(arguments...);
}

TEST(Rewriter, PatchesOnlyInstructionsThatMayMakeAWantedCall) {
  in_child([] {
    const Plan plan = plan_for(SAMPLE(decoy));
    ASSERT_EQ(plan.count, 1U);
    EXPECT_EQ(plan.room[0].syscall, to_word(+decoy_end) - to_word(+decoy) - 3);
    EXPECT_EQ(plan.room[0].after, 0) << "the syscall should stay where it is";
    patch(SAMPLE(decoy), plan);
    EXPECT_EQ(run(SAMPLE(decoy)), kServed);
  });
}

TEST(Rewriter, ABranchToTheSyscallStillMeetsTheHook) {
  in_child([] {
    patch(SAMPLE(joined), plan_for(SAMPLE(joined)));
    EXPECT_EQ(run(SAMPLE(joined), 1), kServed + kAdded);
    EXPECT_EQ(run(SAMPLE(joined), 0), getppid() + kAdded);
  });
}

TEST(Rewriter, SoDoesACaseOfASwitch) {
  in_child([] {
    patch(SAMPLE(switched), plan_for(SAMPLE(switched)));
    EXPECT_EQ(run(SAMPLE(switched)), kServed + kAdded);
  });
}

TEST(Rewriter, SoDoesABranchPastALockPrefix) {
  in_child([] {
    patch(SAMPLE(unlocked), plan_for(SAMPLE(unlocked)));
    EXPECT_EQ(run(SAMPLE(unlocked), 1), kServed + kAdded);
    EXPECT_EQ(run(SAMPLE(unlocked), 0), getppid() + kAdded);
  });
}

TEST(Rewriter, OneSiteWithoutRoomStopsItAll) {
  EXPECT_EXIT(plan_for(SAMPLE(cramped)), testing::ExitedWithCode(126), "arckfs: .*no room");
}

TEST(Rewriter, ANoteWithAGoodSealIsStillChecked) {
  Image image = SAMPLE(stepped);
  image.build_id = "sample";
  const Plan good = plan_for(image);
  ASSERT_EQ(good.count, 2U);
  const auto accepted = [&](const Plan& plan) {
    Plan copy{};
    return read_note(write_note(image, {}, plan), image, {}, copy) &&
           code_at_sites(image, copy) == copy.code;
  };
  const auto accepted_with = [&](std::initializer_list<Site> sites) {
    Plan plan{};
    for (const Site& site : sites) plan.room[plan.count++] = site;
    plan.code = code_at_sites(image, plan);
    return accepted(plan);
  };
  const Site first = good.room[0];
  EXPECT_TRUE(accepted_with({first, good.room[1]}));
  EXPECT_FALSE(accepted_with({})) << "no sites";
  EXPECT_FALSE(accepted_with({{first.syscall, 4, 0}})) << "no room for a jump";
  EXPECT_FALSE(accepted_with({{first.syscall, 5, 1}})) << "half a syscall";
  EXPECT_FALSE(accepted_with({first, first})) << "overlapping";
  EXPECT_FALSE(accepted_with({{good.room[1].syscall, 0, kMostDisplaced}})) << "past the end";
  Plan other = good;
  other.room[0] = {2, 5, 0};
  EXPECT_FALSE(accepted(other)) << "before the start";
  other.room[0] = {first.syscall + 1, first.before, first.after};
  EXPECT_FALSE(accepted(other)) << "other code";
}

int steps = 0;
int steps_unwound = 0;

// Single-steps `stepped`, and at each instruction unwinds as cancellation would.
void on_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  constexpr greg_t kTrapFlag = 0x100;
  constexpr int kRbp = 6;
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  registers[REG_EFL] |= kTrapFlag;
  if (registers[REG_RIP] == to_word(+stepped_last)) registers[REG_EFL] &= ~kTrapFlag;
  ++steps;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* /*unused*/) {
        if (from_word<uint8_t*>(to_word(_Unwind_GetRegionStart(frame))) != +stepped) {
          return _URC_NO_REASON;
        }
        if (_Unwind_GetGR(frame, kRbp) == _Unwind_GetCFA(frame)) ++steps_unwound;
        return _URC_NORMAL_STOP;
      },
      nullptr);
}

void expect_unwinding(bool wide_vectors) {
  Plan plan = plan_for(SAMPLE(stepped));
  plan.wide_vectors = wide_vectors;
  patch(SAMPLE(stepped), plan);
  struct sigaction action {};
  action.sa_sigaction = on_step;
  action.sa_flags = SA_SIGINFO;
  ASSERT_EQ(sigaction(SIGTRAP, &action, nullptr), 0);
  for (const bool served : {true, false}) {
    serving = served;
    EXPECT_EQ(run(SAMPLE(stepped)), (served ? kServed : getpid()) + kAdded);
  }
  EXPECT_GT(steps, 200);
  EXPECT_EQ(steps_unwound, steps);
}

TEST(Rewriter, EveryInstructionUnwindsToTheSite) {
  in_child([] { expect_unwinding(false); });
  if (__builtin_cpu_supports("avx")) in_child([] { expect_unwinding(true); });
}

struct State {
  std::array<std::array<char, 32>, 16> vectors;
  std::array<uint64_t, 16> red_zone;
  std::array<uint64_t, 10> integers;
  std::array<bool, 4> flags;
};

void expect_preserved(const Image& image, size_t vector_bytes) {
  patch(image, plan_for(image));
  State before{};
  std::memcpy(&before, arckfs_test::pattern(1, sizeof(State)).data(), offsetof(State, flags));
  for (const bool served : {true, false}) {
    serving = served;
    State after{};
    run(image, &before, &after);
    for (size_t index = 0; index < before.vectors.size(); ++index) {
      EXPECT_EQ(std::memcmp(&before.vectors[index], &after.vectors[index], vector_bytes), 0);
    }
    EXPECT_EQ(after.red_zone, before.red_zone);
    EXPECT_EQ(after.integers, before.integers);
    EXPECT_EQ(after.flags, (std::array{true, true, true, true}));
  }
}

TEST(Rewriter, PreservesRegistersFlagsAndTheRedZone) {
  in_child([] { expect_preserved(SAMPLE(narrow), 16); });
}

TEST(Rewriter, PreservesWholeVectorsForALibcThatUsesAvx) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  in_child([] { expect_preserved(SAMPLE(wide), 32); });
}

TEST(Rewriter, FindsInLibcWhatObjdumpFinds) {
  if (system("command -v objdump >/dev/null") != 0) GTEST_SKIP() << "objdump is not installed";
  Dl_info libc{};
  ASSERT_NE(dladdr(gnu_get_libc_version(), &libc), 0);
  // The return from a signal handler is never a site.
  const std::string command = std::string("objdump -d --no-show-raw-insn ") + libc.dli_fname +
                              R"( | awk '$2 == "syscall" && last != "$0xf,%rax" { print $1 }
                                         { last = $3 }')";
  std::set<long> expected;
  FILE* listing = popen(command.c_str(), "r");
  for (unsigned long at = 0; fscanf(listing, "%lx:", &at) == 1;) expected.insert(at);
  pclose(listing);

  const Image image = find_libc();
  const Plan plan = plan_for(image, CallSet().set());
  std::set<long> found;
  for (const Site& site : plan.sites()) {
    found.insert(to_word(&image.text[site.syscall]) - to_word(libc.dli_fbase));
  }
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace arckfs_internal::preload
