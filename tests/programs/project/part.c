// Compiled once for each part.
#include "factor.h"

int PART(void) { return FACTOR * NUMBER; }
