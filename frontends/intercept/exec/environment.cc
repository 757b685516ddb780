// Settings that the caller gives are kept, so `arckfs run` can be nested for another pool.
#include "frontends/intercept/exec/environment.h"

#include <cstring>

#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/process.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {

namespace {

constexpr char kDisguise = '\x80';

// Whatever its first byte's disguise.
bool steers_libc(const char* entry) {
  const auto has = [entry](std::string_view prefix) {
    return (entry[0] & ~kDisguise) == prefix[0] &&
           std::string_view(entry + 1).starts_with(prefix.substr(1));
  };
  return has("LD_") || has("GLIBC_TUNABLES=") || has("MALLOC_");
}

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

ProgramNote ProgramNote::inherited() {
  const char* const value = find_variable(kProgramVariable);
  std::string_view text = value != nullptr ? value : "";
  long pid = 0;
  ProgramNote note;
  // A program that knows nothing of the variable may have passed it on.
  if (!frontends::read_fields(text, pid, note.descriptor) || pid != kernel(SYS_getpid)) return {};
  note.path = text.data();
  return note;
}

void reveal_variables(char** entries) {
  for (; *entries != nullptr; ++entries) {
    if (steers_libc(*entries)) **entries &= ~kDisguise;
  }
}

const char* find_in(const char* const* entries, std::string_view name) {
  for (; entries != nullptr && *entries != nullptr; ++entries) {
    if (const char* value = value_of(*entries, name)) return value;
  }
  return nullptr;
}

Environment::Environment(const char* const* given, std::string_view inheritance,
                         const ProgramNote& program) {
  for (; given != nullptr && *given != nullptr; ++given) entries_.push_back(*given);
  program.descriptor < 0 ? keep_preload() : suit_loader();
  for (const std::string_view name : kPassedOn) {
    if (find(name) == nullptr) set(name, settings->given(name));
  }
  // A filter stays, and may forbid what these need.
  if (main_process.has_filter || this_process().has_filter) set(kDelegateVariable, "");
  if (const char* const net = find(kNetVariable);
      is_under_strict_filter() && (net == nullptr || net != std::string_view("0"))) {
    set(kNetVariable, kUnderFilter);
  }
  std::string ids;
  for (const uint32_t id : libfs::hidden_ids()) frontends::write_fields(ids, id);
  set(kHiddenIdsVariable, ids);
  // `arckfs run` empties the bookmark, since it means the pool that has the name now.
  const char* const bookmark = find(kBookmarkVariable);
  if (!keeps_pool() || (bookmark != nullptr && *bookmark == '\0')) {
    set(kBookmarkVariable, "");
  } else {
    set(kBookmarkVariable,
        pool.fs() != nullptr ? libfs::bookmark_of(pool.fs()) : settings->bookmark);
  }
  set(kSitesVariable, settings->sites);
  set(kInheritVariable, inheritance);
  std::string note;
  if (program.path != nullptr) {
    frontends::write_fields(note, kernel(SYS_getpid), static_cast<unsigned>(program.descriptor));
    note += program.path;
  }
  set(kProgramVariable, note);
  entries_.push_back(nullptr);
}

bool Environment::keeps_pool() const {
  const char* const named = find(kPoolVariable);
  return named != nullptr && named == settings->pool;
}

const char* Environment::find(std::string_view name) const {
  for (const char* entry : entries_) {
    if (const char* value = entry != nullptr ? value_of(entry, name) : nullptr) return value;
  }
  return nullptr;
}

void Environment::set(std::string_view name, std::string_view value) {
  std::erase_if(entries_, [name](const char* entry) { return value_of(entry, name) != nullptr; });
  if (value.empty()) return;
  const std::string entry = std::string(name).append("=").append(value);
  entries_.push_back(added_.emplace_back(entry.c_str(), entry.c_str() + entry.size() + 1).data());
}

// Adds the preload to LD_PRELOAD, unless that names a copy of it. Any copy will do, and two would
// rewrite each other's work.
void Environment::keep_preload() {
  const std::string_view own = settings->preload;
  const char* others = find(kPreloadVariable);
  if (others == nullptr || *others == '\0') {
    set(kPreloadVariable, own);
  } else if (std::string_view(others).find(last_name(own)) == std::string::npos) {
    set(kPreloadVariable, std::string(others).append(":").append(own));
  }
}

// The loader does the preload's work, and the program's ld.so might not even be glibc's.
void Environment::suit_loader() {
  std::string others;
  const char* const given = find(kPreloadVariable);
  for (std::string_view rest = given != nullptr ? given : ""; !rest.empty();) {
    const std::string_view library = rest.substr(0, rest.find_first_of(": "));
    rest.remove_prefix(std::min(library.size() + 1, rest.size()));
    if (library.empty() || last_name(library) == last_name(settings->preload)) continue;
    others.append(others.empty() ? "" : ":").append(library);
  }
  set(kPreloadVariable, others);
  for (const char*& entry : entries_) {
    if (!steers_libc(entry)) continue;
    std::vector<char>& copy = added_.emplace_back(entry, entry + std::strlen(entry) + 1);
    copy[0] |= kDisguise;
    entry = copy.data();
  }
}

}  // namespace arckfs_internal::preload
