/* All that a program compiles into itself from the public headers, in a form that abidiff sees:
 * each function's type, each structure's layout, and each constant's value. check.sh lists the
 * first and last in the two files that this includes. */
#include <arckfs/kvfs.h>
#include <arckfs/libfs.h>
#include <arckfs/mman.h>
#include <arckfs/process.h>
#include <arckfs/zerocopy.h>

#define FUNCTION(name) __typeof__(name)* type_of_##name;
/* abidiff lets an enumerator's value change more readily than an array's length. */
#define CONSTANT(name) char(*value_of_##name)[(name) < 0 ? -(name) : (name)][1 + ((name) < 0)];

#if __has_include("names.h")
#include "names.h"
#endif

/* No function's type leads to it. */
arckfs_dirent* layout_of_dirent;
