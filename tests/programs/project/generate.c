// Prints a function that adds up as many parts as the argument says.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  puts("int total(void) {\n  int sum = 0;");
  for (int i = atoi(argv[1]); i > 0; --i) printf("  int part%d(void);\n  sum += part%d();\n", i, i);
  puts("  return sum;\n}");
  return 0;
}
