// The `arckfs` command's grammar and help. This is its only file that knows CLI11.
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <functional>
#include <string_view>

#include "tools/commands.h"
#include "tools/messages.h"
#include "tools/size.h"

namespace arckfs_internal {
namespace {

constexpr const char* kPoolHelp = "The pool; else $ARCKFS_POOL, else your default pool";

// A script whose variable is unset must not fall back on the default pool.
std::string refuse_empty(const std::string& path) {
  return path.empty() ? "the path is empty" : "";
}

Result<mode_t> parse_mode(const std::string& text) {
  mode_t mode = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, mode, 8);
  if (parsed.ec != std::errc{} || parsed.ptr != end || mode > 0777) {
    return Failure{EINVAL, "'" + text + "' is not an octal mode such as 600 or 660"};
  }
  return mode;
}

Result<double> parse_interval(const std::string& text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || !(seconds >= 0.1 && seconds <= 86400)) {
    return Failure{EINVAL, "'" + text + "' is not a number of seconds from 0.1 to 86400"};
  }
  return seconds;
}

Result<Persistence> parse_persistence(const std::string& text) {
  const auto* found = std::find(kPersistenceNames.begin(), kPersistenceNames.end(), text);
  if (found == kPersistenceNames.end()) {
    return Failure{EINVAL,
                   "'" + text + "' is not one of " + absl::StrJoin(kPersistenceNames, ", ")};
  }
  return static_cast<Persistence>(found - kPersistenceNames.begin());
}

template <typename T>
CLI::Option* add_parsed(CLI::App* app, const char* name, T& value,
                        Result<T> (*parse)(const std::string&), const char* help) {
  const auto store = [name, &value, parse](const std::string& text) {
    Result<T> parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, parsed.failure().cause);
    value = *parsed;
  };
  return app->add_option_function<std::string>(name, store, help);
}

