// The calls on nodes.
#include "libfs/api/nodes.h"

#include "libfs/dir/names.h"
#include "libfs/file/attributes.h"
#include "libfs/file/data.h"
#include "libfs/mmap/regions.h"

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

arckfs* arckfs_pool_of(arckfs_file* file) { return file != nullptr ? file->fs : nullptr; }

int arckfs_node_of(arckfs_file* file, arckfs_node* out) {
  if (file == nullptr) return -EBADF;
  if (out == nullptr) return -EFAULT;
  if (file->node() == nullptr) return -EIO;
  *out = value_of(*file->node());
  return 0;
}

int arckfs_node_lookup(arckfs* fs, arckfs_node dir, const char* name, arckfs_node* out) {
  if (out == nullptr) return -EFAULT;
  return with_name(fs, dir, name, [&](Call& call, const Place& place) {
    Node* found = nullptr;
    TRY(look_up(call, *place.directory, place.name, found));
    if (found == nullptr) return fail(ENOENT);
    if (found->links == 0) return kRetry;
    *out = value_of(*found);
    return kDone;
  });
}

int arckfs_node_create(arckfs* fs, arckfs_node dir, const char* name, mode_t mode, const void* from,
                       size_t bytes, arckfs_node* out_or_null) {
  if (from == nullptr && bytes != 0) return -EFAULT;
  if (bytes > kMostBytes) return -EFBIG;
  return with_name(fs, dir, name, [&](Call& call, const Place& place) {
    Node* node = nullptr;
    TRY(look_up(call, *place.directory, place.name, node));
    if (node != nullptr) return fail(EEXIST);
    const Creation creation{.mode = S_IFREG | (mode & 07777),
                            .umask = fs->umask,
                            .contents = {static_cast<const char*>(from), bytes}};
    TRY(create(call, place, creation, node));
    if (out_or_null != nullptr) *out_or_null = value_of(*node);
    probe::write(call.client, bytes);
    return kDone;
  });
}

int arckfs_node_remove(arckfs* fs, arckfs_node dir, const char* name) {
  return with_name(fs, dir, name,
                   [](Call& call, const Place& place) { return unlink(call, place); });
}

ssize_t arckfs_node_scan(arckfs* fs, arckfs_node dir, int64_t* cookie, void* to, size_t room) {
  if (cookie == nullptr || to == nullptr) return -EFAULT;
  if (*cookie < 0) return -EINVAL;
  return with_node(fs, dir, [&](Call& call, Node& node) {
    TRY(check_use(call, node, S_IFDIR, ARCKFS_MAY_READ));
    return list(call, node, *cookie, {static_cast<std::byte*>(to), std::min(room, kMostBytes)});
  });
}

int arckfs_node_stat(arckfs* fs, arckfs_node file, struct stat* out) {
  if (out == nullptr) return -EFAULT;
  return with_node(fs, file,
                   [&](Call& call, Node& node) { return get_attributes(call, node, *out); });
}

ssize_t arckfs_node_read(arckfs* fs, arckfs_node file, void* to, size_t bytes, off_t offset,
                         off_t* size_or_null) {
  if (to == nullptr && bytes != 0) return -EFAULT;
  if (offset < 0) return -EINVAL;
  const iovec part{to, std::min(bytes, kMostBytes)};
  return with_node(fs, file, [&](Call& call, Node& node) {
    TRY(check_use(call, node, S_IFREG, ARCKFS_MAY_READ));
    uint64_t size = 0;
    const Outcome read = read_data(call, node, {&part, part.iov_len}, offset, &size);
    TRY(read);
    if (size_or_null != nullptr) *size_or_null = static_cast<off_t>(size);
    probe::read(call.client, read.result());
    return read;
  });
}

int arckfs_node_write(arckfs* fs, arckfs_node file, const arckfs_range* ranges, size_t count,
                      off_t size) {
  Batch batch;
  if (const int error = batch.prepare(ranges, count, size)) return error;
  return with_node(fs, file, [&](Call& call, Node& node) {
    TRY(check_use(call, node, S_IFREG, ARCKFS_MAY_WRITE));
    if (call.client.leases.of(node.token).may_be_running()) TRY(check_not_running(call, node));
    TRY(batch.write(call, node));
    if (size != ARCKFS_KEEP_SIZE) cover_past_end(node, size, 0);
    return kDone;
  });
}

uint64_t arckfs_path_epoch(arckfs* fs) {
  const Client* client = fs != nullptr ? fs->client() : nullptr;
  return client != nullptr ? client->changes.path_epoch() : ChangeCounts::fresh_epoch();
}
