// Picks an actor's next call, and words its notes.
#include "tests/library/differential/actor.h"

#include <utility>

#include "tests/support/client.h"

namespace arckfs_test {

Actor::Actor(std::string name, uint64_t seed, Side side, Setting setting, Transcript& transcript)
    : name_(std::move(name)),
      random_(seed),
      side_(std::move(side)),
      setting_(std::move(setting)),
      transcript_(transcript) {}

const std::vector<Actor::Call>& Actor::calls() {
  static const std::vector<Call> table{
      {"attach", 1, &Actor::attach},        {"open", 60, &Actor::open},
      {"open", 15, &Actor::open_directory}, {"reopen", 6, &Actor::reopen},
      {"close", 8, &Actor::close},          {"get_flags", 3, &Actor::get_flags},
      {"set_flags", 3, &Actor::set_flags},  {"path", 5, &Actor::path},
      {"commit", 8, &Actor::commit},        {"fsync", 2, &Actor::fsync},
      {"lock", 16, &Actor::lock},           {"flock", 5, &Actor::flock},
      {"read", 45, &Actor::read},           {"write", 70, &Actor::write},
      {"lseek", 8, &Actor::lseek},          {"ftruncate", 18, &Actor::ftruncate},
      {"fallocate", 12, &Actor::fallocate}, {"digest", 10, &Actor::digest},
      {"mkdir", 30, &Actor::mkdir},         {"mknod", 4, &Actor::mknod},
      {"symlink", 14, &Actor::symlink},     {"readlink", 6, &Actor::readlink},
      {"link", 16, &Actor::link},           {"unlink", 25, &Actor::unlink},
      {"rmdir", 14, &Actor::rmdir},         {"rename", 45, &Actor::rename},
      {"crowd", 2, &Actor::crowd},          {"readdir", 12, &Actor::readdir},
      {"stat", 30, &Actor::stat},           {"fstat", 20, &Actor::fstat},
      {"access", 8, &Actor::access},        {"chmod", 16, &Actor::chmod},
      {"chown", 10, &Actor::chown},         {"utimens", 12, &Actor::utimens},
      {"umask", 2, &Actor::umask},          {"open", 5, &Actor::open_unnamed},
      {"stat", 25, &Actor::xattr},
  };
  return table;
}

std::vector<std::string> Actor::call_names() {
  std::vector<std::string> names;
  for (const Call& call : calls()) names.emplace_back(call.name);
  return names;
}

void Actor::step() {
  if (!slots_[0].is_open()) return attach();
  uint64_t total = 0;
  for (const Call& call : calls()) total += call.weight;
  uint64_t choice = random_.below(total);
  for (const Call& call : calls()) {
    if (choice < call.weight) return (this->*call.make)();
    choice -= call.weight;
  }
}

void Actor::survey() {
  attach();
  std::vector<std::string> pending{""};
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    struct stat found {};
    const int64_t returned =
        side_.stat(slots_[0], path, found, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
    if (!note(join("stat", quote(path)), returned, describe(found))) continue;
    if (!S_ISDIR(found.st_mode) && !S_ISREG(found.st_mode)) continue;

    Handle file;
    const std::string absolute = path.empty() ? "/" : path;
    if (!note(join("open", quote(path)), side_.open(slots_[0], absolute, O_RDONLY, 0, file)))
      continue;
    if (S_ISDIR(found.st_mode)) {
      for (const std::string& name : note_listing(quote(path), file)) {
        pending.push_back(path + '/');
        pending.back() += name;
      }
    } else {
      note_digest(quote(path), file);
    }
    note("close", side_.close(file));
  }
}

bool Actor::note(const std::string& call, int64_t returned, const std::string& detail) {
  std::string line = join(name_ + ':', call, '=');
  line += ' ' + (returned < 0 ? error_name(static_cast<int>(-returned)) : std::to_string(returned));
  if (returned >= 0 && !detail.empty()) line += ' ' + detail;
  transcript_.add(line);
  return returned >= 0;
}

std::string Actor::octal(uint64_t bits) {
  std::ostringstream out;
  out << std::showbase << std::oct << bits;
  return out.str();
}

// Shortens a run of one character to "x{255}".
std::string Actor::quote(const std::string& text) {
  constexpr size_t kLongRun = 8;
  std::string quoted = "\"";
  for (size_t at = 0; at < text.size();) {
    const size_t run = std::min(text.find_first_not_of(text[at], at), text.size()) - at;
    quoted += run < kLongRun ? text.substr(at, run) : text[at] + ('{' + std::to_string(run) + '}');
    at += run;
  }
  return quoted + '"';
}

std::ostream& operator<<(std::ostream& out, const Actor::Place& place) {
  out << '#' << place.slot << ' ' << Actor::quote(place.path);
  if ((place.flags & AT_SYMLINK_NOFOLLOW) != 0) out << " NOFOLLOW";
  if ((place.flags & AT_EMPTY_PATH) != 0) out << " EMPTY_PATH";
  return out;
}

}  // namespace arckfs_test
