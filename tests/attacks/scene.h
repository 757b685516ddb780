// A pool with two users, one of whom is about to misbehave, and the means to judge what
// comes of it.
//
//     /victim    0700  secret, inner/deep
//     /public    0755  notice                 the victim's, as is all above
//     /shared    1777  theirs                 sticky; the file is the victim's
//     /mine      0755  small, sparse, full/file, empty/, link, a long name      the attacker's
//     /other     0755  file
//
// The attacker holds /mine, /mine/small, /mine/sparse, /mine/full, /other and /shared in one set,
// and has honestly made /mine/{new, newdir/inner, newlink} and overwritten part of /mine/small.
#pragma once

#include <arckfs/arckfs.hpp>
#include <map>
#include <string>

#include "corestate/views/rules.h"
#include "tests/rig/insides.h"
#include "tests/rig/rig.h"

namespace arckfs_test {

using namespace arckfs_internal;              // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::admin;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::controller;  // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::libfs;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::verifier;    // NOLINT(google-build-using-namespace)

inline constexpr uid_t kVictim = 1000;
inline constexpr uid_t kAttacker = 2000;
inline constexpr std::string_view kNewText = "made by the attacker";
inline const std::string kLongName(200, 'n');

// Path to type, mode, owner, links and contents.
using Tree = std::map<std::string, std::string>;

// A client, and its root.
struct Visitor {
  Visitor(Stage& where, uid_t uid, const char* trust_group = "");
  ~Visitor();
  Visitor(const Visitor&) = delete;

  // Everything that this user can reach. Of a file, its first pages.
  Tree tree() const;
  void write(const std::string& path, std::string_view data, off_t offset = 0,
             mode_t mode = 0644) const;

  Stage& stage;
  arckfs* fs;
  arck::File root;
};

struct Outcome {
  Rule rule = Rule::kNone;  // by which it was rolled back
  std::string harm;         // empty if there was none
  Tree after;
};

class Scene {
 public:
  enum Ending { kCommit, kDeath };

  // Only one may exist at a time.
  Scene();
  // Serves a copy of an image. By default, from a Rig.
  static std::unique_ptr<Stage> (*make_stage)(std::span<const std::byte> image);

  // The pool as it is before the attacker arrives, and what is in it.
  static std::span<const std::byte> pristine();
  static const Tree& before();

  // An attacker may know anything. But it stores only through pool(), inode() and record(), which
  // are its own mapping.
  Pool& pool() { return medium_of(attacker->fs); }
  const Pool& seen() const { return seen_; }
  arckfs_tables& tables() { return stage->tables(); }
  std::span<std::byte> memory() { return {seen_.base(), kMinPoolBytes}; }

  InodeNumber number(std::string_view path);
  const arckfs_inode_page& known(std::string_view path) { return seen_.inode_page(number(path)); }
  arckfs_inode_page& inode(std::string_view path) { return pool().inode_page(number(path)); }
  Record record(std::string_view path);
  PageNumber first_page(std::string_view path) { return home_of(known(path).direct[0].pages); }

  // A zeroed page of the attacker's grant.
  PageNumber granted_page();
  arckfs_log_page& log();
  // Writes a record, with no check, in the first page of a directory.
  arckfs_name_line& add_name(std::string_view directory, std::string_view name, InodeNumber inode,
                             mode_t type);
  // Writes a log whose checksum is right. If `next` is 1, the log continues in itself.
  void forge_log(std::span<const uint64_t> words, PageNumber next = kNoPage);
  // Asks for permits from that name on. Returns its file, whether or not that got one.
  InodeNumber permit(const std::string& directory, const std::string& name);
  arckfs_reply ask(const arckfs_request& request);
  // The attacker's own, for a file that it can reach.
  arckfs_handle handle(const std::string& path);
  uint64_t token() const { return bits_of(held_.get()->node()->token); }

  // Ends the attack, and looks for harm.
  Outcome finish(Ending ending);

  std::unique_ptr<Stage> stage;
  std::unique_ptr<Visitor> attacker;

 private:
  void take_leases();
  std::string find_harm();

  const Pool seen_;
  arck::File held_;
};

}  // namespace arckfs_test
