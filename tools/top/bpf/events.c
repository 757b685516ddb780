/* Counts one pool's events, from the module's tracepoints and from USDT probes. */
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>

#include <bpf/usdt.bpf.h>

#include "tools/top/bpf/tally.h"

#pragma clang diagnostic ignored "-Wunused-parameter" /* the `ctx` of libbpf's macros */

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Which pool: probes give its st_dev, and tracepoints the number of its device. */
const volatile __u64 watched_st_dev;
const volatile __u32 watched_device;

__u64 dropped_events;

/* The tracer puts in an empty table at the start of each interval. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, TOP_TABLE_ENTRIES);
        __uint(key_size, sizeof(struct top_key));
        __uint(value_size, sizeof(struct top_tally));
      });
} tables SEC(".maps");

/* Null until counting begins. A program asks once, so that all of an event is in one interval. */
static __always_inline void* current_table(void) {
  const __u32 place = 0;
  return bpf_map_lookup_elem(&tables, &place);
}

/* Null if the table is full. */
static __always_inline struct top_tally* tally_of(void* table, enum top_kind kind, __u32 number) {
  static const struct top_tally zeros;
  const struct top_key key = {kind, number};
  struct top_tally* tally = bpf_map_lookup_elem(table, &key);
  if (tally) return tally;
  bpf_map_update_elem(table, &key, &zeros, BPF_NOEXIST);
  tally = bpf_map_lookup_elem(table, &key);
  if (!tally) __sync_fetch_and_add(&dropped_events, 1);
  return tally;
}

static __always_inline __u32 current_pid(void) { return bpf_get_current_pid_tgid() >> 32; }

/* Names are noted here and at exit: a short-lived process is gone by the time it is shown. */
static __always_inline struct top_tally* process(void* table, __u32 pid) {
  struct top_tally* tally = tally_of(table, TOP_PROCESS, pid);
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

static __always_inline void count_wait(void* table, __u32 pid, __u32 inode, __u64 ns) {
  add_wait(process(table, pid), ns);
  if (inode) add_wait(tally_of(table, TOP_FILE, inode), ns);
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

static __always_inline void count_verdict(void* table, __u32 pid, __u32 inode, bool handoff,
                                          bool rolled_back, __u64 ns) {
  add_verdict(process(table, pid), handoff, rolled_back, ns);
  if (inode && (handoff || rolled_back)) {
    add_verdict(tally_of(table, TOP_FILE, inode), handoff, rolled_back, ns);
  }
}

SEC("raw_tp/sched_process_exit")
int name_at_exit(void* ctx) {
  const struct top_key key = {TOP_PROCESS, current_pid()};
  void* table = current_table();
  if (table && bpf_map_lookup_elem(table, &key)) process(table, key.number);
  return 0;
}

/* Each makes a program that runs `count` for the watched pool, with `table` and its parameters. */
#define IF_WATCHED(watched, count)                          \
  {                                                         \
    void* table = pool == watched ? current_table() : NULL; \
    if (table) count;                                       \
    return 0;                                               \
  }
#define PROBE(event, count, ...) \
  SEC("usdt")                    \
  int BPF_USDT(probe_##event, __u64 pool, ##__VA_ARGS__) IF_WATCHED(watched_st_dev, count)
#define TRACEPOINT(event, count, ...) \
  SEC("raw_tp/arckfs_" #event)        \
  int BPF_PROG(module_##event, __u64 pool, __VA_ARGS__) IF_WATCHED(watched_device, count)
#define FROM_BOTH_CONTROLLERS(event, ...) PROBE(event, __VA_ARGS__) TRACEPOINT(event, __VA_ARGS__)

PROBE(call, add(process(table, current_pid()), TOP_CALLS, 1))
PROBE(read, add(process(table, current_pid()), TOP_BYTES_READ, bytes), __u64 bytes)
PROBE(write, add(process(table, current_pid()), TOP_BYTES_WRITTEN, bytes), __u64 bytes)
TRACEPOINT(fault, add(process(table, pid), TOP_FAULTS, 1), __u64 pid)
FROM_BOTH_CONTROLLERS(request, add(process(table, pid), TOP_REQUESTS, 1), __u64 pid)
FROM_BOTH_CONTROLLERS(recall_wait, count_wait(table, pid, inode, ns), __u64 pid, __u64 inode,
                      __u64 ns)
FROM_BOTH_CONTROLLERS(settle, count_verdict(table, pid, inode, handoff, rolled_back, ns), __u64 pid,
                      __u64 inode, __u64 handoff, __u64 rolled_back, __u64 ns)
