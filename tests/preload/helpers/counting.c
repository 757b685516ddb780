/* Two libraries, of which one finds the other by $ORIGIN. */
#pragma GCC visibility push(default)
int count_once(void);

#ifdef NEEDING
int count_twice(void) {
  count_once();
  return count_once();
}
#else
int count_once(void) {
  static int count;
  return ++count;
}
#endif
