#include "libfs/dir/walk.h"

#include "libfs/client/ahead.h"
#include "libfs/file/data.h"

namespace arckfs_internal::libfs {
namespace {

// Building a table costs about as much as this many searches by the hashes in the commit words.
constexpr uint8_t kColdSearches = 8;

[[gnu::noinline]] Outcome check_search_fully(Call& call, Node& directory) {
  if (!directory.is_directory()) return fail(ENOTDIR);
  return ReadScope::of_inode(call, directory, [&](const ReadScope&) {
    // A refusal waits for a change of mode to finish, and so to end the cached paths through here.
    const auto may_search = [&] {
      return (call.caller.allowed(directory) & ARCKFS_MAY_EXECUTE) != 0;
    };
    return read_consistently(directory.lock, may_search) ? kDone : fail(EACCES);
  });
}

[[gnu::always_inline]] inline Outcome check_search(Call& call, Node& directory) {
  const bool surely = directory.is_directory() && call.client.holds(directory) &&
                      (call.caller.allowed(directory) & ARCKFS_MAY_EXECUTE) != 0;
  return surely ? kDone : check_search_fully(call, directory);
}

// For a directory that the client may search but not read.
[[gnu::noinline]] Outcome look_up_by_verifier(Call& call, Node& directory, const Name& name,
                                              Node*& out) {
  const Token token = directory.token;
  arckfs_request request = new_request(ARCKFS_OP_LOOKUP);
  describe({&directory, name}, nullptr, request.finding.place);
  out = nullptr;
  arckfs_finding found;
  Outcome answer = call.ask_verifier(request, &found);
  if (answer == fail(ENOENT)) return kDone;
  if (answer.ok()) answer = node_by_handle(call, found.file, out);
  return answer == fail(ESTALE) || !call.client.still_holds(directory, token) ? kRetry : answer;
}

// Whether the client is likely to want the files that are named near that position. In a directory
// with more names than it would keep leases, that is only so if it is going through them in order.
bool is_going_through(Node& directory, Position position) {
  if (directory.misses < Node::kMissesOneAtATime) {
    ++directory.misses;
    return false;
  }
  NameTable* const names = table_of(directory);
  return names == nullptr || names->is_worth_leasing_ahead(position);
}

// Leases the file of a record that look_up() has found, and perhaps its neighbours.
[[gnu::noinline]] Outcome lease_found(Call& call, Node& directory, const Entry& found) {
  const InodeNumber inode = found.record.word.inode();
  const arckfs_name_line* const line = verified_line(directory, found);
  const Token token = directory.token;
  if (!is_for_new_file(token) && call.client.nodes.get(inode) == nullptr &&
      is_going_through(directory, found.position)) {
    TRY(lease_ahead(
        call, token, line,
        S_ISDIR(found.record.word.type()) ? ARCKFS_AHEAD_DIRECTORIES : ARCKFS_AHEAD_READS));
    const Node* const node = call.client.nodes.get(inode);
    if (node != nullptr && call.client.holds(*node)) return kDone;
  }
  call.named = inode;
  const Outcome leased = lease_named(call, directory, line, inode);
  call.named = kNoInode;
  return leased;
}

}  // namespace

const arckfs_name_line* verified_line(Node& directory, const Entry& entry) {
  NameTable* const names = table_of(directory);
  if (names == nullptr) return entry.record.line;
  const Guard lock(names->lock());
  return names->verified_line(entry);
}

void describe(const Place& place, const Node* file, arckfs_place& out) {
  out.directory = handle_of(*place.directory);
  out.inode = file != nullptr ? file->inode : kNoInode;
  out.name_bytes = place.name.text.copy(out.name, sizeof out.name);
}

NameTable* build_names(Call& call, Node& directory) {
  const Guard lock(directory.lock);
  if (directory.names == nullptr && call.client.holds(directory)) {
    directory.names = NameTable::build(call, directory).release();
  }
  return table_of(directory);
}

[[gnu::flatten, gnu::noinline]] Outcome look_up(Call& call, Node& directory, const Name& name,
                                                Node*& out) {
  Client& client = call.client;
  const auto fetch_ahead = [&](InodeNumber likely) {
    __builtin_prefetch(&call.pool.inode_page(likely));
    const auto* const node = reinterpret_cast<const char*>(client.nodes.get(likely));
    if (node == nullptr) return;
    for (const size_t at : {size_t{0}, kLineBytes, sizeof(Node) - 1}) __builtin_prefetch(node + at);
  };
  for (;;) {
    const Token token = directory.token;
    TRY(check_search(call, directory));
    if (name.text.size() > ARCKFS_NAME_MAX)
      return directory.links == 0 ? fail(ENOENT) : fail(ENAMETOOLONG);
    if (!client.leases.of(token).shows_contents()) {
      if (client.still_holds(directory, token))
        return look_up_by_verifier(call, directory, name, out);
      continue;
    }
    const ReadScope scope(call, directory, token);
    if (directory.names == nullptr &&
        (directory.searches++ >= kColdSearches || load_once(scope.inode.name_index) != 0)) {
      names_of(call, directory);
    }
    const Entry entry = read_consistently(client.locks.of_name(directory, name.hash), [&] {
      const NameTable* names = table_of(directory);
      const Entry found = names != nullptr
                              ? names->find(name, fetch_ahead)
                              : DirectoryView(call.pool, directory.inode).find_entry(name);
      out = found.record ? client.nodes.get(found.record.word.inode()) : nullptr;
      if (out != nullptr && !client.holds(*out)) out = nullptr;
      return found;
    });
    if (!scope.lasts()) continue;
    const Record record = entry.record;
    if (!record || out != nullptr) return kDone;

    const Outcome leased = lease_found(call, directory, entry);
    // Another thread may have removed the name since; if not, the record itself is at fault.
    if (leased != fail(EIO) ||
        (scope.lasts() && load_once(record.line->word) == record.word.bits)) {
      TRY(leased);
    }
  }
}

Outcome parent_of(Call& call, Node& directory, Node*& out) {
  arckfs_handle parent{};
  TRY(ReadScope::of_inode(call, directory, [&](const ReadScope&) {
    parent = read_consistently(directory.lock, [&] { return directory.parent.load(); });
    return kDone;
  }));
  if (parent.access == ARCKFS_ONLY_NAME) return fail(EACCES);
  const Outcome reached = parent.inode != 0 ? node_by_handle(call, parent, out) : fail(ESTALE);
  if (reached != fail(ESTALE)) return reached;
  return directory.links == 0 ? fail(ENOENT) : kRetry;
}

Outcome read_link(Call& call, Node& link, char* to, size_t room) {
  const iovec part{to, std::min<size_t>(room, ARCKFS_SYMLINK_MAX)};
  const Outcome read = read_data(call, link, {&part, part.iov_len}, 0);
  // A target is data, which nobody verifies. Cut short at a zero byte, it would lead elsewhere.
  return read.result() > 0 && std::memchr(to, 0, read.result()) != nullptr ? fail(EUCLEAN) : read;
}

// Where an absolute path starts.
Outcome Walk::root(Node*& out) {
  if (rules_ == nullptr) return node_by_handle(call_, {call_.pool.root(), 0, 0, 0}, out);
  if ((rules_->resolve & RESOLVE_IN_ROOT) == 0) return fail(EXDEV);
  rules_->trail.resize(1);
  out = rules_->trail[0];
  return out->is_directory() ? kDone : fail(ENOTDIR);
}

// Where ".." leads from the directory that the walk is in.
Outcome Walk::parent(Node& directory, Node*& out) {
  if (!is_confined()) return parent_of(call_, directory, out);
  std::vector<Node*>& trail = rules_->trail;
  if (trail.size() == 1 && (rules_->resolve & RESOLVE_BENEATH) != 0) return fail(EXDEV);
  if (trail.size() > 1) trail.pop_back();
  out = trail.back();
  return kDone;
}

// Makes `path` the link's target followed by `rest`.
Outcome Walk::splice(Node& link, std::string_view rest, std::string_view& path) {
  if (++links_ > kMostLinks) return fail(ELOOP);
  if (rules_ != nullptr && (rules_->resolve & RESOLVE_NO_SYMLINKS) != 0) return fail(ELOOP);
  std::string& text = spliced_.emplace_front(ARCKFS_SYMLINK_MAX, '\0');
  const Outcome read = read_link(call_, link, text.data(), text.size());
  TRY(read);
  text.resize(read.result());
  if (text.empty()) return fail(ENOENT);
  path = text += rest;
  if (!grafted_ || path[0] != '/' || rules_ != nullptr) return kDone;
  outside_ = path;
  return fail(EREMOTE);
}

Outcome Walk::to_place(Node& start, std::string_view path, Place& out) {
  if (path.empty()) return fail(ENOENT);
  Node* directory = &start;
  for (bool from_the_top = true;;) {
    if (from_the_top && path[0] == '/') {
      TRY(root(directory));
    }
    const size_t begin = path.find_first_not_of('/');
    if (begin == path.npos) {
      out = {directory, {}, Place::kRoot, true};
      return kDone;
    }
    const size_t end = std::min(path.find('/', begin), path.size());
    const std::string_view text = path.substr(begin, end - begin);
    const std::string_view rest = path.substr(end);
    const Place::Kind kind = text == "."    ? Place::kDot
                             : text == ".." ? Place::kDotDot
                                            : Place::kName;
    out = {directory, Name(text), kind, !rest.empty()};

    const bool leaves = kind == Place::kDotDot && grafted_ && !is_confined() &&
                        directory->inode == call_.pool.root();
    if (leaves || rest.find_first_not_of('/') == rest.npos) {
      TRY(check_search(call_, *directory));
      outside_ = path.substr(begin);
      return leaves ? fail(EREMOTE) : kDone;
    }

    Node* next = nullptr;
    const uint8_t needs = std::exchange(call_.needs, ARCKFS_TO_SEARCH);
    const Outcome found = look_at(out, next);
    call_.needs = needs;
    TRY(found);
    if (next == nullptr) return fail(ENOENT);
    from_the_top = S_ISLNK(next->type);
    if (from_the_top) {
      TRY(splice(*next, rest, path));
    } else {
      if (is_confined() && kind == Place::kName) rules_->trail.push_back(next);
      directory = next;
      path = rest;
    }
  }
}

Outcome Walk::look_at(const Place& place, Node*& out) {
  if (place.kind == Place::kName) return look_up(call_, *place.directory, place.name, out);
  out = place.directory;
  if (place.kind == Place::kRoot) return kDone;
  TRY(check_search(call_, *place.directory));
  return place.kind == Place::kDot ? kDone : parent(*place.directory, out);
}

Outcome Walk::resolve(Place& place, bool follow, Node*& out, bool creating) {
  for (;;) {
    if (creating && place.kind == Place::kName && place.slash) return fail(EISDIR);
    if (place.slash && call_.needs != 0) call_.needs |= ARCKFS_IF_DIRECTORY;
    TRY(look_at(place, out));
    if (out == nullptr || !S_ISLNK(out->type) || !(follow || place.slash)) return kDone;
    std::string_view path;
    TRY(splice(*out, place.slash ? "/" : "", path));
    TRY(to_place(*place.directory, path, place));
  }
}

[[gnu::flatten]] Outcome Walk::to_file(Node& start, std::string_view path, bool follow, Node*& out,
                                       Place& place) {
  TRY(to_place(start, path, place));
  TRY(resolve(place, follow, out));
  if (out == nullptr) return fail(ENOENT);
  return place.slash && !out->is_directory() ? fail(ENOTDIR) : kDone;
}

}  // namespace arckfs_internal::libfs
