// Attaches a pool, and detaches it.
#include <unistd.h>

#include <algorithm>

#include "controller/rendezvous/live_copy.h"
#include "corestate/base/hash.h"
#include "libfs/api/parts.h"
#include "libfs/base/no_cancel.h"
#include "libfs/base/sized.h"
#include "libfs/base/spare_descriptors.h"
#include "libfs/internal.h"
#include "libfs/mmap/regions.h"

namespace arckfs_internal::libfs {
namespace {

constexpr uint64_t kAttachFlags = ARCKFS_GRAFTED | ARCKFS_MANUAL_FORK | ARCKFS_MAP_ON_FAULT |
                                  ARCKFS_PROTECT | ARCKFS_NO_PROTECT | ARCKFS_DELEGATE |
                                  ARCKFS_NO_DELEGATE;

constexpr size_t kMostShownBytes = 512;  // of a path

int refuse(const Failure& failure) {
  set_attach_error(failure.cause);
  return -failure.code;
}

// A path is bytes, and the message is one line of text.
int refuse(std::string_view pool, const Failure& failure) {
  std::string shown;
  for (const char byte : pool.substr(0, kMostShownBytes)) {
    shown += static_cast<unsigned char>(byte) < ' ' || byte == '\x7f' ? '?' : byte;
  }
  return refuse({failure.code, shown + ": " + failure.cause});
}

// umask() can read the mask only by changing it, under the feet of other threads and of signal
// handlers. An interceptor holds the handlers back.
mode_t process_umask() {
  if (Credentials::sees_every_change && single_threaded()) {
    const mode_t mask = umask(0777);
    umask(mask);
    return mask;
  }
  const Descriptor status(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text{};
  const char* line = status.valid() && read(status.get(), text.data(), text.size() - 1) > 0
                         ? std::strstr(text.data(), "\nUmask:")
                         : nullptr;
  if (line != nullptr) return std::strtoul(line + std::strlen("\nUmask:"), nullptr, 8);
  mode_t mask = 077;
  run_in_helper([&] { mask = umask(0); });
  return mask;
}

int read_options(const arckfs_options* given, arckfs_options& options) {
  if (given == nullptr) return 0;
  if (given->size < sizeof options || given->size > kPageBytes) {
    return refuse({EINVAL, "arckfs_options.size is not the size of that structure"});
  }
  options = *given;
  if ((options.flags & ~kAttachFlags) != 0 || !is_known(*given)) {
    return refuse({EINVAL, "arckfs_options asks for something unknown to this version"});
  }
  return 0;
}

// Where the flags say neither `on` nor `off`, the variable may.
int choose(uint64_t& flags, uint64_t on, uint64_t off, const char* variable) {
  const std::string name = variable;
  if ((flags & on) != 0 && (flags & off) != 0) {
    return refuse({EINVAL, "arckfs_options.flags has both " + name + " and its opposite"});
  }
  const char* given = (flags & (on | off)) == 0 ? secure_getenv(variable) : nullptr;
  const std::string_view value = given != nullptr ? given : "";
  if (value == "1") flags |= on;
  if (value == "0") flags |= off;
  return value.empty() || value == "0" || value == "1"
             ? 0
             : refuse({EINVAL, "the variable " + name + " must be 0 or 1"});
}

Result<const arckfs_libfs*> choose_libfs(const arckfs_options& options) {
  if (options.libfs_name == nullptr && options.libfs != nullptr) return options.libfs;
  const char* name =
      options.libfs_name != nullptr ? options.libfs_name : secure_getenv("ARCKFS_LIBFS");
  return name != nullptr && *name != '\0' ? load_libfs(name) : nullptr;
}

}  // namespace

Result<arckfs*> attach(std::unique_ptr<Connector> connector, uint64_t options,
                       const char* trust_group) {
  const bool named = trust_group != nullptr && *trust_group != '\0';
  const uint64_t key = named ? checksum(trust_group, std::strlen(trust_group)) | 1ULL << 63 : 0;
  const bool automatic = (options & ARCKFS_MANUAL_FORK) == 0;
  if (automatic) watch_forks();
  const AttachLock lock;
  Result<std::unique_ptr<Client>> client =
      Client::connect(*connector, Credentials::of_process(), key, options);
  if (!client.ok()) return client.failure();
  auto* fs = new arckfs;
  fs->connector = std::move(connector);
  fs->connector->standing = ARCKFS_HEIR;  // only the child of a fork connects again
  fs->client_ = client->release();
  fs->options = options;
  fs->group_key = key;
  fs->umask = process_umask();
  if (automatic) carry_across_forks(fs);
  return fs;
}

int attach_as(arckfs_client_standing standing, const char* pool,
              const arckfs_options* options_or_null, arckfs** out) {
  if (pool == nullptr || out == nullptr) return refuse({EINVAL, "a null argument"});
  arckfs_options options{};
  if (const int error = read_options(options_or_null, options)) return error;
  if (const int error = choose(options.flags, ARCKFS_PROTECT, ARCKFS_NO_PROTECT, "ARCKFS_PROTECT"))
    return error;
  if (const int error =
          choose(options.flags, ARCKFS_DELEGATE, ARCKFS_NO_DELEGATE, "ARCKFS_DELEGATE"))
    return error;
  Result<const arckfs_libfs*> libfs = choose_libfs(options);
  if (!libfs.ok()) return refuse(libfs.failure());
  Result<std::unique_ptr<Connector>> connector = connector_for(pool);
  if (!connector.ok()) return refuse(pool, connector.failure());
  (*connector)->standing = standing;
  Credentials::compare_threads(false);
  Result<arckfs*> fs = attach(
      std::move(*connector), options.flags,
      options.trust_group != nullptr ? options.trust_group : secure_getenv("ARCKFS_TRUST_GROUP"));
  if (!fs.ok()) return refuse(pool, fs.failure());
  if (const Status started = (*fs)->resolver.start(*libfs); !started.ok()) {
    arckfs_detach(*fs);
    return refuse(started.failure());
  }
  const NoCancel no_cancel;
  controller::warn_of_live_copy(pool);
  *out = *fs;
  return 0;
}

}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_attach(const char* pool, const arckfs_options* options, arckfs** out) {
  return attach_as(ARCKFS_NEWCOMER, pool, options, out);
}

int arckfs_load_libfs(const char* name, const arckfs_libfs** out) {
  if (name == nullptr || out == nullptr) return refuse({EINVAL, "a null argument"});
  Result<const arckfs_libfs*> libfs = load_libfs(name);
  if (!libfs.ok()) return refuse(libfs.failure());
  *out = *libfs;
  return 0;
}

// To the controller this is a death like any other.
void arckfs_detach(arckfs* fs) {
  if (fs == nullptr) return;
  {
    const AttachLock lock;
    leave_at_forks(fs);
    end_loans(*fs, false);
  }
  unmap_all(*fs);
  for (arckfs_file& file : fs->files) {
    if (file.node() != nullptr) arckfs_close(&file);
  }
  delete fs->client_.load();
  delete fs;
}

mode_t arckfs_umask(arckfs* fs, mode_t mask) { return fs->umask.exchange(mask & 0777); }

int arckfs_refresh_credentials(arckfs* fs) {
  if (fs == nullptr) return -EINVAL;
  Credentials::compare_threads(true);
  Client* client = fs->client_;  // one that attaches later will take those of that time
  if (client == nullptr) return 0;
  Call call(*client);  // first: calls that wait for the change keep their workers
  return client->identity.change(call, Credentials::of_process()).result();
}
