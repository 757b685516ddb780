#include "tools/grammar.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <charconv>

#include "tools/base/messages.h"

namespace arckfs_internal::tools {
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
CLI::Option* add_parsed(CLI::App* app, const std::string& names, T& value,
                        Result<T> (*parse)(const std::string&), const char* help) {
  const auto store = [name = names.substr(names.find("--")), &value,
                      parse](const std::string& text) {
    Result<T> parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, parsed.failure().cause);
    value = *parsed;
  };
  return app->add_option_function<std::string>(names, store, help);
}

// For an option or argument that takes a path, or a name that may be one.
template <typename T>
CLI::Option* add_path(CLI::App* app, const char* name, T& value, const char* help,
                      const char* type = "PATH") {
  return app->add_option(name, value, help)->type_name(type)->check(refuse_empty);
}

// Adds --NAME and --no-NAME, which exclude each other.
void add_switch(CLI::App* app, const std::string& name, std::optional<bool>& value,
                const char* on_help, const char* off_help) {
  CLI::Option* on = app->add_flag_callback(
      "--" + name, [&value] { value = true; }, on_help);
  app->add_flag_callback(
         "--no-" + name, [&value] { value = false; }, off_help)
      ->excludes(on);
}

// Comes before the other positional arguments, which move up if --pool is used instead.
void add_pool(CLI::App* app, Arguments& given, const char* help = kPoolHelp,
              bool required = false) {
  if (!given.has_pool_option) {
    add_path(app, "POOL", given.pool, help)->required(required);
  }
  add_path(app, "--pool", given.pool, "Instead of POOL");
}

void add_required_pool(CLI::App* app, Arguments& given, const char* help = "The pool") {
  add_pool(app, given, help, true);
}

constexpr const char* kSizeHelp =
    "Of each file, such as 512M, 1.5T or 10% (of memory); not for DAX devices";

void add_devices(CLI::App* app, std::vector<std::string>& devices) {
  add_path(app, "--add", devices, "One more file or DAX device; may be repeated", "DEVICE")
      ->allow_extra_args(false);
}

// For a subcommand whose pool need not be named: runs command(pool, arguments...).
template <typename Command, typename... More>
int on_pool(const Arguments& given, int failure_status, Command command, const More&... arguments) {
  Result<std::string> pool = choose_pool(given.pool);
  return pool.ok() ? command(*pool, arguments...) : fail(pool.failure(), failure_status);
}

Subcommand add_grow(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("grow", "Make a pool that nobody is using larger");
  add_required_pool(app, given, "Its first file or DAX device");
  add_parsed(app, "-s,--size", given.grow_size, parse_new_size, kSizeHelp)->type_name("SIZE");
  add_devices(app, given.grow.more_devices);
  app->add_flag("--force", given.grow.force, "Overwrite what is at an added device");
  app->footer(R"(With --add, the devices that the pool has keep their sizes.

Examples:
  arckfs grow /mnt/pmem/pool --size 8G
  arckfs grow /mnt/pmem/pool --size +512M
  arckfs grow /dev/dax0.0 --add /dev/dax1.0 --force)");
  return {app, [&given] { return grow_command(*given.pool, given.grow_size, given.grow); }};
}

Subcommand add_mkfs(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("mkfs", "Make an empty pool");
  add_required_pool(app, given, "A new file, or a DAX device");
  add_parsed(app, "-s,--size", given.format.bytes, parse_size, kSizeHelp)->type_name("SIZE");
  add_parsed(app, "--persistence", given.format.persistence, parse_persistence,
             "auto (the default), flush, eadr, msync or volatile")
      ->type_name("MODE");
  add_parsed(app, "--mode", given.format.mode, parse_mode, "Who may open the pool (default 600)")
      ->type_name("OCTAL");
  add_devices(app, given.format.more_devices);
  app->add_flag("--force", given.format.force, "Overwrite what is there");
  app->footer(R"(Examples:
  arckfs mkfs /mnt/pmem/pool --size 4G
  arckfs mkfs /mnt/pmem/team --size 1.5T --mode 660        shared with a group
  arckfs mkfs /dev/dax0.0 --add /dev/dax1.0 --force        one pool on two devices
  arckfs mkfs /dev/shm/pool --size 1G --persistence flush  emulated persistence)");
  return {app, [&given] { return mkfs_command(*given.pool, given.format); }};
}

// The program starts at the first word that `run` did not recognise, or else after "--".
int run_program(const CLI::App& run, Arguments& given) {
  const std::vector<std::string> unknown = run.remaining();
  if (!unknown.empty() && unknown[0].starts_with('-')) throw CLI::ExtrasError({unknown[0]});
  const size_t first = unknown.empty() ? given.parsed + 1 : given.parsed - unknown.size();
  if (first >= given.words.size()) throw CLI::RequiredError("A command");
  std::vector<char*> program;
  for (size_t i = first; i < given.words.size(); ++i) program.push_back(given.words[i].data());
  program.push_back(nullptr);
  return run_command(given.pool, given.run, program.data());
}

