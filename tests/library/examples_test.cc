// The programs in examples/ build by the lines in their opening comments, and work.
#include <filesystem>
#include <fstream>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

// As if the build tree were installed. The compilers are the build's, with its warnings.
constexpr const char* kPreamble = R"sh(
exec >output 2>&1
build=$1 c_compiler=$2 cxx_compiler=$3
flags="-Wall -Wextra -Wpedantic -Werror ${4:+-fsanitize=$4}"
export PKG_CONFIG_PATH=$build/lib/pkgconfig
cc() { "$c_compiler" $flags "$@"; }
c++() { "$cxx_compiler" $flags "$@"; }
)sh";

enum class Linking { kShared, kStatic };

struct Examples : TwoClients, testing::WithParamInterface<Linking> {
  // Runs bash in the pool's directory, and returns what it printed.
  std::string shell(const std::string& script) const {
    const std::string whole = kPreamble + script;
    Child bash([&] {
      require(chdir(pool.directory().c_str()) == 0, "chdir");
      require(execlp("bash", "bash", "-ec", whole.c_str(), "bash", BUILD_DIR, C_COMPILER,
                     CXX_COMPILER, SANITIZE, nullptr) == 0,
              "bash");
    });
    bash.join();
    std::ostringstream text;
    text << std::ifstream(pool.directory() + "/output").rdbuf();
    return text.str();
  }

  // The opening comment has the line for the shared library, then the one for the static library.
  void build(const std::string& source) const {
    const std::string path = SOURCE_DIR "/examples/" + source;
    std::vector<std::string> lines;
    std::ifstream in(path);
    for (std::string line; std::getline(in, line) && !line.empty();) {
      if (line.find(' ' + source + " -o ") != std::string::npos) {
        lines.push_back(line.substr(2));
      } else if (!lines.empty() && lines.back().ends_with('(')) {
        lines.back() += '\n' + line.substr(2);
      }
    }
    ASSERT_EQ(lines.size(), 2U);
    std::filesystem::create_directory_symlink(programs, pool.directory() + "/programs");
    std::filesystem::copy_file(path, programs + '/' + source);
    ASSERT_EQ(shell("cd programs\n" + lines.at(static_cast<size_t>(GetParam()))), "");
  }

  // Only a program built for the shared library is told where that is.
  std::string run(const std::string& command) const {
    const char* setting = GetParam() == Linking::kShared ? "LD_LIBRARY_PATH=$build/lib " : "";
    return shell(setting + ("programs/" + command));
  }

  void SetUp() override {
    // Not in /dev/shm, which may be mounted noexec.
    require(mkdtemp(programs.data()) != nullptr, programs);
  }
  void TearDown() override { std::filesystem::remove_all(programs); }

  std::string programs = testing::TempDir() + "arckfs-examples-XXXXXX";
};

INSTANTIATE_TEST_SUITE_P(Linked, Examples, testing::Values(Linking::kShared, Linking::kStatic),
                         named({"Shared", "Static"}));

TEST_P(Examples, NotesAppendsALineAndPrintsThemAll) {
  ASSERT_NO_FATAL_FAILURE(build("notes.c"));
  EXPECT_EQ(run("notes pool first"), "first\n");
  EXPECT_EQ(run("notes pool 'and second'"), "first\nand second\n");
  EXPECT_EQ(one.read("notes"), "first\nand second\n");
}

TEST_P(Examples, SettingsReplacesAValueAndListsThemAll) {
  ASSERT_NO_FATAL_FAILURE(build("settings.cc"));
  EXPECT_EQ(run("settings pool colour red"), "colour=red\n");
  EXPECT_EQ(run("settings pool size 9"), "colour=red\nsize=9\n");
  EXPECT_EQ(run("settings pool colour green"), "colour=green\nsize=9\n");
  EXPECT_EQ(one.list("settings"), (Names{"colour", "size"}));
}

}  // namespace
}  // namespace arckfs_test
