// `arckfs kv`: uses a directory of a pool as a key-value store, through KVFS.
#include <algorithm>
#include <arckfs/kvfs.hpp>
#include <cstdio>

#include "tools/base/messages.h"
#include "tools/commands.h"
#include "tools/pool/attachment.h"

namespace arckfs_internal::tools {
namespace {

Status outcome(int code) {
  if (code == 0) return kOk;
  if (code == EINVAL) return Failure{code, "a key is a file name: not empty, . or .., and no /"};
  if (code == EFBIG) return Failure{code, "a value holds at most 2 GiB less 4 KiB"};
  return errno_failure(code);
}

// main() reports output that was lost.
void put(std::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stdout); }

Status get(const arck::Kv& kv, const std::string& key) {
  const arck::Result<std::string> value = kv.get(key);
  if (value) put(value.value());
  return outcome(value.error());
}

Status set(const arck::Kv& kv, const std::string& key) {
  std::string value;
  std::array<char, 65536> chunk{};
  while (const size_t bytes = std::fread(chunk.data(), 1, chunk.size(), stdin)) {
    if (bytes > ARCKFS_MAX_IO_BYTES - value.size()) return outcome(EFBIG);
    value.append(chunk.data(), bytes);
  }
  if (std::ferror(stdin)) return system_failure("reading the value");
  return outcome(kv.set(key, value).error());
}

Status list(const arck::Kv& kv, bool raw) {
  arck::Result<std::vector<std::string>> keys = kv.list();
  if (!keys) return errno_failure(keys.error());
  std::ranges::sort(keys.value());
  for (const std::string& key : keys.value()) put(raw ? key + '\0' : printable(key) + '\n');
  return kOk;
}

Result<arck::Kv> open_store(arckfs* fs, const std::string& directory) {
  arckfs_file* root = nullptr;
  if (const int error = arckfs_root(fs, &root)) return errno_failure(-error);
  const arck::Result<arck::File> opened = arck::File(root).open(directory, O_PATH | O_DIRECTORY);
  if (!opened) return errno_failure(opened.error());
  arck::Result<arck::Kv> kv = arck::Kv::open(opened.value());
  if (!kv) return errno_failure(kv.error());
  return std::move(kv).value();
}

}  // namespace

int kv_command(const std::string& pool, const KvOptions& options) {
  Result<Attachment> attachment = Attachment::attach(pool);
  if (!attachment.ok()) return fail(attachment.failure(), kExitFailure);
  Result<arck::Kv> kv = open_store(attachment->get(), options.directory);
  if (!kv.ok()) {
    return fail(with_path_advice(about(options.directory, kv.failure()), options.directory),
                kExitFailure);
  }

  const std::string& action = options.action;
  const Status done = action == "get"   ? get(*kv, options.key)
                      : action == "set" ? set(*kv, options.key)
                      : action == "rm"  ? outcome(kv->remove(options.key).error())
                                        : list(*kv, options.raw);
  if (done.ok()) return 0;
  const std::string subject = action == "ls" ? options.directory : "key '" + options.key + "'";
  return fail(about(subject, done.failure()), kExitFailure);
}

}  // namespace arckfs_internal::tools
