#include <stdio.h>

#include "config.h"

int main(void) {
  return printf("%s, where a long has %d bytes\n", PACKAGE_STRING, SIZEOF_LONG) < 0;
}
