/* Counts one pool's events, from the module's tracepoints and from USDT probes. */
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>

#include <bpf/usdt.bpf.h>

#include "tools/top/tally.h"

#pragma clang diagnostic ignored "-Wunused-parameter" /* the `ctx` of libbpf's macros */

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Which pool: probes give its st_dev, and tracepoints the number of its device. */
const volatile __u64 watched_st_dev;
const volatile __u32 watched_device;

__u64 dropped_events;

/* The tracer puts in empty tables at the start of each interval. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, TOP_TABLES);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, TOP_TABLE_ENTRIES);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct top_tally));
      });
} tables SEC(".maps");

/* Null if the table is full, or counting has not begun. */
static __always_inline struct top_tally* tally_of(__u32 which, __u32 key) {
  static const struct top_tally zeros;
  void* table = bpf_map_lookup_elem(&tables, &which);
  if (!table) return NULL;
  struct top_tally* tally = bpf_map_lookup_elem(table, &key);
  if (tally) return tally;
  bpf_map_update_elem(table, &key, &zeros, BPF_NOEXIST);
  tally = bpf_map_lookup_elem(table, &key);
  if (!tally) __sync_fetch_and_add(&dropped_events, 1);
  return tally;
}

static __always_inline __u32 current_pid(void) { return bpf_get_current_pid_tgid() >> 32; }

/* Names are noted here and at exit: a short-lived process is gone by the time it is shown. */
static __always_inline struct top_tally* process(__u32 pid) {
  struct top_tally* tally = tally_of(TOP_PROCESSES, pid);
  const __u32 thread = bpf_get_current_pid_tgid();
  if (tally && pid == current_pid() && (thread == pid || !tally->command[0])) {
    bpf_get_current_comm(tally->command, sizeof tally->command);
  }
  return tally;
}

static __always_inline void add(struct top_tally* tally, enum top_counter counter, __u64 amount) {
  if (tally) __sync_fetch_and_add(&tally->counts[counter], amount);
}

static __always_inline void add_wait(struct top_tally* tally, __u64 ns) {
  add(tally, TOP_RECALL_WAITS, 1);
  add(tally, TOP_RECALL_WAIT_NS, ns);
}

static __always_inline void count_wait(__u32 pid, __u32 inode, __u64 ns) {
  add_wait(process(pid), ns);
  if (inode) add_wait(tally_of(TOP_FILES, inode), ns);
}

static __always_inline void add_verdict(struct top_tally* tally, bool handoff, bool rolled_back,
                                        __u64 ns) {
  add(tally, TOP_HANDOFFS, handoff);
  add(tally, TOP_ROLLBACKS, rolled_back);
  add(tally, TOP_VERIFICATIONS, 1);
  add(tally, TOP_VERIFICATION_NS, ns);
  /* A pool's verdicts come one at a time. */
  if (tally && tally->counts[TOP_LONGEST_VERIFICATION_NS] < ns) {
    tally->counts[TOP_LONGEST_VERIFICATION_NS] = ns;
  }
}

static __always_inline void count_verdict(__u32 pid, __u32 inode, bool handoff, bool rolled_back,
                                          __u64 ns) {
  add_verdict(process(pid), handoff, rolled_back, ns);
  if (inode && (handoff || rolled_back)) {
    add_verdict(tally_of(TOP_FILES, inode), handoff, rolled_back, ns);
  }
}

SEC("raw_tp/sched_process_exit")
int name_at_exit(void* ctx) {
  const __u32 which = TOP_PROCESSES;
  const __u32 pid = current_pid();
  void* table = bpf_map_lookup_elem(&tables, &which);
  if (table && bpf_map_lookup_elem(table, &pid)) process(pid);
  return 0;
}

/* ---- The library's probes ---- */

SEC("usdt")
int BPF_USDT(probe_call, __u64 pool) {
  if (pool == watched_st_dev) add(process(current_pid()), TOP_CALLS, 1);
  return 0;
}

SEC("usdt")
int BPF_USDT(probe_read, __u64 pool, __u64 bytes) {
  if (pool == watched_st_dev) add(process(current_pid()), TOP_BYTES_READ, bytes);
  return 0;
}

SEC("usdt")
int BPF_USDT(probe_write, __u64 pool, __u64 bytes) {
  if (pool == watched_st_dev) add(process(current_pid()), TOP_BYTES_WRITTEN, bytes);
  return 0;
}

/* ---- The hosted controller's probes ---- */

SEC("usdt")
int BPF_USDT(probe_request, __u64 pool, __u64 pid) {
  if (pool == watched_st_dev) add(process(pid), TOP_REQUESTS, 1);
  return 0;
}

SEC("usdt")
int BPF_USDT(probe_recall_wait, __u64 pool, __u64 pid, __u64 inode, __u64 ns) {
  if (pool == watched_st_dev) count_wait(pid, inode, ns);
  return 0;
}

SEC("usdt")
int BPF_USDT(probe_settle, __u64 pool, __u64 pid, __u64 inode, __u64 handoff, __u64 rolled_back,
             __u64 ns) {
  if (pool == watched_st_dev) count_verdict(pid, inode, handoff, rolled_back, ns);
  return 0;
}

/* ---- The module's tracepoints ---- */

SEC("raw_tp/arckfs_request")
int BPF_PROG(module_request, __u32 pool, __u32 pid) {
  if (pool == watched_device) add(process(pid), TOP_REQUESTS, 1);
  return 0;
}

SEC("raw_tp/arckfs_fault")
int BPF_PROG(module_fault, __u32 pool, __u32 pid) {
  if (pool == watched_device) add(process(pid), TOP_FAULTS, 1);
  return 0;
}

SEC("raw_tp/arckfs_recall_wait")
int BPF_PROG(module_recall_wait, __u32 pool, __u32 pid, __u32 inode, __u64 ns) {
  if (pool == watched_device) count_wait(pid, inode, ns);
  return 0;
}

SEC("raw_tp/arckfs_settle")
int BPF_PROG(module_settle, __u32 pool, __u32 pid, __u32 inode, bool handoff, bool rolled_back,
             __u64 ns) {
  if (pool == watched_device) count_verdict(pid, inode, handoff, rolled_back, ns);
  return 0;
}