Subcommand add_run(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("run", "Run a program with a pool at a directory");
  add_path(app, "--pool", given.pool, kPoolHelp);
  add_path(app, "--at", given.run.at, "Where it appears (default /arckfs); need not exist", "DIR");
  add_path(app, "--libfs", given.run.libfs, "arckfs (the default), fpfs, or a plug-in's path",
           "NAME");
  app->add_flag("--trust-group", given.run.trust_group,
                "Its processes of one user share files without checking each other");
  add_switch(app, "protect", given.run.protect,
             "Fail unless stray stores into the pool can be made to fault",
             "Leave the pool writable, and take no protection key");
  add_switch(app, "delegate", given.run.delegate, "Share large reads and writes with copy threads",
             "Do not, whatever $ARCKFS_DELEGATE says");
  app->add_flag("--io-uring", given.run.io_uring,
                "Let it use io_uring, for sockets and host files");
  app->add_flag("--report", given.run.report, "At exit, say what was served, and what was not");
  app->prefix_command();
  auto formatter = std::make_shared<CLI::Formatter>();
  formatter->column_width(top.get_formatter()->get_column_width());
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
  return {app, [&given, app] { return run_program(*app, given); }, kRunFailed, kRunFailed};
}

Subcommand add_mount(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("mount", "Show a pool to every program, through FUSE");
  add_required_pool(app, given);
  add_path(app, "DIR", given.mount.directory, "A directory that exists")->required();
  app->add_option("-o,--options", given.mount.flags,
                  "Such as ro, noexec or allow_other, with commas between")
      ->type_name("OPTIONS")
      ->allow_extra_args(false);
  app->add_flag("--foreground", given.mount.foreground, "Stay until it is unmounted");
  app->footer(R"(Root's mount serves every user; anyone else's, only that user. It is slow, so run
programs under 'arckfs run' as well, with the same directory.

Examples:
  arckfs mount /mnt/pmem/pool /data
  arckfs run --pool /mnt/pmem/pool --at /data -- make -C /data/project)");
  return {app, [&given] { return mount_command(*given.pool, given.mount); }};
}

Subcommand add_umount(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("umount", "End a mount; also spelled unmount");
  add_path(app, "DIR", given.mount.directory, "Where the pool is mounted, or the pool")
      ->required(!given.has_pool_option);
  add_path(app, "--pool", given.pool, "End the mount of this pool");
  app->footer(R"(Examples:
  arckfs umount /data)");
  return {app, [&given] { return umount_command(given.pool, given.mount.directory); }};
}

Subcommand add_status(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("status", "Show space, clients, waits and rollbacks");
  add_pool(app, given);
  CLI::Option* json = app->add_flag("--json", given.status.json, "Print one JSON object");
  app->add_flag("--prometheus", given.status.prometheus, "Print metrics; implies --no-start")
      ->excludes(json);
  app->add_flag("--no-start", given.status.no_start, "Read a stopped pool, and start no verifier");
  add_parsed(app, "--timeout", given.status.timeout_seconds, parse_interval,
             "Wait this long for each answer from the verifier (default 5)")
      ->type_name("SECONDS");
  app->footer(R"(Examples:
  arckfs status
  arckfs status /mnt/pmem/pool --json | jq '.waits[].holder.pid'
  arckfs status /dev/arckfs-dax0.0 --prometheus)");
  return {app, [&given] { return on_pool(given, kExitFailure, status_command, given.status); }};
}

