// Resolves paths, with no lock and no request while the leases hold.
#pragma once

#include <arckfs/libfs.h>
#include <linux/openat2.h>

#include <climits>
#include <forward_list>
#include <string>

#include "libfs/client/read_scope.h"
#include "libfs/dir/name_table.h"

namespace arckfs_internal::libfs {

// The directory's table, built if need be; null if the lease has ended. Takes the node's lock.
[[gnu::noinline]] NameTable* build_names(Call& call, Node& directory);
inline NameTable* names_of(Call& call, Node& directory) {
  NameTable* const names = table_of(directory);
  return names != nullptr ? names : build_names(call, directory);
}

// The line at which the controller would find a record of that directory. Takes the table's lock.
const arckfs_name_line* verified_line(Node& directory, const Entry& entry);

// The file of that name, with a read lease; or null. Checks search permission.
Outcome look_up(Call& call, Node& directory, const Name& name, Node*& out);
// EACCES if the controller refuses it, as it may for a directory that cannot be searched.
Outcome parent_of(Call& call, Node& directory, Node*& out);
// Copies a symbolic link's target, and returns its length.
Outcome read_link(Call& call, Node& link, char* to, size_t room);

// The record's name, if the record is durably there. Otherwise another thread is changing it, and
// `record` has been read again.
inline std::optional<std::string_view> durable_name(Call& call, Node& directory, Record& record,
                                                    NameBuffer& buffer) {
  const CommitWord seen = record.word;
  return read_consistently(call.client.locks.of_name(directory, seen.low_hash()), [&] {
    record = record_at(*record.line);
    return record.word.bits == seen.bits ? std::optional(record.name(buffer)) : std::nullopt;
  });
}

inline arckfs_node value_of(const Node& node) { return {node.inode, node.generation}; }

// Null if the client does not remember it.
inline Node* node_for(const Client& client, arckfs_node value) {
  Node* node = client.nodes.get(InodeNumber(value.inode));
  return node != nullptr && node->inode == value.inode && node->generation == value.generation
             ? node
             : nullptr;
}

// An attachment's plug-in, if it has one.
class Resolver {
 public:
  Resolver() = default;
  Resolver(const Resolver&) = delete;
  ~Resolver();

  Status start(const arckfs_libfs* plugin_or_null);
  explicit operator bool() const { return plugin_ != nullptr; }

 private:
  friend class Walk;

  const arckfs_libfs* plugin_ = nullptr;
  void* state_ = nullptr;
};

// Where a path ends: a name in a directory, whether or not a file has it.
struct Place {
  enum Kind { kName, kDot, kDotDot, kRoot };

  Node* directory = nullptr;
  Name name;
  Kind kind = kName;
  bool slash = false;  // follows the last component
};

// Describes a name to the verifier.
void describe(const Place& place, const Node* file, arckfs_place& out);

// openat2()'s rules for one walk.
struct Restrictions {
  // Whether the walk must stay beneath its start.
  bool confine() const { return (resolve & (RESOLVE_BENEATH | RESOLVE_IN_ROOT)) != 0; }

  uint64_t resolve;  // RESOLVE_* flags
  // The start of a confined walk, and the directories that it has entered since. ".." goes back
  // along this trail, so a concurrent rename cannot lead the walk out.
  std::vector<Node*> trail{};
};

// One path in one attempt. A Place refers to its memory.
class Walk {
 public:
  // A grafted walk stops with EREMOTE where it would leave the pool.
  Walk(Call& call, bool grafted) : call_(call), grafted_(grafted) {}

  // Puts a walk from `start` under those rules. It then uses neither plug-in nor path cache.
  void obey(Restrictions& rules, Node& start) {
    rules.trail.assign(1, &start);
    rules_ = &rules;
  }

  // Before the rest: takes `start` and `path` on to the last component, by a plug-in or the path
  // cache.
  Outcome consult(const Resolver& resolver, Node*& start, std::string_view& path);
  // Walks all but the last component.
  Outcome to_place(Node& start, std::string_view path, Place& out);
  // The file that a place names, or null. No link is followed.
  Outcome look_at(const Place& place, Node*& out);
  // The same, following links if `follow` or a slash says so, which moves `place` along.
  Outcome resolve(Place& place, bool follow, Node*& out, bool creating = false);
  // All of the above, for a file that must exist. `place` is where it was found.
  [[gnu::noinline]] Outcome to_file(Node& start, std::string_view path, bool follow, Node*& out,
                                    Place& place);
  Outcome to_file(Node& start, std::string_view path, bool follow, Node*& out) {
    Place place;
    return to_file(start, path, follow, out, place);
  }

  // After EREMOTE: what was left of the path.
  std::string_view outside() const { return outside_; }

 private:
  static constexpr int kMostLinks = 40;

  static int follow(arckfs_walk* lent, arckfs_waypoint* at, const char* path, size_t bytes);
  [[gnu::noinline]] Outcome ask_plugin(const Resolver& resolver, Node& start, std::string_view path,
                                       Node*& out);
  Outcome try_path_cache(Node& start, std::string_view path, Node*& out);
  bool is_confined() const { return rules_ != nullptr && rules_->confine(); }
  [[gnu::noinline]] Outcome root(Node*& out);
  [[gnu::noinline]] Outcome parent(Node& directory, Node*& out);
  [[gnu::noinline]] Outcome splice(Node& link, std::string_view rest, std::string_view& path);

  Call& call_;
  const bool grafted_;
  int links_ = 0;
  Restrictions* rules_ = nullptr;
  std::forward_list<std::string> spliced_;
  std::string_view outside_;
};

}  // namespace arckfs_internal::libfs
