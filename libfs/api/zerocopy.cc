// The calls of <arckfs/zerocopy.h>, and the table that finds a loan by its address.
#include <arckfs/zerocopy.h>

#include <map>

#include "libfs/api/parts.h"
#include "libfs/file/data.h"
#include "libfs/file/loans.h"

namespace arckfs_internal::libfs {
namespace {

struct Lent {
  arckfs* fs;
  bool is_buffer;
  Loan loan;
};

// Two snapshots may be at one address.
using Table = std::multimap<const void*, Lent>;

// Guarded by the AttachLock. Never destroyed, since a call may follow exit handlers.
Table& table() {
  static auto* const lent = new Table;
  return *lent;
}

void lend(arckfs* fs, bool is_buffer, Loan loan) {
  const AttachLock lock;
  const void* const start = loan.start;
  table().emplace(start, Lent{fs, is_buffer, std::move(loan)});
}

// Of several snapshots at one address nobody can say which is meant, so the shortest goes first.
Table::node_type take_back(const void* start, bool is_buffer) {
  const AttachLock lock;
  const auto [first, end] = table().equal_range(start);
  const auto found = std::min_element(first, end, [](const auto& one, const auto& other) {
    return one.second.loan.bytes < other.second.loan.bytes;
  });
  if (found == end || found->second.is_buffer != is_buffer) return {};
  return table().extract(found);
}

void end_buffer(Lent& lent) {
  if (lent.loan.slots.empty()) return;
  Call call(*lent.fs->client());
  return_buffer(call, lent.loan);
}

int check_patch(const arckfs_file* file, const Lent& lent, size_t bytes, off_t offset) {
  if (file == nullptr || !file->writable) return -EBADF;
  if (file->fs != lent.fs) return -EXDEV;
  return offset < 0 || bytes > lent.loan.bytes || (file->status() & O_APPEND) != 0 ? -EINVAL : 0;
}

int patch(arckfs_file* file, void* buffer, size_t bytes, off_t offset, bool streamed) {
  Table::node_type taken = take_back(buffer, true);
  if (taken.empty()) return -EINVAL;
  Lent& lent = taken.mapped();
  int error = check_patch(file, lent, bytes, offset);
  if (error == 0 && bytes != 0) {
    error = with_node(file, [&](Call& call, Node& node) {
      return patch_data(call, node, lent.loan, bytes, offset, streamed);
    });
  }
  if (error == 0) {
    end_buffer(lent);
  } else {
    const AttachLock lock;
    table().insert(std::move(taken));
  }
  return error;
}

}  // namespace

void end_loans(const arckfs& fs, bool in_child) {
  for (auto at = table().begin(); at != table().end();) {
    if (at->second.fs == &fs && in_child) at->second.loan.own.forget();
    at = at->second.fs == &fs ? table().erase(at) : std::next(at);
  }
}

}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

ssize_t arckfs_peek(arckfs_file* file, off_t offset, size_t bytes, const void** out) {
  if (file == nullptr || !file->readable) return -EBADF;
  if (out == nullptr) return -EFAULT;
  if (offset < 0) return -EINVAL;
  *out = nullptr;
  Loan loan;
  const ssize_t result = with_node(file, [&](Call& call, Node& node) {
    if (node.is_directory()) return fail(EISDIR);
    return bytes != 0 ? take_snapshot(call, node, offset, std::min(bytes, kMostBytes), loan)
                      : kDone;
  });
  if (result <= 0) {
    if (!loan.slots.empty()) file->fs->client()->pins.unlist(loan.slots);
    return result;
  }
  probe::read(*file->fs->client(), result);
  *out = loan.start;
  loan.bytes = result;
  lend(file->fs, false, std::move(loan));
  return result;
}

int arckfs_unpeek(const void* snapshot) {
  if (snapshot == nullptr) return 0;
  const Table::node_type taken = take_back(snapshot, false);
  if (taken.empty()) return -EINVAL;
  taken.mapped().fs->client()->pins.unlist(taken.mapped().loan.slots);
  return 0;
}

int arckfs_buffer_alloc(arckfs* fs, off_t offset, size_t bytes, void** out) {
  if (out == nullptr) return -EFAULT;
  if (fs == nullptr || offset < 0 || bytes == 0 || bytes > kMostBytes) return -EINVAL;
  Client* client = fs->client();
  if (client == nullptr) return -EIO;
  Loan loan;
  const int error = [&] {
    Call call(*client);
    return call.run([&] { return take_buffer(call, offset, bytes, loan); }).result();
  }();
  if (error != 0) {
    client->pins.unlist(loan.slots);
    return error;
  }
  *out = loan.start;
  lend(fs, true, std::move(loan));
  return 0;
}

int arckfs_buffer_free(void* buffer) {
  if (buffer == nullptr) return 0;
  const Table::node_type taken = take_back(buffer, true);
  if (taken.empty()) return -EINVAL;
  end_buffer(taken.mapped());
  return 0;
}

int arckfs_patch(arckfs_file* file, void* buffer, size_t bytes, off_t offset) {
  return patch(file, buffer, bytes, offset, false);
}

int arckfs_patch_streamed(arckfs_file* file, void* buffer, size_t bytes, off_t offset) {
  return patch(file, buffer, bytes, offset, true);
}
