/*
 * The module's tracepoints. `pool` is the number of the pool's character device, as in st_rdev, and
 * `pid` is a process's in the first pid namespace.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM arckfs

#if !defined(ARCKFS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define ARCKFS_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */

/* A request has been answered. */
TRACE_EVENT(arckfs_request,
	TP_PROTO(u32 pool, u32 pid, u32 op, int result),
	TP_ARGS(pool, pid, op, result),
	TP_STRUCT__entry(__field(u32, pool) __field(u32, pid) __field(u32, op)
			 __field(int, result)),
	TP_fast_assign(__entry->pool = pool; __entry->pid = pid; __entry->op = op;
		       __entry->result = result;),
	TP_printk("pool=%x pid=%u op=%u result=%d", __entry->pool, __entry->pid, __entry->op,
		  __entry->result));

/* Before it was answered, it waited this long for another client to give up a file. */
TRACE_EVENT(arckfs_recall_wait,
	TP_PROTO(u32 pool, u32 pid, u32 inode, u64 ns),
	TP_ARGS(pool, pid, inode, ns),
	TP_STRUCT__entry(__field(u32, pool) __field(u32, pid) __field(u32, inode) __field(u64, ns)),
	TP_fast_assign(__entry->pool = pool; __entry->pid = pid; __entry->inode = inode;
		       __entry->ns = ns;),
	TP_printk("pool=%x pid=%u inode=%u ns=%llu", __entry->pool, __entry->pid, __entry->inode,
		  __entry->ns));

/* A fault on a page of the pool mapped this many pages. None means that it got the scratch page. */
TRACE_EVENT(arckfs_fault,
	TP_PROTO(u32 pool, u32 pid, u32 page, u32 mapped),
	TP_ARGS(pool, pid, page, mapped),
	TP_STRUCT__entry(__field(u32, pool) __field(u32, pid) __field(u32, page)
			 __field(u32, mapped)),
	TP_fast_assign(__entry->pool = pool; __entry->pid = pid; __entry->page = page;
		       __entry->mapped = mapped;),
	TP_printk("pool=%x pid=%u page=%u mapped=%u", __entry->pool, __entry->pid, __entry->page,
		  __entry->mapped));

/* The verifier has judged a set of this process's write leases, of which `inode` is one. */
TRACE_EVENT(arckfs_settle,
	TP_PROTO(u32 pool, u32 pid, u32 inode, bool handoff, bool rolled_back, u64 ns),
	TP_ARGS(pool, pid, inode, handoff, rolled_back, ns),
	TP_STRUCT__entry(__field(u32, pool) __field(u32, pid) __field(u32, inode)
			 __field(bool, handoff) __field(bool, rolled_back) __field(u64, ns)),
	TP_fast_assign(__entry->pool = pool; __entry->pid = pid; __entry->inode = inode;
		       __entry->handoff = handoff; __entry->rolled_back = rolled_back;
		       __entry->ns = ns;),
	TP_printk("pool=%x pid=%u inode=%u handoff=%d rolled_back=%d ns=%llu", __entry->pool,
		  __entry->pid, __entry->inode, __entry->handoff, __entry->rolled_back,
		  __entry->ns));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH controller/kernel
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
