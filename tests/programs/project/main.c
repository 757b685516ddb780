// Prints the sum of the parts.
#include <stdio.h>

int total(void);

int main(void) { return printf("%d\n", total()) < 0; }
