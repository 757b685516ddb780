// Lets a debugger find the program, in a process or a core dump whose executable is the loader.
//
// glibc's list of loaded objects may lead on to further lists, as for dlmopen(). The loader adds
// one that has the program, and after that the list which the program's own ld.so keeps.
#pragma once

#include "frontends/intercept/loader/image.h"

namespace arckfs_internal::preload {

// `path` must last.
void show_program_to_debugger(const char* path, const frontends::Program& program,
                              const MappedImage& image);
// Adds the second list, once ld.so has made it. A signal handler may call this.
void show_libraries_to_debugger();

}  // namespace arckfs_internal::preload
