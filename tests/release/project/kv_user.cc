// Compiles only if the target asks for C++20.
#include <arckfs/kvfs.hpp>
