/* Counts visits to a page, in a KVFS store at the root of a pool. A get and a set are each atomic,
 * but the pair is not: programs that ran this at the same moment would need a lock.
 *
 * Build it with the shared libraries, or with the static ones:
 *   cc visits.c -o visits $(pkg-config --cflags --libs arckfs-kvfs)
 *   cc visits.c -o visits -l:libarckfs-kvfs.a -l:libarckfs.a -Wl,--as-needed $(
 *       pkg-config --cflags --libs --static arckfs-kvfs)
 * Run it:
 *   ./visits /dev/shm/pool home
 */

#include <arckfs/kvfs.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns 0 or a negative errno, as the library does. */
static int visit(arckfs_kv* kv, const char* page) {
  char text[32];
  ssize_t size = arckfs_kv_get(kv, page, text, sizeof(text));
  if (size == -ENOENT) size = 0;
  if (size < 0) return (int)size;
  if (size >= (ssize_t)sizeof(text)) return -ERANGE;
  text[size] = '\0';

  const int bytes = snprintf(text, sizeof(text), "%lu\n", strtoul(text, NULL, 10) + 1);
  const int error = arckfs_kv_set(kv, page, text, (size_t)bytes);
  if (error == 0) (void)fputs(text, stdout);
  return error;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    (void)fputs("usage: visits POOL PAGE\n", stderr);
    return 2;
  }
  arckfs* fs = NULL;
  if (arckfs_attach(argv[1], NULL, &fs) != 0) {
    (void)fprintf(stderr, "%s\n", arckfs_attach_error());
    return 1;
  }
  arckfs_file* root = NULL;
  arckfs_kv* kv = NULL;
  int error = arckfs_root(fs, &root);
  if (error == 0) error = arckfs_kv_open(root, &kv);
  if (error == 0) error = visit(kv, argv[2]);
  if (error != 0) (void)fprintf(stderr, "visits: %s\n", strerror(-error));
  arckfs_kv_close(kv);
  arckfs_detach(fs);
  return error != 0;
}
