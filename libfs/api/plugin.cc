// Finds and loads plug-ins.
#include <dlfcn.h>

#include <map>

#include "libfs/api/parts.h"
#include "libfs/channel/launch.h"

namespace arckfs_internal::libfs {
namespace {

Result<const arckfs_libfs*> open_plugin(const std::string& name) {
  std::string path = name;
  if (name.find('/') == name.npos) {
    const std::string part = "lib/arckfs/" + name + ".so";
    path = find_in_installation(part);
    if (path.empty()) path = usual_place_of(part);
    if (access(path.c_str(), F_OK) != 0) {
      return Failure{ENOENT, "there is no LibFS named " + name + ", at " + path +
                                 "; give a file of your own as ./FILE"};
    }
  }
  void* const object = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (object == nullptr) {
    return Failure{access(path.c_str(), R_OK) != 0 ? errno : ELIBBAD,
                   std::string("cannot load the LibFS: ") + dlerror()};
  }
  if (const void* plugin = dlsym(object, "arckfs_plugin")) {
    return static_cast<const arckfs_libfs*>(plugin);
  }
  dlclose(object);
  return Failure{ELIBBAD, path + " is no LibFS: it does not export arckfs_plugin"};
}

}  // namespace

// A name is looked up once, since the process may later be a user who could not find it.
Result<const arckfs_libfs*> load_libfs(const std::string& name) {
  static std::map<std::string, const arckfs_libfs*>* installed = nullptr;
  {
    const AttachLock lock;
    if (installed == nullptr)
      installed = new std::map<std::string, const arckfs_libfs*>{{"arckfs", nullptr}};
    if (installed->contains(name)) return installed->at(name);
  }
  Result<const arckfs_libfs*> plugin = open_plugin(name);
  if (plugin.ok() && name.find('/') == name.npos) {
    const AttachLock lock;
    installed->emplace(name, *plugin);
  }
  return plugin;
}

}  // namespace arckfs_internal::libfs
