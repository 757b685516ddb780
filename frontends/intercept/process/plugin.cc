// Loads a plug-in before libc has been initialised.
#include "frontends/intercept/process/plugin.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <unistd.h>

#include <span>

#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {
namespace {

// dlopen() runs libc's constructors if nobody has, with the arguments that those same constructors
// are to record. The program would lose its name, and libraries loaded later their arguments. So
// run them first; all that they do is set variables, and they may do it twice.
void tell_libc(int count, char** arguments) {
  dl_find_object libc{};
  if (_dl_find_object(const_cast<char*>(gnu_get_libc_version()), &libc) != 0) return;
  using Constructor = void (*)(int, char**, char**);
  const Constructor* first = nullptr;
  size_t bytes = 0;
  const link_map& map = *libc.dlfo_link_map;
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_INIT_ARRAYSZ) bytes = entry->d_un.d_val;
    if (entry->d_tag == DT_INIT_ARRAY) {
      first = from_word<const Constructor*>(to_word(map.l_addr + entry->d_un.d_ptr));
    }
  }
  for (const Constructor constructor : std::span(first, bytes / sizeof(Constructor))) {
    constructor(count, arguments, environ);
  }
}

}  // namespace

Plugin load_plugin(const std::string& name, int count, char** arguments) {
  Plugin plugin;
  if (name.empty()) return plugin;
  tell_libc(count, arguments);
  if (arckfs_load_libfs(name.c_str(), &plugin.libfs) < 0) plugin.failure = arckfs_attach_error();
  return plugin;
}

}  // namespace arckfs_internal::preload