Subcommand add_transfer(CLI::App& top, Arguments& given, bool into_pool, const char* name,
                        const char* help, const char* examples) {
  CLI::App* app = top.add_subcommand(name, help);
  add_required_pool(app, given);
  const auto add_end = [app](const char* end, std::string& path, bool in_pool) {
    add_path(app, end, path, in_pool ? "From the pool's root" : "Outside the pool")->required();
  };
  add_end("SRC", given.transfer.source, !into_pool);
  add_end("DEST", given.transfer.destination, into_pool);
  if (!into_pool) {
    app->add_flag("--freeze", given.transfer.freeze,
                  "Let a file's writers wait past the lease term");
  }
  app->footer(
      std::string(
          R"(DEST becomes a copy of SRC, with its modes, owners, times, links, holes and extended
attributes. It must be new, or an empty directory: nothing is overwritten. Exits
with 3 if the copy was made, but something could not be kept.

Examples:
)") + examples);
  return {app, [&given, into_pool] {
            given.transfer.into_pool = into_pool;
            return transfer_command(*given.pool, given.transfer);
          }};
}

Subcommand add_log(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("log", "Show what a pool's on-demand verifiers have logged");
  add_pool(app, given);
  app->footer(R"(The log is kept in /dev/shm until 'arckfs stop' or a reboot.

Examples:
  arckfs log /mnt/pmem/pool | grep 'rolled back')");
  return {app, [&given] { return on_pool(given, kExitFailure, log_command); }};
}

Subcommand add_top(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("top", "Show what each process is doing with a pool");
  add_pool(app, given);
  app->add_flag("--once", given.top.once, "Report on one interval, and exit");
  app->add_flag("--json", given.top.json, "Print each report as one line of JSON");
  add_parsed(app, "--interval", given.top.interval_seconds, parse_interval,
             "Between reports (default 1)")
      ->type_name("SECONDS");
  app->add_option("--probes", given.top.probes, "Also watch this program or copy of the library")
      ->type_name("FILE")
      ->allow_extra_args(false);
  app->footer(
      R"(Needs root, for BPF; other users see only the controller's counters. While it runs,
every call that a program makes is slower.

Examples:
  arckfs top /dev/arckfs-dax0.0
  arckfs top /mnt/pmem/pool --once --json --interval 10 | jq '.files[0].path')");
  return {app, [&given] { return on_pool(given, kExitFailure, top_command, given.top); }};
}

Subcommand add_stop(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("stop", "Settle a pool and end its verifier");
  add_pool(app, given);
  app->footer(R"(Fails while programs are using the pool. The files stay in it. Prints the
verifier's log, if there is one, and removes it.

Examples:
  arckfs stop /mnt/pmem/pool && cp /mnt/pmem/pool backup)");
  return {app, [&given] { return on_pool(given, kExitFailure, stop_command); }};
}

Subcommand add_fsck(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("fsck", "Check a whole pool");
  add_pool(app, given);
  app->add_flag("--repair", given.repair,
                "Mend what is wrong; files that lose their name go to lost+found");
  app->footer(R"(Exits with 0 if the pool is clean, 1 if it was repaired, 4 if it is damaged, 8 if
it could not be checked or repaired, and 16 for a mistake in the arguments.

Examples:
  arckfs fsck /mnt/pmem/pool
  arckfs fsck /mnt/pmem/pool --repair)");
  return {app, [&given] { return on_pool(given, kFsckFailed, fsck_command, given.repair); },
          kFsckFailed, kFsckUsage};
}

KvOptions kv_with_key(const Arguments& given) {
  KvOptions options = given.kv;
  auto next = given.words.begin() + given.parsed;
  const auto end = given.words.end();
  if (options.action == "ls") {
    options.raw = next != end && *next == "-0";
    if (options.raw) ++next;
  } else {
    if (next == end) throw CLI::RequiredError("A key");
    options.key = *next++;
  }
  if (next != end && options.action == "set") {
    throw CLI::ValidationError(*next, "set reads the value from standard input");
  }
  if (next != end) throw CLI::ExtrasError({*next});
  return options;
}

Subcommand add_kv(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("kv", "Use a directory as a key-value store");
  add_required_pool(app, given);
  add_path(app, "DIR", given.kv.directory, "A directory, from the pool's root")->required();
  app->add_option("ACTION", given.kv.action, "get KEY, set KEY, rm KEY, ls or ls -0")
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
  return {app, [&given] { return kv_command(*given.pool, kv_with_key(given)); }};
}

Subcommand add_bench(CLI::App& top, Arguments& given) {
  CLI::App* app = top.add_subcommand("bench", "Compare ArckFS's speed with tmpfs's");
  app->add_flag("--quick", given.quick, "A smaller file and fewer turns");
  app->add_flag("--json", given.json, "Print one JSON object");
  app->footer(R"(Works on a pool of its own in /dev/shm (or $ARCKFS_SHM_DIR), and removes it.

Examples:
  arckfs bench --quick
  arckfs bench --json > figures.json)");
  return {app, [&given] { return bench_command(given.quick, given.json); }};
}

}  // namespace

std::vector<Subcommand> add_subcommands(CLI::App& top, Arguments& given) {
  std::vector<Subcommand> subcommands{
      add_mkfs(top, given),
      add_grow(top, given),
      add_run(top, given),
      add_mount(top, given),
      add_umount(top, given),
      add_status(top, given),
      add_log(top, given),
      add_top(top, given),
      add_stop(top, given),
      add_fsck(top, given),
      add_transfer(top, given, true, "import", "Copy a directory tree, or a file, into a pool",
                   "  arckfs import /mnt/pmem/pool ~/project /project"),
      add_transfer(top, given, false, "export", "Copy one out of a pool, which may be in use",
                   "  arckfs export /mnt/pmem/pool / /backup/monday"),
      add_kv(top, given),
      add_bench(top, given)};
  // Only to be listed: `help NAME` is read as `NAME --help`.
  top.add_subcommand("help", "Explain a subcommand")->footer("Examples:\n  arckfs help run");
  top.footer(R"(Examples:
  arckfs run -- bash                     a shell with a scratch pool at /arckfs
  arckfs mkfs /mnt/pmem/pool --size 4G
  arckfs run --pool /mnt/pmem/pool -- cp -r src /arckfs/
  arckfs help mkfs                       each subcommand has its own help)");
  return subcommands;
}

}  // namespace arckfs_internal::tools
