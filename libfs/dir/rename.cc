// Renames. The old name goes and the new one comes in one redo-logged change, under write leases
// that are joined, so that the two directories pass or roll back together.
#include <cstdio>

#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"

namespace arckfs_internal {
namespace {

// Returns `error` if `directory` is `ancestor` or lies beneath it.
int refuse_within(Call& call, Node* directory, const Node& ancestor, int error) {
  for (PageNumber steps = 0; directory != &ancestor; ++steps) {
    if (directory->inode == call.pool.root() || directory->links == 0) return 0;
    if (steps == call.pool.end()) return kRetry;  // others keep moving what lies above
    if (const int failure = parent_of(call, *directory, directory)) {
      return failure == -EACCES ? 0 : failure;  // the verifier can see further
    }
  }
  return error;
}

class Rename {
 public:
  Rename(Call& call, const Place& from, const Place& to, bool exchange)
      : call_(call), from_(from), to_(to), exchange_(exchange) {}

  int run(bool may_replace) {
    if (const int error = look_up(call_, *from_.directory, from_.name, moved_)) return error;
    if (moved_ == nullptr) return -ENOENT;
    if (const int error = look_up(call_, *to_.directory, to_.name, replaced_)) return error;
    if (replaced_ == nullptr && exchange_) return -ENOENT;
    if (const int error = replaced_ == moved_ ? check_both_names() : 0) return error;
    if (replaced_ != nullptr && !may_replace) return -EEXIST;
    if (const int error = check_shape()) return error;
    if (moved_ == replaced_) return 0;
    if (const int error = check_permission()) return error;

    // Only the verifier can see that no cycle forms, and that an adopted directory is empty.
    if (changes_parent(*moved_)) return by_the_verifier();
    if (exchange_) {
      return changes_parent(*replaced_) ? Rename(call_, to_, from_, true).run(true)
                                        : by_ourselves();
    }
    const bool local = !moved_->is_directory() || replaced_ == nullptr || replaced_->is_new();
    return local ? by_ourselves() : by_the_verifier();
  }

 private:
  bool same_directory() const { return from_.directory == to_.directory; }
  bool changes_parent(const Node& node) const { return node.is_directory() && !same_directory(); }

  // Both names led to one file. Somebody else may have moved it between the lookups.
  int check_both_names() const {
    if (same_directory() && from_.name.text == to_.name.text) return 0;
    const auto version = [&](const Place& place) {
      return std::pair(uint64_t{place.directory->token},
                       call_.client.name_lock(*place.directory, place.name.hash).acquisitions());
    };
    const std::pair before(version(from_), version(to_));
    for (const Place* place : {&from_, &to_}) {
      Node* again = nullptr;
      if (const int error = look_up(call_, *place->directory, place->name, again)) return error;
      if (again != moved_) return kRetry;
    }
    const bool at_once =
        call_.client.holds(*from_.directory) && before == std::pair(version(from_), version(to_));
    return at_once ? 0 : kRetry;
  }

  int check_shape() const {
    if (to_.directory->links == 0) return -ENOENT;
    if ((from_.slash && !moved_->is_directory()) ||
        (to_.slash && !(exchange_ ? replaced_ : moved_)->is_directory())) {
      return -ENOTDIR;
    }
    if (same_directory()) return 0;
    if (moved_->is_directory()) {
      if (const int error = refuse_within(call_, to_.directory, *moved_, -EINVAL)) return error;
    }
    return replaced_ != nullptr && replaced_->is_directory()
               ? refuse_within(call_, from_.directory, *replaced_, exchange_ ? -EINVAL : -ENOTEMPTY)
               : 0;
  }

  int check_permission() const {
    if (const int error = check_removal(call_, *from_.directory, *moved_)) return error;
    if (const int error = replaced_ != nullptr ? check_removal(call_, *to_.directory, *replaced_)
                                               : check_edit(call_, *to_.directory)) {
      return error;
    }
    if (!exchange_ && replaced_ != nullptr && replaced_->is_directory() != moved_->is_directory()) {
      return moved_->is_directory() ? -ENOTDIR : -EISDIR;
    }
    const auto is_fixed = [&](const Node& node) {
      return changes_parent(node) && (call_.allowed(node) & ARCKFS_MAY_WRITE) == 0;
    };
    return is_fixed(*moved_) || (exchange_ && is_fixed(*replaced_)) ? -EACCES : 0;
  }

