#include "libfs/dir/walk.h"

#include "libfs/file/data.h"

namespace arckfs_internal {
namespace {

// Building a table costs about as much as this many searches by the hashes in the commit words.
constexpr uint8_t kColdSearches = 8;

[[gnu::noinline]] int check_search_fully(Call& call, Node& directory) {
  if (!directory.is_directory()) return -ENOTDIR;
  for (;;) {
    if (const int error = call.need(directory, ARCKFS_READ)) return error;
    const uint64_t token = directory.token;
    // A refusal waits for a change of mode to finish, and so to end the shortcuts through here.
    const auto may_search = [&] { return (call.allowed(directory) & ARCKFS_MAY_EXECUTE) != 0; };
    if (read_consistently(directory.lock, may_search)) return 0;
    if (call.client.still_holds(directory, token)) return -EACCES;
  }
}

[[gnu::always_inline]] inline int check_search(Call& call, Node& directory) {
  const bool surely = directory.is_directory() && call.client.holds(directory) &&
                      (call.allowed(directory) & ARCKFS_MAY_EXECUTE) != 0;
  return surely ? 0 : check_search_fully(call, directory);
}

[[gnu::noinline]] int look_up_blindly(Call& call, Node& directory, const Name& name, Node*& out) {
  const uint64_t token = directory.token;
  arckfs_finding finding{};
  describe({&directory, name}, nullptr, finding.place);
  out = nullptr;
  int error = call.find(ARCKFS_OP_LOOKUP, finding);
  if (error == -ENOENT) return 0;
  if (error == 0) error = call.reach(finding.file, out);
  return error == -ESTALE || !call.client.still_holds(directory, token) ? kRetry : error;
}

}  // namespace

void describe(const Place& place, const Node* file, arckfs_place& out) {
  out.directory = handle_of(*place.directory);
  out.inode = file != nullptr ? file->inode : 0;
  out.name_bytes = place.name.text.copy(out.name, sizeof out.name);
}

NameTable* build_names(Call& call, Node& directory) {
  const std::lock_guard lock(directory.lock);
  if (directory.names == nullptr && call.client.holds(directory)) {
    directory.names = NameTable::build(call, directory).release();
  }
  return directory.names;
}

[[gnu::flatten]] int look_up(Call& call, Node& directory, const Name& name, Node*& out) {
  Client& client = call.client;
  const auto fetch_ahead = [&](InodeNumber likely) {
    __builtin_prefetch(&call.pool.at(likely));
    const auto* const node = reinterpret_cast<const char*>(client.nodes.get(likely));
    if (node == nullptr) return;
    for (const size_t at : {size_t{0}, kLineBytes, sizeof(Node) - 1}) __builtin_prefetch(node + at);
  };
  for (;;) {
    const uint64_t token = directory.token;
    if (const int error = check_search(call, directory)) return error;
    if (name.text.size() > ARCKFS_NAME_MAX) return directory.links == 0 ? -ENOENT : -ENAMETOOLONG;
    if (!client.sees(token)) {
      if (client.still_holds(directory, token)) return look_up_blindly(call, directory, name, out);
      continue;
    }
    const LongRead reading(call);
    if (directory.names == nullptr && directory.searches++ >= kColdSearches) {
      names_of(call, directory);
    }
    const Record record = read_consistently(client.name_lock(directory, name.hash), [&] {
      const NameTable* names = directory.names;
      const Record found = names != nullptr ? names->find(name, fetch_ahead).record
                                            : DirectoryView(call.pool, directory.inode).find(name);
      out = found ? client.nodes.get(found.word.inode()) : nullptr;
      if (out != nullptr && !client.holds(*out)) out = nullptr;
      return found;
    });
    if (!client.still_holds(directory, token)) continue;
    if (!record || out != nullptr) return 0;

    const int error = call.lease_named(directory, record.line, record.word.inode());
    // Another thread may have removed the name since; if not, the record itself is at fault.
    if (error == -EIO && (!client.still_holds(directory, token) ||
                          load_once(record.line->word) != record.word.bits)) {
      continue;
    }
    if (error != 0) return error;
  }
}

int parent_of(Call& call, Node& directory, Node*& out) {
  if (const int error = call.need(directory, ARCKFS_READ)) return error;
  const auto [token, parent] = read_consistently(directory.lock, [&] {
    return std::pair(uint64_t{directory.token}, directory.parent.load());
  });
  if (!call.client.still_holds(directory, token)) return kRetry;
  if (parent.access == ARCKFS_ONLY_NAME) return -EACCES;
  const int error = parent.inode != 0 ? call.reach(parent, out) : -ESTALE;
  if (error != -ESTALE) return error;
  return directory.links == 0 ? -ENOENT : kRetry;
}

ssize_t read_link(Call& call, Node& link, char* to, size_t room) {
  const iovec part{to, std::min<size_t>(room, ARCKFS_SYMLINK_MAX)};
  const ssize_t bytes = read_data(call, link, {&part, part.iov_len}, 0);
  // A target is data, which nobody verifies. Cut short at a zero byte, it would lead elsewhere.
  return bytes > 0 && std::memchr(to, 0, bytes) != nullptr ? -EUCLEAN : bytes;
}

int Walk::root(Node*& out) { return call_.reach({call_.pool.root(), 0, 0, 0}, out); }

// Makes `path` the link's target followed by `rest`.
int Walk::splice(Node& link, std::string_view rest, std::string_view& path) {
  if (++links_ > kMostLinks) return -ELOOP;
  std::string& text = spliced_.emplace_front(ARCKFS_SYMLINK_MAX, '\0');
  const ssize_t bytes = read_link(call_, link, text.data(), text.size());
  if (bytes < 0) return static_cast<int>(bytes);
  text.resize(bytes);
  if (text.empty()) return -ENOENT;
  path = text += rest;
  if (!grafted_ || path[0] != '/') return 0;
  outside_ = path;
  return -EREMOTE;
}

int Walk::to_place(Node& start, std::string_view path, Place& out) {
  if (path.empty()) return -ENOENT;
  Node* directory = &start;
  for (bool from_the_top = true;;) {
    if (from_the_top && path[0] == '/') {
      if (const int error = root(directory)) return error;
    }
    const size_t begin = path.find_first_not_of('/');
    if (begin == path.npos) {
      out = {directory, {}, Place::kRoot, true};
      return 0;
    }
    const size_t end = std::min(path.find('/', begin), path.size());
    const std::string_view text = path.substr(begin, end - begin);
    const std::string_view rest = path.substr(end);
    const Place::Kind kind = text == "."    ? Place::kDot
                             : text == ".." ? Place::kDotDot
                                            : Place::kName;
    out = {directory, Name(text), kind, !rest.empty()};

    const bool leaves = kind == Place::kDotDot && grafted_ && directory->inode == call_.pool.root();
    if (leaves || rest.find_first_not_of('/') == rest.npos) {
      if (const int error = check_search(call_, *directory)) return error;
      outside_ = path.substr(begin);
      return leaves ? -EREMOTE : 0;
    }

    Node* next = nullptr;
    if (const int error = look_at(out, next)) return error;
    if (next == nullptr) return -ENOENT;
    from_the_top = S_ISLNK(next->type);
    if (from_the_top) {
      if (const int error = splice(*next, rest, path)) return error;
    } else {
      directory = next;
      path = rest;
    }
  }
}

int Walk::look_at(const Place& place, Node*& out) {
  if (place.kind == Place::kName) return look_up(call_, *place.directory, place.name, out);
  out = place.directory;
  if (place.kind == Place::kRoot) return 0;
  if (const int error = check_search(call_, *place.directory)) return error;
  return place.kind == Place::kDot ? 0 : parent_of(call_, *place.directory, out);
}

int Walk::resolve(Place& place, bool follow, Node*& out, bool creating) {
  for (;;) {
    if (creating && place.kind == Place::kName && place.slash) return -EISDIR;
    if (const int error = look_at(place, out)) return error;
    if (out == nullptr || !S_ISLNK(out->type) || !(follow || place.slash)) return 0;
    std::string_view path;
    if (const int error = splice(*out, place.slash ? "/" : "", path)) return error;
    if (const int error = to_place(*place.directory, path, place)) return error;
  }
}

int Walk::to_file(Node& start, std::string_view path, bool follow, Node*& out) {
  Place place;
  if (const int error = to_place(start, path, place)) return error;
  if (const int error = resolve(place, follow, out)) return error;
  if (out == nullptr) return -ENOENT;
  return place.slash && !out->is_directory() ? -ENOTDIR : 0;
}

}  // namespace arckfs_internal
