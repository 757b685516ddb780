/* Unlinks itself, and then writes to `note` a constant that no page fault has yet fetched. */
#include <fcntl.h>
#include <unistd.h>

/* Further from all else than the kernel reads ahead. */
static const char kPages[2048][4096] = {[1024] = "untouched\n"};

int main(int argc, char** argv) {
  if (argc != 1 || unlink(argv[0]) != 0) return 1;
  return write(open("note", O_WRONLY | O_CREAT | O_EXCL, 0644), kPages[1024], 10) != 10;
}