  int by_the_verifier() const {
    for (const Node* node : {moved_, replaced_, from_.directory, to_.directory}) {
      if (const int error = node != nullptr ? call_.need_adopted(*node) : 0) return error;
    }
    arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
    request.privileged.kind = exchange_ ? ARCKFS_PRIV_EXCHANGE : ARCKFS_PRIV_MOVE;
    if (exchange_) request.privileged.file = handle_of(*replaced_);
    describe(from_, moved_, request.privileged.from);
    describe(to_, replaced_, request.privileged.to);
    return call_.ask_verifier(request);
  }

  int by_ourselves() {
    Client& client = call_.client;
    if (const int error = call_.need(*from_.directory, ARCKFS_WRITE)) return error;
    const uint64_t token = from_.directory->token;
    if (const int error = call_.need_joined(*to_.directory, ARCKFS_WRITE, token)) return error;
    if (const int error = claim(call_, *moved_, token, true)) return error;
    if (const int error = replaced_ != nullptr ? claim(call_, *replaced_, token, exchange_) : 0) {
      return error;
    }

    const Announcement announcement(call_, token);
    const uint64_t to_token = to_.directory->token;
    const auto is_claimed = [&](Node* node) {
      return !node || client.joined(token, node->token);
    };
    if (!announcement || !client.joined(token, to_token) ||
        client.mode_of(to_token) != ARCKFS_WRITE || !is_claimed(moved_) ||
        !is_claimed(replaced_) || !call_.has_log()) {
      return kRetry;
    }

    const auto [first, second] = std::minmax({&client.name_lock(*from_.directory, from_.name.hash),
                                              &client.name_lock(*to_.directory, to_.name.hash)});
    const std::lock_guard first_lock(*first);
    std::unique_lock second_lock(*second, std::defer_lock);
    if (second != first) second_lock.lock();
    return move(token, to_token);
  }

  int move(uint64_t from_token, uint64_t to_token) {
    NameEdit from(call_, from_, from_token);
    NameEdit to(call_, to_, to_token);
    if (const int error = from.open(moved_)) return error;
    if (const int error = to.open(replaced_)) return error;

    Change& change = call_.worker.change;
    if (replaced_ == nullptr) {
      if (const int error = to.reserve(0)) return error;
      spread_name(to.record().line, to_.name.text, [&](char* line, std::string_view part) {
        change.copy(line, part.data(), part.size());
      });
    } else if (replaced_->is_directory() && !exchange_) {
      if (const int error = replaced_->is_new() ? close_if_empty(call_, *replaced_) : kRetry) {
        return error;
      }
    }
    change.store(to.record().line->word,
                 CommitWord::make(to_.name, moved_->inode, moved_->type).bits);
    change.store(
        from.record().line->word,
        exchange_ ? CommitWord::make(from_.name, replaced_->inode, replaced_->type).bits : 0);
    call_.commit_change();
    note_renamed(*moved_);

    if (exchange_) {
      note_renamed(*replaced_);
      to.replaced(0);
      from.replaced(0);
      return 0;
    }
    if (replaced_ == nullptr) {
      to.added(*moved_, 0);
    } else {
      to.replaced(replaced_->is_directory() ? -1 : 0);
      drop_link(call_, *replaced_, from_token);
    }
    from.removed(0);
    return 0;
  }

  void note_renamed(Node& node) const {
    call_.client.note_moved(node);
    if (node.is_new())
      return call_.pool.put(call_.client.inode_page(node).head.ctime_ns, call_.now());
    const std::lock_guard lock(node.lock);
    stamp(call_, node);
  }

  Call& call_;
  const Place& from_;
  const Place& to_;
  const bool exchange_;
  Node* moved_ = nullptr;
  Node* replaced_ = nullptr;
};

}  // namespace

int rename(Call& call, const Place& from, const Place& to, unsigned flags) {
  const bool may_replace = flags != RENAME_NOREPLACE;
  if (from.kind != Place::kName) return -EBUSY;
  if (to.kind != Place::kName) return may_replace ? -EBUSY : -EEXIST;
  return Rename(call, from, to, flags == RENAME_EXCHANGE).run(may_replace);
}

}  // namespace arckfs_internal
