// Shorthand for snapshots, patches, batches and nodes, and a model of what they do to a file.
// Whatever fails here throws.
#pragma once

#include <arckfs/libfs.h>

#include <arckfs/zerocopy.hpp>

#include "tests/support/client.h"

namespace arckfs_test {

struct Edit {
  off_t offset;
  std::string data;
};
using Edits = std::vector<Edit>;

// They point into `edits`.
inline std::vector<arckfs_range> ranges_of(const Edits& edits) {
  std::vector<arckfs_range> ranges;
  ranges.reserve(edits.size());
  for (const auto& [offset, data] : edits) ranges.push_back({offset, data.data(), data.size()});
  return ranges;
}

// What a batch leaves of a file that held `text`.
inline std::string edited(std::string text, const Edits& edits, off_t size = ARCKFS_KEEP_SIZE) {
  for (const auto& [offset, data] : edits) {
    if (data.empty()) continue;
    text.resize(std::max(text.size(), offset + data.size()));
    text.replace(offset, data.size(), data);
  }
  if (size != ARCKFS_KEEP_SIZE) text.resize(size);
  return text;
}

// Of a call to the C API.
inline arck::Result<void> outcome(int64_t returned) { return arck::Result<void>(returned); }

inline arck::Snapshot peek(const arck::File& file, off_t offset = 0, size_t bytes = kGiB) {
  return arck::Snapshot::peek(file, offset, bytes).value();
}

inline arck::Buffer buffer_of(const Client& client, off_t offset, std::string_view data) {
  arck::Buffer buffer = arck::Buffer::alloc(client.pool(), offset, data.size()).value();
  data.copy(buffer.data(), data.size());
  return buffer;
}

inline void patch_at(const Client& client, const arck::File& file, off_t offset,
                     std::string_view data) {
  buffer_of(client, offset, data).patch(file, data.size(), offset).value();
}

inline arckfs_node node_of(const arck::File& file) {
  arckfs_node node{};
  outcome(arckfs_node_of(file.get(), &node)).value();
  return node;
}

// Makes `data` all that the file holds.
inline arck::Result<void> set_value(const Client& client, arckfs_node file, std::string_view data) {
  const arckfs_range all{0, data.data(), data.size()};
  const auto size = static_cast<off_t>(data.size());
  return outcome(arckfs_node_write(client.pool().get(), file, &all, 1, size));
}

// Over a file in the root.
inline arckfs_cursor cursor_on(const Client& client, const std::string& name, off_t offset = 0) {
  arckfs_cursor cursor{};
  outcome(arckfs_cursor_find(client.pool().get(), node_of(client.root()), name.c_str(), offset,
                             &cursor))
      .value();
  return cursor;
}

// All that it covers.
inline arck::Result<std::string> read_through(const Client& client, const arckfs_cursor& cursor) {
  std::string data(ARCKFS_CURSOR_BYTES, '?');
  const ssize_t copied =
      arckfs_cursor_read(client.pool().get(), &cursor, data.data(), data.size(), nullptr);
  data.resize(std::max<ssize_t>(copied, 0));
  return {copied, std::move(data)};
}

}  // namespace arckfs_test
