/* What the BPF programs count, for one process or one file. Both they and the command include it.
 */
#ifndef ARCKFS_TOP_TALLY_H
#define ARCKFS_TOP_TALLY_H

#include <linux/types.h>

enum top_counter {
  TOP_CALLS,
  TOP_BYTES_READ,
  TOP_BYTES_WRITTEN,
  TOP_REQUESTS,
  TOP_FAULTS,
  TOP_HANDOFFS,
  TOP_RECALL_WAITS,
  TOP_RECALL_WAIT_NS,
  TOP_VERIFICATIONS,
  TOP_VERIFICATION_NS,
  TOP_LONGEST_VERIFICATION_NS,
  TOP_ROLLBACKS,
  TOP_COUNTERS
};

struct top_tally {
  __u64 counts[TOP_COUNTERS];
  char command[16]; /* a process's, if it exited or an event came on one of its threads */
};

enum top_kind { TOP_PROCESS, TOP_FILE };
struct top_key {
  __u32 kind;
  __u32 number; /* a pid, or an inode */
};
enum { TOP_TABLE_ENTRIES = 16384 };

#endif
