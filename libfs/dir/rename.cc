// Renames. The old name goes and the new one comes in one redo-logged change, under write leases
// that are joined, so that the two directories pass or roll back together.
#include <cstdio>

#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

// Returns `refusal` if `directory` is `ancestor` or lies beneath it.
Outcome refuse_within(Call& call, Node* directory, const Node& ancestor, Outcome refusal) {
  for (uint32_t steps = 0; directory != &ancestor; ++steps) {
    if (directory->inode == call.pool.root() || directory->links == 0) return kDone;
    if (steps == call.pool.end()) return kRetry;  // others keep moving what lies above
    const Outcome climbed = parent_of(call, *directory, directory);
    if (climbed == fail(EACCES)) return kDone;  // the verifier can see further
    TRY(climbed);
  }
  return refusal;
}

class Rename {
 public:
  Rename(Call& call, const Place& from, const Place& to, bool exchange)
      : call_(call), from_(from), to_(to), exchange_(exchange) {}

  // One attempt. It checks in Linux's order, and move() checks again under the names' locks.
  Outcome run(bool may_replace) {
    TRY(look_up(call_, *from_.directory, from_.name, moved_));
    if (moved_ == nullptr) return fail(ENOENT);
    TRY(look_up(call_, *to_.directory, to_.name, replaced_));
    if (replaced_ == nullptr && exchange_) return fail(ENOENT);
    TRY(replaced_ == moved_ ? check_both_names() : kDone);
    if (replaced_ != nullptr && !may_replace) return fail(EEXIST);
    TRY(check_shape());
    if (moved_ == replaced_) return kDone;
    TRY(check_permission());

    // Only the verifier can see that no cycle forms, and that an adopted directory is empty.
    if (changes_parent(*moved_)) return by_the_verifier();
    if (exchange_) {
      // The verifier wants the directory that changes parent first, and an exchange is symmetric.
      return changes_parent(*replaced_) ? Rename(call_, to_, from_, true).run(true)
                                        : by_ourselves();
    }
    const bool local = !moved_->is_directory() || replaced_ == nullptr || replaced_->is_new();
    return local ? by_ourselves() : by_the_verifier();
  }

 private:
  bool same_directory() const { return from_.directory == to_.directory; }
  bool changes_parent(const Node& node) const { return node.is_directory() && !same_directory(); }

  // Both names led to one file, so the rename would do nothing. But a file that was moved between
  // the two lookups looks the same. kRetry unless it had both names at one instant.
  Outcome check_both_names() const {
    if (same_directory() && from_.name.text == to_.name.text) return kDone;
    const auto version = [&](const Place& place) {
      return std::pair(
          Token{place.directory->token},
          call_.client.locks.of_name(*place.directory, place.name.hash).acquisitions());
    };
    const std::pair before(version(from_), version(to_));
    for (const Place* place : {&from_, &to_}) {
      Node* again = nullptr;
      TRY(look_up(call_, *place->directory, place->name, again));
      if (again != moved_) return kRetry;
    }
    const bool at_once =
        call_.client.holds(*from_.directory) && before == std::pair(version(from_), version(to_));
    return at_once ? kDone : kRetry;
  }

  // The errors that depend on types and on the tree, and not on permission.
  Outcome check_shape() const {
    if (to_.directory->links == 0) return fail(ENOENT);
    if ((from_.slash && !moved_->is_directory()) ||
        (to_.slash && !(exchange_ ? replaced_ : moved_)->is_directory())) {
      return fail(ENOTDIR);
    }
    if (same_directory()) return kDone;
    if (moved_->is_directory()) {
      TRY(refuse_within(call_, to_.directory, *moved_, fail(EINVAL)));
    }
    return replaced_ != nullptr && replaced_->is_directory()
               ? refuse_within(call_, from_.directory, *replaced_,
                               exchange_ ? fail(EINVAL) : fail(ENOTEMPTY))
               : kDone;
  }

  Outcome check_permission() const {
    TRY(check_removal(call_, *from_.directory, *moved_));
    TRY(replaced_ != nullptr ? check_removal(call_, *to_.directory, *replaced_)
                             : check_edit(call_, *to_.directory));
    if (!exchange_ && replaced_ != nullptr && replaced_->is_directory() != moved_->is_directory()) {
      return moved_->is_directory() ? fail(ENOTDIR) : fail(EISDIR);
    }
    const auto is_fixed = [&](const Node& node) {
      return changes_parent(node) && (call_.caller.allowed(node) & ARCKFS_MAY_WRITE) == 0;
    };
    return is_fixed(*moved_) || (exchange_ && is_fixed(*replaced_)) ? fail(EACCES) : kDone;
  }

