// The rewriter alone, with a hook that serves getpid(), on samples and on the real libc.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "libfs/preload/rewrite/plan.h"
#include "tests/support/child.h"
#include "tests/support/client.h"

#define DECLARE_SAMPLE(name) extern "C" uint8_t name[], name##_end[], name##_index[]
#define SAMPLE(name)                                          \
  Image {                                                     \
    {name, name##_end}, {switched_table, 4}, name##_index, {} \
  }

DECLARE_SAMPLE(decoy);
DECLARE_SAMPLE(joined);
DECLARE_SAMPLE(switched);
DECLARE_SAMPLE(cramped);
DECLARE_SAMPLE(narrow);
DECLARE_SAMPLE(wide);
extern "C" const uint8_t switched_table[];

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

TEST(Rewriter, OneSiteWithoutRoomStopsItAll) {
  EXPECT_EXIT(plan_for(SAMPLE(cramped)), testing::ExitedWithCode(126), "arckfs: .*no room");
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
