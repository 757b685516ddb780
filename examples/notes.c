/* Appends a line to the file /notes in a pool, then prints the file. Any number of these may run at
 * once, and be killed at any moment: each line is there wholly or not at all.
 *
 * Build it with the shared library, or with the static one:
 *   cc notes.c -o notes $(pkg-config --cflags --libs arckfs)
 *   cc notes.c -o notes -Wl,--as-needed -l:libarckfs.a $(
 *       pkg-config --cflags --libs --static arckfs)
 * Run it:
 *   arckfs mkfs /dev/shm/pool --size 64M
 *   ./notes /dev/shm/pool "buy milk"
 */

#include <arckfs/arckfs.h>
#include <stdio.h>
#include <string.h>

/* Returns 0 or a negative errno, as the library does. */
static int add_and_print(arckfs* fs, char* line) {
  arckfs_file* root = NULL;
  arckfs_file* notes = NULL;
  int error = arckfs_root(fs, &root);
  if (error == 0) error = arckfs_open(root, "notes", O_RDWR | O_CREAT | O_APPEND, 0644, &notes);
  if (error != 0) return error;

  /* One call, so one atomic change. It is durable on return; there is nothing to sync. */
  const struct iovec parts[] = {{line, strlen(line)}, {"\n", 1}};
  ssize_t bytes = arckfs_pwritev(notes, parts, 2, -1, 0);

  char text[4096];
  for (off_t at = 0; bytes > 0; at += bytes) {
    bytes = arckfs_pread(notes, text, sizeof(text), at);
    if (bytes > 0) (void)fwrite(text, 1, (size_t)bytes, stdout);
  }
  return (int)bytes;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    (void)fputs("usage: notes POOL LINE\n", stderr);
    return 2;
  }
  arckfs* fs = NULL;
  if (arckfs_attach(argv[1], NULL, &fs) != 0) {
    (void)fprintf(stderr, "%s\n", arckfs_attach_error());
    return 1;
  }
  const int error = add_and_print(fs, argv[2]);
  if (error != 0) (void)fprintf(stderr, "notes: %s\n", strerror(-error));
  arckfs_detach(fs); /* closes the files too */
  return error != 0;
}
