/* Memory, time and random numbers for the core. */
#include <linux/random.h>
#include <linux/siphash.h>

#include "controller/kernel/kernel.h"

/* Whoever happens to be running the core is not charged: its limits bound what it allocates. */
void *arckfs_alloc(size_t bytes)
{
	return kvzalloc(bytes, GFP_KERNEL);
}

void *arckfs_must_alloc(size_t bytes)
{
	return kvzalloc(bytes, GFP_KERNEL | __GFP_NOFAIL);
}

void arckfs_free(void *memory)
{
	kvfree(memory);
}

uint64_t arckfs_now_ns(void)
{
	return ktime_get_ns();
}

void arckfs_full_fence(void)
{
	smp_mb();
}

uint64_t arckfs_keyed_hash(const uint64_t key[2], const void *from, size_t bytes)
{
	const siphash_key_t secret = {{key[0], key[1]}};

	return siphash(from, bytes, &secret);
}

uint64_t arckfs_random(void)
{
	return get_random_u64();
}
