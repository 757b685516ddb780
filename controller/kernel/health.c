/*
 * Evictions, and whether the verifier answers. None of this needs the pool's lock.
 */
#include <linux/pid_namespace.h>

#include "controller/kernel/kernel.h"

void arckfs_note_eviction(struct arckfs_platform *pool, uint32_t number, uint32_t inode)
{
	const struct arckfs_client_record *client = &pool->tables.clients[number];
	const struct arckfs_eviction eviction = {
		.time_ns = ktime_get_real_ns(),
		.pid = client->pid,
		.uid = client->uid,
		.inode = inode,
	};

	spin_lock(&pool->slots_lock);
	memmove(pool->recent_evictions + 1, pool->recent_evictions,
		sizeof(pool->recent_evictions) - sizeof(eviction));
	pool->recent_evictions[0] = eviction;
	pool->evictions++;
	spin_unlock(&pool->slots_lock);
	pr_warn_ratelimited("%s: evicted pid %u, uid %u, which was stuck in a change to inode %u\n",
			    pool->name, eviction.pid, eviction.uid, inode);
}

/* Only root learns of other users' processes. A process may be long dead, and its number reused. */
static void withhold(struct arckfs_eviction *eviction)
{
	const u32 caller = __kuid_val(current_euid());

	if (task_active_pid_ns(current) != &init_pid_ns)
		eviction->pid = 0;
	if (caller && caller != eviction->uid)
		*eviction = (struct arckfs_eviction){.time_ns = eviction->time_ns,
						     .uid = ARCKFS_WITHHELD};
}

long arckfs_report_health(struct arckfs_platform *pool, struct arckfs_health __user *out)
{
	const u64 heard_ns = READ_ONCE(pool->link.heard_ns);
	struct arckfs_health health = {};

	if (READ_ONCE(pool->closed))
		return -ENODEV;
	spin_lock(&pool->slots_lock);
	health.has_verifier = !!pool->link.verifier;
	health.verifier_pid = pid_vnr(pool->link.verifier);
	health.evictions = pool->evictions;
	memcpy(health.recent, pool->recent_evictions, sizeof(health.recent));
	spin_unlock(&pool->slots_lock);
	health.silent_ns = ktime_get_ns() - heard_ns;
	for (u32 i = 0; i < ARCKFS_RECENT_EVICTIONS; i++)
		withhold(&health.recent[i]);
	return copy_to_user(out, &health, sizeof(health)) ? -EFAULT : 0;
}
