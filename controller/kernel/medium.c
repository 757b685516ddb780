/* Reaches a DAX device's memory, and gives the core the other basics of its platform. */
#include <linux/file.h>
#include <linux/libnvdimm.h>
#include <linux/memremap.h>
#include <linux/random.h>
#include <linux/siphash.h>

#include "controller/kernel/kernel.h"

static bool maps_from_start(struct file *device, unsigned long address, u32 pages)
{
	struct vm_area_struct *area;
	bool good;

	mmap_read_lock(current->mm);
	area = vma_lookup(current->mm, address);
	good = area && area->vm_file == device && vma_is_dax(area) && area->vm_start == address &&
	       !area->vm_pgoff && vma_pages(area) >= pages;
	mmap_read_unlock(current->mm);
	return good;
}

static int pfn_at(unsigned long address, unsigned long *pfn)
{
	struct page *page;

	if (get_user_pages_fast(address, 1, FOLL_WRITE, &page) != 1)
		return -EFAULT;
	*pfn = page_to_pfn(page);
	put_page(page);
	return 0;
}

/*
 * The DAX driver exports no way to ask where a device is, so this looks through the caller's own
 * mapping of it. Holding the page map keeps the memory from being removed.
 */
int arckfs_medium_open(struct arckfs_medium *medium, struct file *device, unsigned long address,
		       u32 pages)
{
	unsigned long last_pfn;

	if (!maps_from_start(device, address, pages))
		return -EINVAL;
	if (pfn_at(address, &medium->first_pfn) ||
	    pfn_at(address + (pages - 1) * PAGE_SIZE, &last_pfn))
		return -EFAULT;
	medium->map = get_dev_pagemap(medium->first_pfn, NULL);
	if (!medium->map)
		return -EINVAL;
	if (medium->map->nr_range != 1 || last_pfn - medium->first_pfn != pages - 1)
		return -EOPNOTSUPP;
	medium->file = get_file(device);
	seqcount_init(&medium->puts);
	return 0;
}

/* Also after a failure to open. */
void arckfs_medium_close(struct arckfs_medium *medium)
{
	put_dev_pagemap(medium->map);
	if (medium->file)
		fput(medium->file);
}

void arckfs_medium_put(struct arckfs_medium *medium, void *to, const void *from, size_t bytes)
{
	preempt_disable();
	raw_write_seqcount_begin(&medium->puts);
	memcpy(to, from, bytes);
	raw_write_seqcount_end(&medium->puts);
	preempt_enable();
}

void arckfs_medium_put_word(struct arckfs_medium *medium, uint64_t *to, uint64_t value)
{
	WRITE_ONCE(*to, value);
}

void arckfs_medium_write_back(struct arckfs_medium *medium, const void *from, size_t bytes,
			      const char *file, int line)
{
	if (medium->flush)
		arch_wb_cache_pmem((void *)from, bytes);
	cond_resched();
}

void arckfs_medium_copy(struct arckfs_medium *medium, void *to, const void *from, size_t bytes,
			const char *file, int line)
{
	if (medium->flush)
		memcpy_flushcache(to, from, bytes);
	else
		memcpy(to, from, bytes);
	cond_resched();
}

void arckfs_medium_zero(struct arckfs_medium *medium, void *to, size_t bytes, const char *file,
			int line)
{
	for (size_t done = 0; done < bytes; done += PAGE_SIZE)
		arckfs_medium_copy(medium, to + done, page_address(ZERO_PAGE(0)),
				   min(bytes - done, PAGE_SIZE), file, line);
}

void arckfs_medium_fence(struct arckfs_medium *medium, const char *file, int line)
{
	pmem_wmb();
}

/* Whoever happens to be running the core is not charged: its limits bound what it allocates. */
void *arckfs_alloc(size_t bytes)
{
	return kvzalloc(bytes, GFP_KERNEL);
}

void arckfs_free(void *memory)
{
	kvfree(memory);
}

bool arckfs_back(const void *from, size_t bytes)
{
	return true;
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
