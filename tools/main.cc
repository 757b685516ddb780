// The `arckfs` executable. It carries out the commonest forms of `run`, which may start every
// command of a script. For all else it loads the rest of the command, whose libraries and grammar
// take ten times as long to set up as a small program does to run.
#include <dlfcn.h>

#include <cstring>

#include "tools/base/installation.h"
#include "tools/base/messages.h"
#include "tools/launch.h"
#include "tools/pool/pool_choice.h"

namespace arckfs_internal::tools {
namespace {

struct PlainRun {
  NamedPool pool;
  RunOptions options;
  char* const* command = nullptr;
};

// Accepts only `[--pool POOL] [--at DIR] [--libfs NAME] [--trust-group] -- COMMAND...`, with the
// options in any order, and nothing of which grammar.cc or run_command() might complain.
std::optional<PlainRun> read_plain_run(char* const* word) {
  PlainRun run;
  std::optional<std::string> at;
  std::optional<std::string> libfs;
  for (; *word != nullptr && std::strcmp(*word, "--") != 0; ++word) {
    const std::string_view name = *word;
    if (name == "--trust-group") {
      run.options.trust_group = true;
      continue;
    }
    std::optional<std::string>* const value = name == "--pool"    ? &run.pool
                                              : name == "--at"    ? &at
                                              : name == "--libfs" ? &libfs
                                                                  : nullptr;
    const char* const next = *++word;
    if (value == nullptr || *value || next == nullptr || *next == '\0' || *next == '-') return {};
    *value = next;
  }
  if (*word == nullptr || word[1] == nullptr) return {};
  if (word[2] != nullptr && std::strcmp(word[2], "--") == 0) return {};
  if (at) run.options.at = *at;
  if (libfs) run.options.libfs = *libfs;
  run.command = word + 1;
  return run;
}

int carry_out(const PlainRun& run, const std::string& pool) {
  const Status ready = prepare_environment(run.options, [&] { return pool; });
  return ready.ok() ? become_command(run.command, nullptr) : fail(ready.failure(), kRunFailed);
}

int hand_over(int count, char** words, int failure_status) {
  Result<std::string> part = find_part(kCommandPart);
  if (!part.ok()) return fail(part.failure(), failure_status);
  void* const library = dlopen(part->c_str(), RTLD_LAZY);
  void* const entry = library != nullptr ? dlsym(library, "arckfs_command") : nullptr;
  if (entry == nullptr) return fail({ELIBBAD, dlerror()}, failure_status);
  return reinterpret_cast<int (*)(int, char**)>(entry)(count, words);
}

int execute(int count, char** words) {
  // As ld.so exits for a missing library. To fsck's caller, 1 would mean "repaired".
  const bool is_run = count > 1 && std::strcmp(words[1], "run") == 0;
  const int failure_status = is_run ? kRunFailed : kRunNotFound;
  try {
    if (const std::optional<PlainRun> run = is_run ? read_plain_run(words + 2) : std::nullopt) {
      Result<std::string> pool = choose_pool(run->pool);
      if (pool.ok()) return carry_out(*run, *pool);
    }
    return hand_over(count, words, failure_status);
  } catch (const std::exception& error) {
    complain(error.what());
    return failure_status;
  }
}

}  // namespace
}  // namespace arckfs_internal::tools

int main(int argc, char** argv) { return arckfs_internal::tools::execute(argc, argv); }
