// The test changes this between builds.
#define FACTOR 1
