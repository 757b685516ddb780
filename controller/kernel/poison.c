/*
 * Keeps clients off pages that a machine check has reported.
 *
 * memory_failure() signals and unmaps only those who map the DAX device itself. It then reports
 * success, so a client would run its load again, and take machine checks for ever. With the page
 * unmapped here, the next try faults instead, and raises SIGBUS.
 */
#include "controller/kernel/kernel.h"

#ifdef CONFIG_X86_MCE
#include <asm/mce.h>

static bool holds_metadata(const struct arckfs_tables *tables, u32 page)
{
	u8 role;

	if (page >= tables->geometry.state)
		return true;
	role = READ_ONCE(tables->owners[page].role);
	return role == ARCKFS_CHECKPOINT || role == ARCKFS_INODE || role == ARCKFS_INDEX ||
	       role == ARCKFS_DIRECTORY || role == ARCKFS_NAMES;
}

static void lose_page(struct arckfs_platform *pool, u32 page)
{
	const unsigned long frame = arckfs_frame_at(arckfs_page(&pool->tables, page));

	/* The module touches metadata itself, and the kernel does not survive loading poison. */
	if (holds_metadata(&pool->tables, page)) {
		pr_err("%s: page %u, of metadata, is poisoned; stopping the pool\n", pool->name,
		       page);
		arckfs_abandon_pool(pool, -EHWPOISON);
		return;
	}
	if (!xa_store(&pool->medium.poisoned, frame, xa_mk_value(1), GFP_KERNEL | __GFP_NOFAIL))
		pr_err_ratelimited("%s: page %u is poisoned\n", pool->name, page);
	for (u32 number = 0; number < ARCKFS_MAX_CLIENTS; number++) {
		struct arckfs_client *client = arckfs_get_client(pool, number);

		if (!client)
			continue;
		arckfs_view_unmap_page(&client->view, page);
		arckfs_put_client(client);
	}
}

static void lose_if_in(struct arckfs_platform *pool, void *record)
{
	const struct arckfs_geometry *geometry = &pool->tables.geometry;
	const u64 address = ((const struct mce *)record)->addr & __PHYSICAL_MASK;

	for (u32 i = 0; i < geometry->region_count; i++) {
		const u64 page =
			(address + PAGE_OFFSET - (unsigned long)pool->medium.regions[i].origin) /
			PAGE_SIZE;

		if (page >= arckfs_region_start(geometry, i) && page < geometry->regions[i].end) {
			lose_page(pool, page);
			return;
		}
	}
}

/* Runs in a work queue, soon after the machine check. */
static int on_machine_check(struct notifier_block *block, unsigned long unused, void *record)
{
	if (record && !mce_is_correctable(record) && mce_usable_address(record))
		arckfs_for_each_pool(lose_if_in, record);
	return NOTIFY_DONE;
}

static struct notifier_block listener = {
	.notifier_call = on_machine_check,
	.priority = MCE_PRIO_NFIT,
};
#endif

void arckfs_watch_poison(void)
{
#ifdef CONFIG_X86_MCE
	mce_register_decode_chain(&listener);
#endif
}

void arckfs_unwatch_poison(void)
{
#ifdef CONFIG_X86_MCE
	mce_unregister_decode_chain(&listener);
#endif
}
