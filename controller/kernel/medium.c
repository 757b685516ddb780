/* Reaches a DAX device's memory. */
#include <linux/file.h>
#include <linux/libnvdimm.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>

#include "controller/kernel/compat.h"
#include "controller/kernel/kernel.h"

/* Returns a reference to the DAX device that is mapped there, or null. */
static struct file *get_device_at(unsigned long address, u32 pages, u64 offset)
{
	struct vm_area_struct *area;
	struct file *file = NULL;

	mmap_read_lock(current->mm);
	area = vma_lookup(current->mm, address);
	if (area && vma_is_dax(area) && S_ISCHR(file_inode(area->vm_file)->i_mode) &&
	    area->vm_start == address && area->vm_pgoff == offset / PAGE_SIZE &&
	    vma_pages(area) >= pages)
		file = get_file(area->vm_file);
	mmap_read_unlock(current->mm);
	return file;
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
 * mapping of it. Holding the page map keeps the memory from being removed
 * before removal.c has stopped the pool.
 */
static int open_region(struct arckfs_piece *piece, unsigned long address, u32 first,
		       const struct arckfs_region *region)
{
	const u32 pages = region->end - first;
	unsigned long first_pfn;
	unsigned long last_pfn;
	int error;

	piece->file = get_device_at(address, pages, region->offset);
	if (!piece->file)
		return -EINVAL;
	error = arckfs_watch_device(piece->file);
	if (error)
		return error;
	if (pfn_at(address, &first_pfn) || pfn_at(address + (pages - 1) * PAGE_SIZE, &last_pfn))
		return -EFAULT;
	piece->map = arckfs_get_pagemap(first_pfn);
	if (!piece->map)
		return -EINVAL;
	piece->origin = (char *)pfn_to_kaddr(first_pfn) - first * PAGE_SIZE;
	return piece->map->nr_range == 1 && last_pfn - first_pfn == pages - 1 ? 0 : -EOPNOTSUPP;
}

int arckfs_medium_open(struct arckfs_medium *medium, const struct file *first,
		       unsigned long address, const struct arckfs_geometry *geometry)
{
	int error = 0;

	seqcount_init(&medium->puts);
	for (u32 i = 0; !error && i < geometry->region_count; i++) {
		const u32 page = arckfs_region_start(geometry, i);

		error = open_region(&medium->regions[i], address + page * PAGE_SIZE, page,
				    &geometry->regions[i]);
	}
	return error || medium->regions[0].file == first ? error : -EINVAL;
}

/* Also after a failure to open. */
void arckfs_medium_close(struct arckfs_medium *medium)
{
	for (u32 i = 0; i < ARCKFS_MAX_REGIONS; i++) {
		put_dev_pagemap(medium->regions[i].map);
		if (medium->regions[i].file)
			fput(medium->regions[i].file);
	}
	xa_destroy(&medium->poisoned);
}

bool arckfs_load_untrusted(void *to, const void *from, size_t bytes)
{
	return !copy_mc_to_kernel(to, from, bytes);
}

void arckfs_medium_put(struct arckfs_medium *medium, void *to, const void *from, size_t bytes)
{
	memcpy(to, from, bytes);
}

void arckfs_medium_put_owner(struct arckfs_medium *medium, struct arckfs_owner *to,
			     struct arckfs_owner owner)
{
	u64 *stored = (u64 *)to;
	u64 words[2];

	memcpy(words, &owner, sizeof(words));
	preempt_disable();
	raw_write_seqcount_begin(&medium->puts);
	WRITE_ONCE(stored[1], 0);
	WRITE_ONCE(stored[0], words[0]);
	WRITE_ONCE(stored[1], words[1]);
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

/*
 * The kernel takes a poisoned page out of its own mapping, so this makes another. Stores that pass
 * the cache by load nothing.
 */
static void zero_poisoned(unsigned long frame)
{
	struct page *page = pfn_to_page(frame);
	void *alias;

	while (!(alias = vmap(&page, 1, VM_MAP, PAGE_KERNEL)))
		memalloc_retry_wait(GFP_KERNEL);
	memcpy_flushcache(alias, page_address(ZERO_PAGE(0)), PAGE_SIZE);
	vunmap(alias);
}

/* The core zeroes only whole pages. */
void arckfs_medium_zero(struct arckfs_medium *medium, void *to, size_t bytes, const char *file,
			int line)
{
	for (void *page = to; page < to + bytes; page += PAGE_SIZE) {
		if (arckfs_is_poisoned(medium, arckfs_frame_at(page)))
			zero_poisoned(arckfs_frame_at(page));
		else
			arckfs_medium_copy(medium, page, page_address(ZERO_PAGE(0)), PAGE_SIZE,
					   file, line);
	}
}

void arckfs_medium_fence(struct arckfs_medium *medium, const char *file, int line)
{
	pmem_wmb();
}
