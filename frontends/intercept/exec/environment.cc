// Settings that the caller gives are kept, so `arckfs run` can be nested for another pool.
#include "frontends/intercept/exec/environment.h"

#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/process.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {

Environment::Environment(const char* const* given, std::string_view inheritance) {
  for (; given != nullptr && *given != nullptr; ++given) entries_.push_back(*given);
  keep_preload();
  for (const std::string_view name : kPassedOn) {
    if (find(name) == nullptr) set(name, settings->given(name));
  }
  if (main_process.has_filter || this_process().has_filter) {
    // The filter stays, and may forbid what these need.
    set(kDelegateVariable, "");
    set(kNetVariable, "0");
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
  entries_.push_back(nullptr);
}

bool Environment::keeps_pool() const { return find(kPoolVariable) == settings->pool; }

const char* Environment::find(std::string_view name) const {
  for (const char* entry : entries_) {
    if (const char* value = value_of(entry, name)) return value;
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
  } else if (std::string_view(others).find(own.substr(own.rfind('/') + 1)) == std::string::npos) {
    set(kPreloadVariable, std::string(others).append(":").append(own));
  }
}

}  // namespace arckfs_internal::preload
