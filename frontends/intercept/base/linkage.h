// This library as the dynamic loader sees it. These work before libc has been initialised.
#pragma once

#include <link.h>

namespace arckfs_internal::preload {

link_map& own_link_map();

// Points this library's calls of libc's functions at libc itself, past whatever replaces them.
void bind_to_libc();

// Has libc record the program's arguments now. If dlopen() ran the constructors first, the program
// would lose its name, and libraries loaded later their arguments.
void run_libc_constructors(int count, char** arguments);

}  // namespace arckfs_internal::preload
