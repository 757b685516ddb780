// Reads the command's words, runs the subcommand, and explains mistakes. main.cc loads this.
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "tools/base/messages.h"
#include "tools/base/suggest.h"
#include "tools/grammar.h"

namespace arckfs_internal::tools {
namespace {

using Words = std::vector<std::string>;

// The number of words in a --pool option at that place, or zero if none is there.
size_t pool_option_at(const Words& words, size_t at) {
  if (at >= words.size()) return 0;
  if (words[at].starts_with("--pool=")) return 1;
  return words[at] == "--pool" && at + 1 < words.size() ? 2 : 0;
}

// Moves a --pool option to just after the subcommand, and returns its number of words.
size_t hoist_pool_option(Words& words) {
  const bool kv = words[0] == "kv";
  for (size_t at = 1; at < words.size() && (kv || words[at] != "--"); ++at) {
    const bool is_key =
        kv && at == 4 && (words[3] == "get" || words[3] == "set" || words[3] == "rm");
    if (const size_t count = is_key ? 0 : pool_option_at(words, at)) {
      std::rotate(words.begin() + 1, words.begin() + at, words.begin() + at + count);
      return count;
    }
  }
  return 0;
}

// Rewrites the other ways to say a thing, and finds where the words for CLI11 end.
Arguments arrange(Words words) {
  Arguments given;
  if (const size_t count = pool_option_at(words, 0); count < words.size()) {
    std::rotate(words.begin(), words.begin() + count, words.begin() + count + 1);
  }
  if (!words.empty() && words[0] == "help") {
    words = words.size() > 1 ? Words{words[1], "--help"} : Words{"--help"};
  }
  given.parsed = words.size();
  if (!words.empty() && words[0] == "run") {
    given.parsed = std::ranges::find(words, "--") - words.begin();
  } else if (!words.empty()) {
    if (words[0] == "unmount") words[0] = "umount";
    const size_t pool_words = hoist_pool_option(words);
    given.has_pool_option = pool_words != 0;
    // A key follows "kv POOL DIR ACTION".
    if (words[0] == "kv")
      given.parsed = std::min(words.size(), std::max<size_t>(pool_words, 1) + 3);
  }
  given.words = std::move(words);
  return given;
}

void check_subcommand(const CLI::App& top, const std::string& word) {
  // What other tools call them.
  static const std::map<std::string, std::string> synonyms{
      {"check", "fsck"},  {"create", "mkfs"}, {"exec", "run"},         {"expand", "grow"},
      {"format", "mkfs"}, {"info", "status"}, {"init", "mkfs"},        {"repair", "fsck"},
      {"resize", "grow"}, {"shell", "run"},   {"version", "--version"}};
  Words names;
  for (const CLI::App* each : top.get_subcommands({})) names.push_back(each->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) != 0) return;
  const auto synonym = synonyms.find(word);
  const std::string advice = synonym != synonyms.end() ? suggest(synonym->second, {synonym->second})
                                                       : suggest(word, names);
  throw CLI::ValidationError("unknown subcommand '" + word + "'" + advice);
}

// CLI11 reports an unknown option last, after whatever went wrong because of it.
std::optional<std::string> unknown_option(const CLI::App& app) {
  for (const std::string& word : app.remaining()) {
    if (word == "--" || (app.get_prefix_command() && !word.starts_with('-'))) break;
    if (!word.starts_with('-') || word == "-") continue;
    Words names;
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
    const std::string name = word.substr(0, word.find('='));
    return "unknown option '" + name + "'" + suggest(name, names);
  }
  return {};
}

class CommandLine {
 public:
  explicit CommandLine(Words words) : given_(arrange(std::move(words))) {
    app_.set_version_flag("--version", "arckfs " ARCKFS_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(24);
    subcommands_ = add_subcommands(app_, given_);
  }

  int execute() {
    try {
      const int status = parse_and_dispatch();
      if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return status;
      return fail(system_failure("writing the output"), chosen().failure_status);
    } catch (const CLI::ParseError& error) {
      const Subcommand& subcommand = chosen();
      const std::string name = subcommand.app == &app_ ? "" : subcommand.app->get_name() + " ";
      complain(explain(error) + "; see 'arckfs " + name + "--help'");
      return subcommand.usage_status;
    } catch (const std::exception& error) {
      complain(error.what());
      return chosen().failure_status;
    }
  }

 private:
  int parse_and_dispatch() {
    if (!given_.words.empty()) check_subcommand(app_, given_.words[0]);
    try {
      app_.parse(Words(given_.words.rend() - given_.parsed, given_.words.rend()));
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::RequiredError& missing) {
      // CLI11 blames the last word, whichever was left out.
      Words words;
      for (const CLI::Option* option : chosen().app->get_options()) {
        if (option->get_required()) words.push_back(option->get_name());
      }
      if (words.size() < 2) throw;
      throw CLI::ValidationError(missing.what() + (", of " + absl::StrJoin(words, " ")));
    } catch (const CLI::ExtrasError& extra) {
      if (!given_.has_pool_option) throw;
      throw CLI::ValidationError(extra.what() + std::string("; --pool takes the place of POOL"));
    }
    return chosen().action();
  }

  std::string explain(const CLI::ParseError& error) const {
    std::optional<std::string> unknown = unknown_option(app_);
    if (!unknown) unknown = unknown_option(*chosen().app);
    return unknown.value_or(error.what());
  }

  const Subcommand& chosen() const {
    const auto found = std::find_if(subcommands_.begin(), subcommands_.end(),
                                    [](const Subcommand& each) { return each.app->parsed(); });
    return found == subcommands_.end() ? none_ : *found;
  }

  Arguments given_;
  CLI::App app_{"ArckFS: a user-space file system for persistent and shared memory", "arckfs"};
  std::vector<Subcommand> subcommands_;
  const Subcommand none_{&app_, []() -> int { throw CLI::RequiredError("A subcommand"); }};
};

}  // namespace
}  // namespace arckfs_internal::tools

extern "C" [[gnu::visibility("default")]] int arckfs_command(int argc, char** argv) {
  return arckfs_internal::tools::CommandLine({argv + std::min(argc, 1), argv + argc}).execute();
}
