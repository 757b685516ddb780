/* Makes a million file calls in the directory that it is given, and checks each. */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static long calls;

#define CALL(succeeded) ((succeeded) ? (void)++calls : err(1, "%s", #succeeded))

static void one_round(int directory, long round) {
  char name[32];
  char written[4096];
  char read_back[sizeof(written)];
  struct stat status;
  snprintf(name, sizeof(name), "file-%ld", round % 100);
  memset(written, (int)round, sizeof(written));

  int file = open("draft", O_RDWR | O_CREAT | O_EXCL, 0644);
  CALL(file >= 0);
  CALL(write(file, written, sizeof(written)) == sizeof(written));
  CALL(pwrite(file, written, 256, 512) == 256);
  CALL(fsync(file) == 0);
  CALL(close(file) == 0);
  CALL(rename("draft", name) == 0);
  CALL(stat(name, &status) == 0 && status.st_size == sizeof(written));
  file = openat(directory, name, O_RDONLY);
  CALL(file >= 0);
  CALL(fstat(file, &status) == 0);
  CALL(read(file, read_back, sizeof(read_back)) == sizeof(read_back) &&
       memcmp(written, read_back, sizeof(written)) == 0);
  CALL(close(file) == 0);
  CALL(lseek(directory, 0, SEEK_SET) == 0);
  CALL(getdents64(directory, read_back, sizeof(read_back)) > 0);
  CALL(unlink(name) == 0);
}

int main(int count, char** arguments) {
  CALL(count == 2 && chdir(arguments[1]) == 0);
  const int directory = open(".", O_RDONLY | O_DIRECTORY);
  for (long round = 0; calls < 1000000; ++round) one_round(directory, round);
  return 0;
}