  // The verifier knows only adopted files. It settles these, checks all again, and does the rename.
  Outcome by_the_verifier() const {
    for (const Node* node : {moved_, replaced_, from_.directory, to_.directory}) {
      TRY(node != nullptr ? need_adopted(call_, *node) : kDone);
    }
    arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
    request.privileged.kind = exchange_ ? ARCKFS_PRIV_EXCHANGE : ARCKFS_PRIV_MOVE;
    if (exchange_) request.privileged.file = handle_of(*replaced_);
    describe(from_, moved_, request.privileged.from);
    describe(to_, replaced_, request.privileged.to);
    return call_.ask_verifier(request);
  }

  // Gets both directories, and claims on both files, into one set. Then one announcement keeps all.
  Outcome by_ourselves() {
    TRY(need_to_write(call_, *from_.directory));
    const Token token = from_.directory->token;
    TRY(need_joined(call_, *to_.directory, ARCKFS_WRITE, token));
    TRY(claim(call_, from_, *moved_, token, /*only_moves=*/true));
    if (replaced_ != nullptr) TRY(claim(call_, to_, *replaced_, token, /*only_moves=*/exchange_));

    const auto is_plain = [](const Node* node) {
      return node == nullptr || (node->is_new() && !node->is_directory());
    };
    const Confinement confined = is_plain(moved_) && is_plain(replaced_)
                                     ? Confinement::to(*from_.directory, *to_.directory)
                                     : Confinement();
    return FileScope::under(call_, *from_.directory, token, confined, [&](const FileScope& scope) {
      const Token to_token = to_.directory->token;
      if (!scope.covers(to_token, ARCKFS_WRITE) || !scope.covers(moved_->token, ARCKFS_CLAIM) ||
          (replaced_ != nullptr && !scope.covers(replaced_->token, ARCKFS_CLAIM))) {
        return kRetry;
      }
      TRY(scope.need_log());
      const Locks& locks = call_.client.locks;
      const auto [first, second] = std::minmax({&locks.of_name(*from_.directory, from_.name.hash),
                                                &locks.of_name(*to_.directory, to_.name.hash)});
      const std::lock_guard first_lock(*first);
      std::unique_lock second_lock(*second, std::defer_lock);
      if (second != first) second_lock.lock();
      return move(scope, to_token);
    });
  }

  // Under the locks of both names: checks that they still lead where they did, commits both records
  // in one change, and then brings this client's tables, link counts and times up to date.
  Outcome move(const WriteScope& scope, Token to_token) {
    NameEdit from(scope, from_, scope.token);
    NameEdit to(scope, to_, to_token);
    TRY(from.open(moved_));
    TRY(to.open(replaced_));

    Change& change = scope.change();
    if (replaced_ == nullptr) {
      TRY(to.reserve(from.pages_to_copy(), ARCKFS_TO_OVERWRITE));
      spread_name(to.record().line, to_.name.text, [&](char* line, std::string_view part) {
        change.copy(line, part.data(), part.size());
      });
    } else {
      TRY(scope.need_pages(from.pages_to_copy() + to.pages_to_copy(), ARCKFS_TO_OVERWRITE));
      to.make_writable();
      if (replaced_->is_directory() && !exchange_) {
        TRY(replaced_->is_new() ? close_if_empty(call_, *replaced_) : kRetry);
      }
    }
    from.make_writable();
    change.store(to.record().line->word,
                 CommitWord::make(to_.name, moved_->inode, moved_->type).bits);
    change.store(
        from.record().line->word,
        exchange_ ? CommitWord::make(from_.name, replaced_->inode, replaced_->type).bits : 0);
    from.touch_directory();
    to.touch_directory();
    touch_renamed(scope, *moved_);
    if (replaced_ != nullptr) {
      exchange_ ? touch_renamed(scope, *replaced_) : stamp_if_kept(scope, *replaced_);
    }
    TRY(scope.commit());
    call_.client.changes.note_moved(*moved_);

    if (exchange_) {
      call_.client.changes.note_moved(*replaced_);
      to.replaced(0);
      from.replaced(0);
      return kDone;
    }
    if (replaced_ == nullptr) {
      to.added(*moved_, 0);
    } else {
      to.replaced(replaced_->is_directory() ? -1 : 0);
      drop_link(scope, *replaced_);
    }
    from.removed(0);
    return kDone;
  }

  static void touch_renamed(const WriteScope& scope, Node& node) {
    const Guard lock(node.lock);
    touch_linked(scope, node);
  }

  Call& call_;
  const Place& from_;
  const Place& to_;
  const bool exchange_;
  Node* moved_ = nullptr;
  Node* replaced_ = nullptr;
};

}  // namespace

Outcome rename(Call& call, const Place& from, const Place& to, unsigned flags) {
  const bool may_replace = flags != RENAME_NOREPLACE;
  if (from.kind != Place::kName) return fail(EBUSY);
  if (to.kind != Place::kName) return may_replace ? fail(EBUSY) : fail(EEXIST);
  return Rename(call, from, to, flags == RENAME_EXCHANGE).run(may_replace);
}

}  // namespace arckfs_internal::libfs
