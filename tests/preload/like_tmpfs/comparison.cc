#include "tests/preload/like_tmpfs/comparison.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <map>
#include <sstream>

#include "tests/preload/bare_calls.h"
#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr uid_t kOrdinaryUser = 4321;
constexpr int kMostShownOfACall = 10;

using Words = std::array<long, 6>;
using Caller = long (*)(long number, const Words& words);

long through_libc(long number, const Words& words) {
  const long result = syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  return result == -1 ? -errno : result;
}

// The preload must have no say in what the pool is compared with.
long past_libc(long number, const Words& words) { return unseen_call(number, words); }

struct Trial {
  std::string call;
  std::string outcome;
};

std::string describe(Scene& scene, Returns returns, long result) {
  if (result < 0) return error_name(static_cast<int>(-result));
  if (returns == Returns::kDescriptor) scene.watch(static_cast<int>(result));
  if (returns == Returns::kAddress) scene.watch_mapping(reinterpret_cast<void*>(result), 4096);
  if (returns == Returns::kNumber) return std::to_string(result);
  return returns == Returns::kByteCount && result == 0 ? "0" : "works";
}

void try_row(Scene& scene, const Row& row, Caller caller, std::vector<Trial>& trials) {
  size_t combinations = 1;
  for (const Values& values : row.arguments) combinations *= values.size();
  for (size_t combination = 0; combination < combinations; ++combination) {
    Words words{};
    std::string call = std::string(row.name) + '(';
    for (size_t index = 0, rest = combination; index < row.arguments.size(); ++index) {
      const Values& values = row.arguments[index];
      const Value& value = values[rest % values.size()];
      rest /= values.size();
      words[index] = value.make(scene);
      call += (index != 0 ? ", " : "") + value.label;
    }
    scene.start();
    const std::string result = describe(scene, row.returns, caller(row.number, words));
    trials.push_back({call + ')', result + scene.finish()});
  }
}

std::vector<Trial> try_table(const std::vector<Row>& table, const std::string& top, Caller caller) {
  std::vector<Trial> trials;
  Scene scene(top + "/scene");
  for (const Row& row : table) try_row(scene, row, caller, trials);
  return trials;
}

void compare(const std::vector<Row>& table) {
  const std::vector<Trial> expected = try_table(table, on_host("top"), past_libc);
  const std::vector<Trial> actual = try_table(table, in_pool("top"), through_libc);
  std::map<std::string, int> shown;
  for (size_t index = 0; index < expected.size(); ++index) {
    const auto& [call, on_tmpfs] = expected[index];
    const std::string& pooled = actual[index].outcome;
    if (on_tmpfs == pooled || is_excused(call, on_tmpfs, pooled)) continue;
    if (++shown[call.substr(0, call.find('('))] > kMostShownOfACall && !getenv("ARCKFS_SHOW_ALL"))
      continue;
    ADD_FAILURE() << call << " as user " << geteuid() << "\n  tmpfs: " << on_tmpfs
                  << "\n  pool:  " << pooled;
  }
}

}  // namespace

Value::Value(const char* text)
    : label('"' + printable(text) + '"'),
      make([text = std::string(text)](Scene& scene) { return scene.memory(text); }) {}

std::string Value::label_of(long number) {
  std::ostringstream out;
  number < 256 ? out << number : out << "0x" << std::hex << number;
  return out.str();
}

Values operator+(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void expect_like_tmpfs(const std::vector<Row>& table) {
  struct statfs host {};
  if (statfs(on_host(".").c_str(), &host) != 0 || host.f_type != TMPFS_MAGIC) {
    GTEST_SKIP() << "the test's directory is not on tmpfs";
  }
  const std::array tops{on_host("top"), in_pool("top")};
  for (const std::string& top : tops) {
    for (const char* name : {"", "/scene", "/their"}) {
      require(mkdir((top + name).c_str(), 0755) == 0, "mkdir");
    }
  }
  const auto make_theirs = [&] {
    for (const std::string& top : tops) {
      unlink((top + "/theirs").c_str());
      close(create(top + "/theirs", "theirs"));
    }
  };
  make_theirs();
  compare(table);
  if (geteuid() != 0) return;
  make_theirs();
  for (const std::string& top : tops) {
    require(chown((top + "/scene").c_str(), kOrdinaryUser, kOrdinaryUser) == 0, "chown");
  }
  become({kOrdinaryUser, kOrdinaryUser, {}});
  compare(table);
}

}  // namespace arckfs_test
