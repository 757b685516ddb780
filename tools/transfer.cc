// `arckfs import` and `arckfs export`: the same copy, with its ends swapped.
#include "tools/commands.h"

#include <fmt/core.h>

#include <functional>

#include "tools/base/messages.h"
#include "tools/pool/attachment.h"
#include "tools/transfer/copier.h"

namespace arckfs_internal::tools {
namespace transfer {
namespace {

using Reach = std::function<Result<Entry::Owned>(const std::string&)>;

// Links are followed on the way to the last name; and in it only if it ends as a directory's does.
Result<Spot> find_spot(const Reach& reach, const std::string& path, const std::string& shown) {
  const size_t start = path.rfind('/') + 1;
  const std::string name = path.substr(start);
  const bool whole = name.empty() || name == "." || name == "..";
  Result<Entry::Owned> directory = reach(whole ? path : start != 0 ? path.substr(0, start) : ".");
  if (!directory.ok()) return about(whole ? shown : shown + ": its directory", directory.failure());
  return Spot{std::move(*directory), whole ? "." : name, shown};
}

Status attach_and_copy(const std::string& pool, const TransferOptions& options,
                       Progress& progress) {
  // In a trust group, a file could change under this client's read lease.
  unsetenv("ARCKFS_TRUST_GROUP");
  ASSIGN_OR_RETURN(attachment, Attachment::attach(pool));
  umask(077);
  arckfs_umask(attachment.get(), 077);
  const auto find = [&](bool in_pool, const std::string& path) {
    return in_pool ? find_spot(std::bind_front(reach_in_pool, attachment.get(), options.freeze),
                               path, pool + ":" + path)
                   : find_spot(reach_on_host, path, path);
  };
  std::string to = options.destination;
  while (to.size() > 1 && to.ends_with('/')) to.pop_back();  // so a link there is not followed

  ASSIGN_OR_RETURN(source, find(!options.into_pool, options.source));
  ASSIGN_OR_RETURN(destination, find(options.into_pool, to));
  return copy_tree(source, std::move(destination), progress);
}

}  // namespace
}  // namespace transfer

int transfer_command(const std::string& pool, const TransferOptions& options) {
  using transfer::Progress;
  Progress progress;
  const Status copied = transfer::attach_and_copy(pool, options, progress);
  progress.conclude();
  if (!copied.ok() && copied.failure().code == EINTR && Progress::interruption() != 0) {
    complain("interrupted; nothing was copied");
    raise(Progress::interruption());
  }
  const std::string& inside = options.into_pool ? options.destination : options.source;
  if (!copied.ok()) return fail(with_path_advice(copied.failure(), inside), kExitFailure);
  fmt::print("{} {}\n", options.into_pool ? "imported" : "exported", progress.summary());
  return progress.is_faithful() ? 0 : kTransferInexact;
}

}  // namespace arckfs_internal::tools