class CommandLine {
 public:
  CommandLine(int argc, char** argv) : argv_(argv), end_(argv + argc), options_end_(end_) {
    app_.set_version_flag("--version", "arckfs " ARCKFS_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(24);
    add_mkfs();
    add_grow();
    add_run();
    add_mount();
    add_umount();
    add_status();
    add_top();
    add_stop();
    add_fsck();
    add_transfer(true, "import", "Copy a directory tree, or a file, into a pool",
                 "  arckfs import /mnt/pmem/pool ~/project /project");
    add_transfer(false, "export", "Copy one out of a pool, which may be in use",
                 "  arckfs export /mnt/pmem/pool / /backup/monday");
    add_kv();
    add_bench();
    app_.footer(R"(Examples:
  arckfs run -- bash                     a shell with a scratch pool at /arckfs
  arckfs mkfs /mnt/pmem/pool --size 4G
  arckfs run --pool /mnt/pmem/pool -- cp -r src /arckfs/
  arckfs mkfs --help                     each subcommand has its own help)");
  }

  int execute() {
    // What follows "--" is another program's command line, which CLI11 must not interpret.
    if (end_ - argv_ > 1 && argv_[1] == std::string_view("run")) {
      options_end_ = std::find(argv_, end_, std::string_view("--"));
    }
    // Nor must it interpret a key, which follows "kv POOL DIR ACTION".
    if (end_ - argv_ > 5 && argv_[1] == std::string_view("kv")) options_end_ = argv_ + 5;
    try {
      const int status = parse_and_dispatch();
      if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return status;
      return fail(system_failure("writing the output"), chosen().failure_status);
    } catch (const CLI::ParseError& error) {
      const Subcommand& subcommand = chosen();
      const std::string name = subcommand.app == &app_ ? "" : subcommand.app->get_name() + " ";
      complain(error.what() + ("; see 'arckfs " + name + "--help'"));
      return subcommand.usage_status;
    } catch (const std::exception& error) {
      complain(error.what());
      return chosen().failure_status;
    }
  }

 private:
  struct Subcommand {
    CLI::App* app;
    std::function<int()> action;
    int failure_status = kExitFailure;
    int usage_status = kExitUsage;
  };

  int parse_and_dispatch() {
    try {
      app_.parse(options_end_ - argv_, argv_);
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::RequiredError& missing) {
      // CLI11 blames the last word, whichever was left out.
      std::vector<std::string> words;
      for (const CLI::Option* option : chosen().app->get_options()) {
        if (option->get_required()) words.push_back(option->get_name());
      }
      if (words.size() < 2) throw;
      throw CLI::ValidationError(missing.what() + (", of " + absl::StrJoin(words, " ")));
    }
    return chosen().action();
  }

  const Subcommand& chosen() const {
    const auto found = std::find_if(subcommands_.begin(), subcommands_.end(),
                                    [](const Subcommand& each) { return each.app->parsed(); });
    return found == subcommands_.end() ? none_ : *found;
  }

  CLI::Option* add_pool(CLI::App* app, const char* name) {
    return app->add_option(name, pool_, kPoolHelp)->type_name("PATH")->check(refuse_empty);
  }
  void add_required_pool(CLI::App* app, const char* help = "The pool") {
    add_pool(app, "POOL")->required()->description(help);
  }

  static constexpr const char* kSizeHelp =
      "Of each file, such as 512M, 4GiB or 1.5T; leave out for DAX devices";

  static void add_devices(CLI::App* app, std::vector<std::string>& devices) {
    app->add_option("--add", devices, "One more file or DAX device; may be repeated")
        ->type_name("DEVICE")
        ->allow_extra_args(false)
        ->check(refuse_empty);
  }

  void add_grow() {
    CLI::App* app = app_.add_subcommand("grow", "Make a pool that nobody is using larger");
    add_required_pool(app, "Its first file or DAX device");
    add_parsed(app, "--size", grow_.bytes, parse_size, kSizeHelp)->type_name("SIZE");
    add_devices(app, grow_.more_devices);
    app->add_flag("--force", grow_.force, "Overwrite what is at an added device");
    app->footer(R"(With --add, the devices that the pool has keep their sizes.

Examples:
  arckfs grow /mnt/pmem/pool --size 8G
  arckfs grow /dev/dax0.0 --add /dev/dax1.0 --force)");
    subcommands_.push_back({app, [this] { return grow_command(*pool_, grow_); }});
  }

  void add_mkfs() {
    CLI::App* app = app_.add_subcommand("mkfs", "Make an empty pool");
    add_required_pool(app, "A new file, or a DAX device");
    add_parsed(app, "--size", format_.bytes, parse_size, kSizeHelp)->type_name("SIZE");
    add_parsed(app, "--persistence", format_.persistence, parse_persistence,
               "auto (the default), flush, eadr, msync or volatile")
        ->type_name("MODE");
    add_parsed(app, "--mode", format_.mode, parse_mode, "Who may open the pool (default 600)")
        ->type_name("OCTAL");
    add_devices(app, format_.more_devices);
    app->add_flag("--force", format_.force, "Overwrite what is there");
    app->footer(R"(Examples:
  arckfs mkfs /mnt/pmem/pool --size 4G
  arckfs mkfs /mnt/pmem/team --size 1.5T --mode 660        shared with a group
  arckfs mkfs /dev/dax0.0 --add /dev/dax1.0 --force        one pool on two devices
  arckfs mkfs /dev/shm/pool --size 1G --persistence flush  emulated persistence)");
    subcommands_.push_back({app, [this] { return mkfs_command(*pool_, format_); }});
  }

  void add_run() {
    CLI::App* app = app_.add_subcommand("run", "Run a program with a pool at a directory");
    add_pool(app, "--pool");
    app->add_option("--at", run_.at, "Where it appears (default /arckfs); need not exist")
        ->type_name("DIR")
        ->check(refuse_empty);
    app->add_option("--libfs", run_.libfs, "arckfs (the default), fpfs, or a plug-in's path")
        ->type_name("NAME")
        ->check(refuse_empty);
    app->add_flag("--trust-group", run_.trust_group,
                  "Its processes of one user share files without checking each other");
    app->add_flag_callback(
        "--protect", [this] { run_.protect = true; },
        "Fail unless stray stores into the pool can be made to fault");
    app->add_flag_callback(
           "--no-protect", [this] { run_.protect = false; },
           "Leave the pool writable, and take no protection key")
        ->excludes("--protect");
    app->add_flag_callback(
        "--delegate", [this] { run_.delegate = true; },
        "Share large reads and writes with copy threads");
    app->add_flag_callback(
           "--no-delegate", [this] { run_.delegate = false; },
           "Do not, whatever $ARCKFS_DELEGATE says")
        ->excludes("--delegate");
    app->add_flag("--io-uring", run_.io_uring, "Let it use io_uring, for sockets and host files");
    app->add_flag("--report", run_.report, "At exit, say what was served, and what was not");
    app->prefix_command();
    auto formatter = std::make_shared<CLI::Formatter>();
    formatter->column_width(app_.get_formatter()->get_column_width());
    formatter->label("OPTIONS", "OPTIONS] -- COMMAND [ARGUMENT...");  // goes between brackets
    app->formatter(formatter);
    app->footer(R"(The default pool is made on first use, in shared memory, and is volatile.
Exits as COMMAND does; or with 125 if arckfs fails, 126 if COMMAND cannot be
executed, and 127 if it is not found.

Examples:
  arckfs run -- bash
  arckfs run --trust-group -- postgres -D /arckfs/cluster
  arckfs run --report -- git -C /arckfs/project gc
  arckfs run --libfs fpfs -- make -C /arckfs/deep/tree
  arckfs run --pool /mnt/pmem/pool --at /data -- sqlite3 /data/app.db)");
    subcommands_.push_back({app, [this, app] { return run_command(pool_, run_, program(*app)); },
                            kRunFailed, kRunFailed});
  }

  // The program starts at the first word that `run` did not recognise, or else after "--".
  char** program(const CLI::App& run) const {
    char** const first = options_end_ - run.remaining().size();
    if (first == options_end_) {
      if (end_ - first < 2) throw CLI::RequiredError("A command");
      return first + 1;
    }
    const std::string word = run.remaining().front();
    if (word.starts_with('-')) throw CLI::ExtrasError({word});
    return first;
  }

  void add_mount_point(CLI::App* app, const char* help) {
    app->add_option("DIR", mount_.directory, help)
        ->type_name("PATH")
        ->required()
        ->check(refuse_empty);
  }

  void add_mount() {
    CLI::App* app = app_.add_subcommand("mount", "Show a pool to every program, through FUSE");
    add_required_pool(app);
    add_mount_point(app, "A directory that exists");
    app->add_option("-o", mount_.flags, "ro, noexec, suid or dev, with commas between")
        ->type_name("OPTIONS")
        ->allow_extra_args(false);
    app->add_flag("--foreground", mount_.foreground, "Stay until it is unmounted");
    app->footer(R"(Root's mount serves every user; anyone else's, only that user. It is slow, so run
programs under 'arckfs run' as well, with the same directory.

Examples:
  arckfs mount /mnt/pmem/pool /data
  arckfs run --pool /mnt/pmem/pool --at /data -- make -C /data/project)");
    subcommands_.push_back({app, [this] { return mount_command(*pool_, mount_); }});
  }

  void add_umount() {
    CLI::App* app = app_.add_subcommand("umount", "End a mount");
    add_mount_point(app, "Where the pool is mounted");
    app->footer(R"(Examples:
  arckfs umount /data)");
    subcommands_.push_back({app, [this] { return umount_command(mount_.directory); }});
  }

  void add_status() {
    CLI::App* app = app_.add_subcommand("status", "Show space, clients, waits and rollbacks");
    add_pool(app, "POOL");
    CLI::Option* json = app->add_flag("--json", status_.json, "Print one JSON object");
    app->add_flag("--prometheus", status_.prometheus, "Print metrics; implies --no-start")
        ->excludes(json);
    app->add_flag("--no-start", status_.no_start, "Read a stopped pool, and start no verifier");
    add_parsed(app, "--timeout", status_.timeout_seconds, parse_interval,
               "Give up after this long (default 20)")
        ->type_name("SECONDS");
    app->footer(R"(Examples:
  arckfs status
  arckfs status /mnt/pmem/pool --json | jq '.waits[].holder.pid'
  arckfs status /dev/arckfs-dax0.0 --prometheus)");
    subcommands_.push_back({app, [this] { return status_command(pool_, status_); }});
  }

  void add_transfer(bool into_pool, const char* name, const char* help, const char* examples) {
    CLI::App* app = app_.add_subcommand(name, help);
    add_required_pool(app);
    const auto add_end = [app](const char* end, std::string& path, bool in_pool) {
      app->add_option(end, path, in_pool ? "From the pool's root" : "Outside the pool")
          ->type_name("PATH")
          ->required()
          ->check(refuse_empty);
    };
    add_end("SRC", transfer_.source, !into_pool);
    add_end("DEST", transfer_.destination, into_pool);
    if (!into_pool) {
      app->add_flag("--freeze", transfer_.freeze, "Let a file's writers wait past the lease term");
    }
    app->footer(
        std::string(
            R"(DEST becomes a copy of SRC, with its modes, owners, times, links, holes and extended
attributes. It must be new, or an empty directory: nothing is overwritten. Exits
with 3 if the copy was made, but something could not be kept.

Examples:
)") + examples);
    subcommands_.push_back({app, [this, into_pool] {
                              transfer_.into_pool = into_pool;
                              return transfer_command(*pool_, transfer_);
                            }});
  }

  void add_top() {
    CLI::App* app = app_.add_subcommand("top", "Show what each process is doing with a pool");
    add_pool(app, "POOL");
    app->add_flag("--once", top_.once, "Report on one interval, and exit");
    app->add_flag("--json", top_.json, "Print each report as one line of JSON");
    add_parsed(app, "--interval", top_.interval_seconds, parse_interval,
               "Between reports (default 1)")
        ->type_name("SECONDS");
    app->add_option("--probes", top_.probes, "Also watch this program or copy of the library")
        ->type_name("FILE")
        ->allow_extra_args(false);
    app->footer(
        R"(Needs root, for BPF; other users see only the controller's counters. While it runs,
every call that a program makes is slower.

Examples:
  arckfs top /dev/arckfs-dax0.0
  arckfs top /mnt/pmem/pool --once --json --interval 10 | jq '.files[0].path')");
    subcommands_.push_back({app, [this] { return top_command(pool_, top_); }});
  }

  void add_stop() {
    CLI::App* app = app_.add_subcommand("stop", "Settle a pool and end its verifier");
    add_pool(app, "POOL");
    app->footer(R"(Fails while programs are using the pool. The files stay in it.

Examples:
  arckfs stop /mnt/pmem/pool && cp /mnt/pmem/pool backup)");
    subcommands_.push_back({app, [this] { return stop_command(pool_); }});
  }

  void add_fsck() {
    CLI::App* app = app_.add_subcommand("fsck", "Check a whole pool");
    add_pool(app, "POOL");
    app->add_flag("--repair", repair_,
                  "Mend what is wrong; files that lose their name go to lost+found");
    app->footer(R"(Exits with 0 if the pool is clean, 1 if it was repaired, 4 if it is damaged, 8 if
it could not be checked or repaired, and 16 for a mistake in the arguments.

Examples:
  arckfs fsck /mnt/pmem/pool
  arckfs fsck /mnt/pmem/pool --repair)");
    subcommands_.push_back(
        {app, [this] { return fsck_command(pool_, repair_); }, kFsckFailed, kFsckUsage});
  }

  void add_kv() {
    CLI::App* app = app_.add_subcommand("kv", "Use a directory as a key-value store");
    add_required_pool(app);
    app->add_option("DIR", kv_.directory, "A directory, from the pool's root")
        ->type_name("PATH")
        ->required()
        ->check(refuse_empty);
    app->add_option("ACTION", kv_.action, "get KEY, set KEY, rm KEY, ls or ls -0")
        ->type_name("")
        ->required()
        ->check(CLI::IsMember({"get", "set", "rm", "ls"}).description(""));
    app->footer(
        R"(A key is a file's name, and its value is the file. set reads the value from standard
input, and get writes it to standard output. ls prints the keys with C escapes; ls -0
prints them as they are, each ended by a NUL.

Examples:
  arckfs kv /mnt/pmem/pool /cache set logo.png < logo.png
  arckfs kv /mnt/pmem/pool /cache ls)");
    subcommands_.push_back({app, [this] { return kv_command(*pool_, kv_with_key()); }});
  }

  KvOptions kv_with_key() const {
    KvOptions options = kv_;
    char** next = options_end_;
    if (options.action == "ls") {
      options.raw = next != end_ && *next == std::string_view("-0");
      if (options.raw) ++next;
    } else {
      if (next == end_) throw CLI::RequiredError("A key");
      options.key = *next++;
    }
    if (next != end_ && options.action == "set") {
      throw CLI::ValidationError(*next, "set reads the value from standard input");
    }
    if (next != end_) throw CLI::ExtrasError({std::string(*next)});
    return options;
  }

  void add_bench() {
    CLI::App* app = app_.add_subcommand("bench", "Compare ArckFS's speed with tmpfs's");
    app->add_flag("--quick", quick_, "A smaller file and fewer turns");
    app->add_flag("--json", json_, "Print one JSON object");
    app->footer(R"(Works on a pool of its own in /dev/shm (or $ARCKFS_SHM_DIR), and removes it.

Examples:
  arckfs bench --quick
  arckfs bench --json > figures.json)");
    subcommands_.push_back({app, [this] { return bench_command(quick_, json_); }});
  }

  char** const argv_;
  char** const end_;
  char** options_end_;

  CLI::App app_{"ArckFS: a user-space file system for persistent and shared memory", "arckfs"};
  std::vector<Subcommand> subcommands_;
  const Subcommand none_{&app_, []() -> int { throw CLI::RequiredError("A subcommand"); }};

  NamedPool pool_;
  FormatOptions format_;
  GrowOptions grow_;
  StatusOptions status_;
  TransferOptions transfer_;
  TopOptions top_;
  RunOptions run_;
  MountOptions mount_;
  KvOptions kv_;
  bool json_ = false;
  bool quick_ = false;
  bool repair_ = false;
};

}  // namespace
}  // namespace arckfs_internal

int main(int argc, char** argv) { return arckfs_internal::CommandLine(argc, argv).execute(); }
