// The subcommands. Each prints its own result or complaint, and returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "admin/grow/grow.h"
#include "admin/mkfs/mkfs.h"
#include "tools/base/size.h"
#include "tools/launch.h"
#include "tools/pool/pool_choice.h"
#include "verifier/daemon/log.h"

namespace arckfs_internal::tools {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// `fsck` exits as fsck(8) does.
inline constexpr int kFsckRepaired = 1;
inline constexpr int kFsckDamaged = 4;
inline constexpr int kFsckFailed = 8;
inline constexpr int kFsckUsage = 16;

// `import` and `export` made the copy, but had to leave something out of it.
inline constexpr int kTransferInexact = 3;

struct StatusOptions {
  bool json = false;
  bool prometheus = false;
  bool no_start = false;
  double timeout_seconds = 5;
};

struct TransferOptions {
  bool into_pool = false;
  bool freeze = false;
  std::string source;
  std::string destination;
};

struct TopOptions {
  bool once = false;
  bool json = false;
  double interval_seconds = 1;
  std::vector<std::string> probes;  // files that hold a copy of the library
};

struct MountOptions {
  std::string directory;
  std::vector<std::string> flags;  // lists such as "ro,noexec"
  bool foreground = false;
};

struct KvOptions {
  std::string directory;
  std::string action;  // "get", "set", "rm" or "ls"
  std::string key;
  bool raw = false;  // ls ends each key with a NUL, and escapes nothing
};

int mkfs_command(const std::string& pool, const admin::FormatOptions& options);
// Sets `options.bytes` from `size`.
int grow_command(const std::string& pool, const NewSize& size, admin::GrowOptions options);
// For either of those: names the pool, and the option that would help or who is in the way.
Failure with_advice(const std::string& pool, const std::vector<std::string>& more_devices,
                    Failure failure, uint64_t size_given);
// `command` ends with a null pointer. Without a report, returns only if that cannot be executed.
int run_command(const NamedPool& named, const RunOptions& options, char* const* command);
// Becomes the server, and so returns only if that could not be started.
int mount_command(const std::string& pool, const MountOptions& options);
// `given` is a mount point or a pool, or is empty if a pool is `named`.
int umount_command(const NamedPool& named, const std::string& given);
// `pool` is canonical.
bool is_mounted_at(const std::string& pool, const std::string& directory);
int status_command(const std::string& pool, const StatusOptions& options);
int log_command(const std::string& pool);
// Prints a pool's log, and removes its files.
void take_log(const service::PoolLog& log);
int transfer_command(const std::string& pool, const TransferOptions& options);
int top_command(const std::string& pool, const TopOptions& options);
int stop_command(const std::string& pool);
int fsck_command(const std::string& pool, bool repair);
int kv_command(const std::string& pool, const KvOptions& options);
int bench_command(bool quick, bool json);

}  // namespace arckfs_internal::tools
