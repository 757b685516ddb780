#include "frontends/intercept/exec/reach.h"

#include <asm/hwcap2.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstring>

#include "frontends/intercept/dispatch/paths.h"
#include "frontends/intercept/exec/environment.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

constexpr mode_t kAnyExecuteBit = S_IXUSR | S_IXGRP | S_IXOTH;

// The value that the new program will have of one of kPassedOn.
std::string_view next_value(const ExecLists& lists, std::string_view name) {
  const char* const given = find_in(lists.environment, name);
  return given != nullptr ? given : std::string_view(settings->given(name));
}

// Asks with a selector that cannot be one, which changes nothing.
bool kernel_has_net() {
  return this_thread.net == Net::kSet ||
         kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, -1L) == -EFAULT;
}

// Why not, or empty. A seccomp filter may forbid what the loader does, so under one it is risked
// only for a program that needs it.
std::string_view why_no_loader(const Executable& file, const ExecLists& lists) {
  const std::string_view pool_name = next_value(lists, kPoolVariable);
  if (pool_name.empty() || (file.is_in_pool() && pool_name != settings->pool)) {
    return "run with another ARCKFS_POOL";
  }
  if (file.gains_privilege()) return "set-ID";
  if (next_value(lists, kNetVariable) == "0") return "in need of the net, which is turned off";
  if (kernel(SYS_access, settings->loader.c_str(), X_OK) < 0) {
    return "in need of arckfs-loader, which this process cannot run";
  }
  if (is_under_strict_filter()) {
    if (!file.is_in_pool() && !is_meant_for_pool(lists)) return "run under a seccomp filter";
  } else if (!kernel_has_net()) {
    return "in need of syscall user dispatch";
  }
  return (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0 ? "in need of FSGSBASE" : "";
}

// Whether any of the places in a list, as ld.so reads one, is in the pool. An empty place is the
// working directory.
bool leads_into_pool(std::string_view places, const char* separators) {
  std::array<char, PATH_MAX> path;
  for (size_t start = 0; start <= places.size() && !places.empty();) {
    const std::string_view place =
        places.substr(start, places.find_first_of(separators, start) - start);
    start += place.size() + 1;
    if (place.starts_with('$') || place.size() >= path.size()) continue;
    path[place.copy(path.data(), place.size())] = '\0';
    if (find_entrance(AT_FDCWD, place.empty() ? "." : path.data(), 0)) return true;
  }
  return false;
}

// ld.so loads a program's libraries before the preload can see its calls.
bool needs_libraries_from_pool(const frontends::Program& program, const ExecLists& lists) {
  const auto has_pool = [&](std::string_view name, const char* separators) {
    const char* const value = find_in(lists.environment, name);
    return value != nullptr && leads_into_pool(value, separators);
  };
  return leads_into_pool(program.interpreter, "") || has_pool("LD_LIBRARY_PATH", ":;") ||
         has_pool(kPreloadVariable, ": ") ||
         std::ranges::any_of(program.library_paths,
                             [](const std::string& each) { return leads_into_pool(each, ":"); });
}

Reach reach_of_program(const Executable& file, const ExecLists& lists) {
  const frontends::Program& program = file.program();
  // Valgrind's static core maps memory as if it were alone, and gives its client the preload.
  if (!file.is_in_pool() && find_in(lists.environment, "VALGRIND_LAUNCHER") != nullptr) {
    return {Reach::kPreload};
  }
  if (file.is_in_pool() || !program.takes_preload() || needs_libraries_from_pool(program, lists) ||
      next_value(lists, kNetVariable) == kAlwaysLoader) {
    const std::string_view why = why_no_loader(file, lists);
    if (why.empty()) return {Reach::kLoader};
    if (file.is_in_pool() || !program.takes_preload()) return {Reach::kNone, why};
  }
  return file.gains_privilege() ? Reach{Reach::kNone, "set-ID"} : Reach{Reach::kPreload};
}

Reach reach_at_depth(const Executable& file, const ExecLists& lists, int depth) {
  if (file.error() < 0) {
    if (!S_ISREG(file.status().st_mode) || (file.status().st_mode & kAnyExecuteBit) == 0) {
      return {Reach::kPreload};  // The kernel will refuse it.
    }
    return {Reach::kNone, file.gains_privilege() ? "set-ID" : "execute-only"};
  }
  if (file.format() == frontends::Format::kProgram) return reach_of_program(file, lists);
  if (file.format() == frontends::Format::kOtherMachine) {
    return {Reach::kNone, "built for another machine"};
  }
  if (file.is_in_pool()) return {Reach::kScript};

  std::array<char, Script::kHeadBytes> path{};
  if (const Section section; const auto script = Script::parse(file.head(), "", nullptr)) {
    std::string_view(script->interpreter()).copy(path.data(), path.size() - 1);
  }
  if (path[0] == '\0' || depth == Script::kMostNested) return {Reach::kPreload};
  // Even if it leads out of the pool again, the kernel could not follow it.
  if (find_entrance(AT_FDCWD, path.data(), 0)) return {Reach::kScript};
  const Executable interpreter(AT_FDCWD, path.data(), 0);
  const Reach reach = reach_at_depth(interpreter, lists, depth + 1);
  return reach.way == Reach::kLoader || interpreter.is_in_pool() ? Reach{Reach::kScript} : reach;
}

}  // namespace

Reach find_reach(const Executable& file, const ExecLists& lists) {
  return reach_at_depth(file, lists, 0);
}

bool is_meant_for_pool(const ExecLists& lists) {
  for (const char* const* each = lists.arguments; each != nullptr && *each != nullptr; ++each) {
    if (std::strstr(*each, settings->at.c_str()) != nullptr) return true;
  }
  const Section section;
  for (int descriptor = 0; descriptor < descriptors().end(); ++descriptor) {
    if (descriptors().get(descriptor) && !descriptors().closes_on_exec(descriptor)) return true;
  }
  return !this_process().directory.empty();
}

}  // namespace arckfs_internal::preload
