/* A tiny LibFS. It remembers the directory that the last path led to, which suits a program such as
 * tar that finishes with one directory before it starts on the next. docs/custom-libfs.md walks
 * through it.
 *
 * Build it:
 *   cc -shared -fPIC -O2 lastdir.c -o lastdir.so $(pkg-config --cflags arckfs)
 * Run a program on it:
 *   arckfs run --libfs ./lastdir.so -- tar -C /arckfs -xf sources.tar
 */

#define _DEFAULT_SOURCE
#include <arckfs/libfs.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

struct last {
  atomic_bool busy; /* guards the rest */
  uint64_t epoch;   /* zero, which no epoch is, until there is an answer */
  arckfs_waypoint from;
  arckfs_waypoint to;
  size_t bytes;
  char path[PATH_MAX];
};

static int attach(void** state) {
  *state =
      mmap(NULL, sizeof(struct last), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *state != MAP_FAILED ? 0 : -ENOMEM;
}

static void detach(void* state) { munmap(state, sizeof(struct last)); }

static int resolve(void* state, arckfs_walk* walk, arckfs_waypoint* at, const char* path,
                   size_t bytes) {
  struct last* last = state;
  /* Never wait: the holder may be the code that this signal handler interrupted. */
  if (bytes > sizeof(last->path) || atomic_exchange(&last->busy, true)) {
    return walk->follow(walk, at, path, bytes);
  }

  int error = 0;
  if (last->epoch == walk->epoch && memcmp(&last->from, at, sizeof(*at)) == 0 &&
      last->bytes == bytes && memcmp(last->path, path, bytes) == 0) {
    *at = last->to;
  } else {
    last->from = *at;
    error = walk->follow(walk, at, path, bytes);
    last->epoch = error == 0 ? walk->epoch : 0;
    last->to = *at;
    last->bytes = bytes;
    memcpy(last->path, path, bytes);
  }
  atomic_store_explicit(&last->busy, false, memory_order_release);
  return error;
}

const arckfs_libfs arckfs_plugin = {sizeof(arckfs_libfs), attach, detach, resolve};
