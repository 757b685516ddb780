// Stock programs on a pool. Each script checks its own results; the pool must then be clean, with
// no rollback.
#include <sys/statvfs.h>

#include <filesystem>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

void run_script(const std::string& name, const TempPool& pool = TempPool()) {
  run_on(pool, {"bash", SCRIPTS "/" + name + ".sh"});
}

// For scripts in which one process takes over what another wrote.
void run_with_handoffs(const std::string& name, uint64_t pool_bytes = 128 * kMiB) {
  struct statvfs room {};
  require(statvfs("/dev/shm", &room) == 0, "statvfs");
  if (room.f_bavail * room.f_frsize < pool_bytes + 64 * kMiB) {
    GTEST_SKIP() << "/dev/shm has no room for a pool of " << pool_bytes / kMiB << " MiB";
  }
  const TempPool pool({.bytes = pool_bytes});
  run_script(name, pool);
  if (!testing::Test::IsSkipped()) {
    EXPECT_GT(Client(pool).pool().status()->handoffs, 0U);
  }
}

uint64_t room_for(const char* tree) {
  uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(tree)) {
    bytes += 12 * kKiB + (entry.is_regular_file() ? entry.file_size() : 0);
  }
  return (bytes / kMiB + 128) * kMiB;
}

TEST(Programs, ShellsRedirectAndPipe) { run_with_handoffs("shells"); }
TEST(Programs, CoreutilsAgreeWithTheHost) { run_with_handoffs("coreutils"); }
TEST(Programs, TarExtractsTheSystemHeaders) { run_with_handoffs("tar", room_for("/usr/include")); }
TEST(Programs, RsyncCopiesInAndOut) { run_with_handoffs("rsync"); }
TEST(Programs, FioVerifiesInThreadsAndForkedJobs) { run_with_handoffs("fio", 256 * kMiB); }
TEST(Programs, TwoSqliteWritersLoseNoRow) { run_with_handoffs("sqlite"); }
TEST(Programs, GitClonesCommitsAndCollects) { run_with_handoffs("git"); }
TEST(Programs, PythonSubprocessLeavesItsParentAlone) { run_script("python"); }
TEST(Programs, AMillionCallsMakeFewSystemCalls) { run_script("system_calls"); }
TEST(Programs, ConstructorsAndDestructorsUseThePool) { run_script("constructors"); }
TEST(Programs, JemallocMayComeFirstOrLast) { run_script("jemalloc"); }
TEST(Programs, OneWithoutThePreloadHarmsNothing) { run_script("without_preload"); }
TEST(Programs, OneRunAsAnotherUserKeepsItsDescriptors) { run_script("another_user"); }
TEST(Programs, StartUpCopesWithItsEnvironment) { run_script("start_up"); }
TEST(Programs, StartUpCopesWithALibcThatIsInUse) { run_script("rewriting"); }
TEST(Programs, StartUpWorksWithoutWritableCode) { run_script("no_writable_code"); }
TEST(Programs, GccsSanitizersWork) {
  run_on(TempPool(), {"bash", SCRIPTS "/sanitizers.sh", "gcc"});
}
TEST(Programs, ClangsSanitizersWork) {
  run_on(TempPool(), {"bash", SCRIPTS "/sanitizers.sh", "clang"});
}
TEST(Programs, ValgrindsClientUsesThePool) { run_script("valgrind"); }
TEST(Programs, APoolMayLiveInARootlessContainer) { run_script("rootless"); }
TEST(Programs, StartUpWorksUnderADebugger) { run_script("debugger"); }
TEST(Programs, ADebuggerGivesTheBacktraceOfOneInThePool) {
  if (!has_net()) GTEST_SKIP() << "there is no syscall user dispatch";
  run_script("backtraces", TempPool({.bytes = 256 * kMiB}));
}

}  // namespace
}  // namespace arckfs_test
