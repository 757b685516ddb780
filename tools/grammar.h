// The subcommands' arguments and help, as CLI11 knows them.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

#include "tools/commands.h"

namespace arckfs_internal::tools {

struct Arguments {
  // Set before the subcommands are added.
  std::vector<std::string> words;  // without the command's own name
  size_t parsed = 0;               // how many are for CLI11; the rest are a program or a key
  bool has_pool_option = false;

  // Set by CLI11.
  NamedPool pool;
  admin::FormatOptions format;
  admin::GrowOptions grow;
  NewSize grow_size;
  StatusOptions status;
  TransferOptions transfer;
  TopOptions top;
  RunOptions run;
  MountOptions mount;
  KvOptions kv;
  bool json = false;
  bool quick = false;
  bool repair = false;
};

struct Subcommand {
  CLI::App* app;
  std::function<int()> action;  // may throw a CLI::ParseError
  int failure_status = kExitFailure;
  int usage_status = kExitUsage;
};

// `given` must outlive the result.
std::vector<Subcommand> add_subcommands(CLI::App& top, Arguments& given);

}  // namespace arckfs_internal::tools
