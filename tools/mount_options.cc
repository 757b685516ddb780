#include "tools/mount_options.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tools/base/suggest.h"

namespace arckfs_internal::tools {
namespace {

constexpr std::array kPassedOn{"ro",  "rw",    "exec",        "noexec",     "suid",        "nosuid",
                               "dev", "nodev", "allow_other", "allow_root", "auto_unmount"};
// These are for mount(8) and systemd.
constexpr std::array kForOthers{"defaults", "auto",   "noauto", "nofail", "_netdev", "user",
                                "users",    "nouser", "owner",  "group",  "silent",  "loud"};
constexpr std::array kPrefixesForOthers{"x-", "X-", "user=", "comment="};
// These ask for what every mount does, or leave the choice to the file system.
constexpr std::array kAlwaysMet{"default_permissions",
                                "nonempty",
                                "sync",
                                "dirsync",
                                "async",
                                "atime",
                                "noatime",
                                "diratime",
                                "nodiratime",
                                "relatime",
                                "norelatime",
                                "lazytime",
                                "nolazytime",
                                "nostrictatime",
                                "nomand"};

bool needs_nothing(const std::string& option) {
  return std::ranges::count(kForOthers, option) != 0 ||
         std::ranges::count(kAlwaysMet, option) != 0 ||
         std::ranges::any_of(kPrefixesForOthers,
                             [&](const char* prefix) { return option.starts_with(prefix); });
}

Failure unknown_mount_option(const std::string& option) {
  std::vector<std::string> known(kPassedOn.begin(), kPassedOn.end());
  known.insert(known.end(), kForOthers.begin(), kForOthers.end());
  known.insert(known.end(), kAlwaysMet.begin(), kAlwaysMet.end());
  return {EINVAL, "-o: '" + option + "' is not one of " + absl::StrJoin(kPassedOn, ", ") +
                      (option.find('=') == option.npos ? suggest(option, known) : "")};
}

}  // namespace

Result<std::string> kernel_options(const std::vector<std::string>& lists) {
  const std::vector<std::string> given =
      absl::StrSplit(absl::StrJoin(lists, ","), ',', absl::SkipEmpty());
  std::vector<std::string> options;
  std::string for_others;
  bool read_only = false;
  for (const std::string& option : given) {
    if (needs_nothing(option)) continue;
    if (std::ranges::count(kPassedOn, option) == 0) return unknown_mount_option(option);
    if (option == "ro" || option == "rw") read_only = option == "ro";
    if (option.starts_with("allow_")) for_others = option;
    options.push_back(option);
  }
  // Only root's server can act as the user who calls it.
  if (!for_others.empty() && !read_only && geteuid() != 0) {
    return Failure{EPERM,
                   "-o " + for_others +
                       ": other users' new files would belong to you; mount as root, or add ro"};
  }
  return absl::StrJoin(options, ",");
}

}  // namespace arckfs_internal::tools
