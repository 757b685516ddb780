/* arckfs-exec COMMAND...: becomes the command. It has the preload, so its exec can find a program
 * in the pool, and start the loader. It fails as a shell does. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** arguments) {
  if (count < 2) return 125;
  execvp(arguments[1], arguments + 1);
  const int error = errno;
  fprintf(stderr, "arckfs: %s: %s\n", arguments[1], strerror(error));
  return error == ENOENT ? 127 : 126;
}
