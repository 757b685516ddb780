/*
 * A client's control area, which is backed a page at a time, by the client's own threads.
 *
 * The core sees all of it at once, through a mapping in which one blank page stands in for every
 * page that is not backed. So no count that the client stores can make the core fault. The blank
 * page is that client's alone, and holds zeros unless it has lied.
 *
 * To add pages is to make another mapping, and to move the core to it under the pool's lock. The
 * client can touch a page only after that, so the core sees every store.
 */
#include "controller/kernel/kernel.h"

enum {
	AREA_PAGES = DIV_ROUND_UP(sizeof(struct arckfs_control), PAGE_SIZE),
	/* More than the core takes for all the requests that a client can have waiting. */
	SLOTS_AHEAD = ARCKFS_MAX_WORKERS + 128,
};

/* A blank page's `private` has this address. */
static const char blank_mark;

struct wanted {
	DECLARE_BITMAP(pages, AREA_PAGES);
};

static void want(struct wanted *wanted, size_t offset, size_t bytes)
{
	const size_t first = offset / PAGE_SIZE;

	if (bytes)
		bitmap_set(wanted->pages, first, DIV_ROUND_UP(offset + bytes, PAGE_SIZE) - first);
}

#define WANT_ENTRIES(wanted, array, count)                                                         \
	want(wanted, offsetof(struct arckfs_control, array),                                       \
	     (count)*sizeof_field(struct arckfs_control, array[0]))

static struct page *new_page(void)
{
	return alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

/*
 * Lists every page for the next mapping, with new ones where they are wanted. Leaves only those in
 * `wanted`. On failure, some of them are null.
 */
static int gather(struct arckfs_area *area, struct wanted *wanted, struct page **pages)
{
	int error = 0;

	for (u32 i = 0; i < AREA_PAGES; i++) {
		struct page *backed = xa_load(&area->pages, i);

		if (backed) {
			pages[i] = backed;
			__clear_bit(i, wanted->pages);
		} else if (test_bit(i, wanted->pages)) {
			error = error ?: xa_reserve(&area->pages, i, GFP_KERNEL_ACCOUNT);
			pages[i] = error ? NULL : new_page();
			error = pages[i] ? 0 : -ENOMEM;
		} else {
			pages[i] = area->blank;
		}
	}
	return error;
}

/* Takes over the mapping. The core of a closed pool may be ending, and is left where it is. */
static int move_core(struct arckfs_client *client, struct arckfs_control *mapping)
{
	struct arckfs_platform *pool = client->pool;
	int error;

	if (!client->control) {
		client->control = mapping;
		return 0;
	}
	error = mutex_lock_killable(&pool->lock);
	if (!error) {
		if (!READ_ONCE(pool->closed) && arckfs_client_at(pool, client->number) == client) {
			swap(client->control, mapping);
			arckfs_core_move_control(pool->core, client->number, client->control);
		}
		mutex_unlock(&pool->lock);
	}
	vunmap(mapping);
	return error;
}

static int back(struct arckfs_client *client, struct wanted *wanted)
{
	struct arckfs_area *area = &client->area;
	struct page **pages = kmalloc_array(AREA_PAGES, sizeof(*pages), GFP_KERNEL_ACCOUNT);
	int error = pages ? mutex_lock_killable(&area->growing) : -ENOMEM;
	unsigned int i;

	if (error)
		goto free_list;
	error = gather(area, wanted, pages);
	if (!error && !bitmap_empty(wanted->pages, AREA_PAGES)) {
		void *mapping = vmap(pages, AREA_PAGES, VM_MAP, PAGE_KERNEL);

		error = mapping ? move_core(client, mapping) : -ENOMEM;
	}
	for_each_set_bit(i, wanted->pages, AREA_PAGES) {
		if (!error)
			xa_store(&area->pages, i, pages[i], GFP_NOWAIT); /* it is reserved */
		else if (pages[i])
			__free_page(pages[i]);
	}
	mutex_unlock(&area->growing);
free_list:
	kfree(pages);
	return error;
}

int arckfs_area_init(struct arckfs_client *client)
{
	struct arckfs_area *area = &client->area;
	struct wanted wanted = {};

	mutex_init(&area->growing);
	xa_init_flags(&area->pages, XA_FLAGS_ACCOUNT);
	area->blank = new_page();
	if (!area->blank)
		return -ENOMEM;
	set_page_private(area->blank, (unsigned long)&blank_mark);
	WANT_ENTRIES(&wanted, workers, 1);
	WANT_ENTRIES(&wanted, leases, SLOTS_AHEAD);
	WANT_ENTRIES(&wanted, opens, 1);
	return back(client, &wanted);
}

void arckfs_area_destroy(struct arckfs_client *client)
{
	struct arckfs_area *area = &client->area;
	struct page *page;
	unsigned long i;

	vunmap(client->control);
	xa_for_each(&area->pages, i, page) __free_page(page);
	xa_destroy(&area->pages);
	if (area->blank) {
		set_page_private(area->blank, 0);
		__free_page(area->blank);
	}
}

int arckfs_area_back_page(struct arckfs_client *client, pgoff_t index)
{
	struct wanted wanted = {};

	if (index >= AREA_PAGES || arckfs_area_page(client, index))
		return 0;
	__set_bit(index, wanted.pages);
	return back(client, &wanted);
}

/* The address of a word that lies this far into the area, or in the blank page. */
static const void *word_at(struct arckfs_client *client, size_t offset)
{
	struct page *page = arckfs_area_page(client, offset / PAGE_SIZE) ?: client->area.blank;

	return page_address(page) + offset % PAGE_SIZE;
}

u64 arckfs_area_call_of(struct arckfs_client *client, u32 worker)
{
	const u64 *call = word_at(client, offsetof(struct arckfs_control, workers[worker].call));

	return READ_ONCE(*call);
}

static bool is_backed(struct arckfs_client *client, const struct wanted *wanted)
{
	unsigned int i;

	for_each_set_bit(i, wanted->pages, AREA_PAGES)
		if (!arckfs_area_page(client, i))
			return false;
	return true;
}

/* Elsewhere the core stores only beside what it has found the client to have stored. */
int arckfs_area_back_for(struct arckfs_client *client, u32 op)
{
	const struct arckfs_control *head = word_at(client, 0);
	struct arckfs_area *area = &client->area;
	const u32 leases =
		min_t(u64, READ_ONCE(head->leases_used) + (u64)SLOTS_AHEAD, ARCKFS_MAX_LEASES);
	const u32 opens = min_t(u32, READ_ONCE(head->opens_used), ARCKFS_MAX_OPENS);
	const u32 pins = min_t(u32, READ_ONCE(head->pins_used), ARCKFS_MAX_PINS);
	const bool needs_logs = op == ARCKFS_OP_LOCK && !smp_load_acquire(&area->has_lock_logs);
	struct wanted wanted = {};
	int error;

	if (leases <= smp_load_acquire(&area->leases) && opens <= smp_load_acquire(&area->opens) &&
	    pins <= smp_load_acquire(&area->pins) && !needs_logs)
		return 0;
	WANT_ENTRIES(&wanted, leases, leases);
	WANT_ENTRIES(&wanted, opens, opens);
	WANT_ENTRIES(&wanted, pins, pins);
	WANT_ENTRIES(&wanted, lock_logs, needs_logs ? ARCKFS_MAX_LOCK_LOGS : 0);
	error = is_backed(client, &wanted) ? 0 : back(client, &wanted);
	if (error)
		return error;
	/* Threads that race here can only leave a count too low. */
	smp_store_release(&area->leases, leases);
	smp_store_release(&area->opens, opens);
	smp_store_release(&area->pins, pins);
	if (needs_logs)
		smp_store_release(&area->has_lock_logs, true);
	return 0;
}

/* The core cannot be moved while it runs, so this only says whether the pages are there. */
bool arckfs_back(const void *from, size_t bytes)
{
	for (const void *at = PTR_ALIGN_DOWN(from, PAGE_SIZE); at < from + bytes; at += PAGE_SIZE)
		if (is_vmalloc_addr(at) &&
		    page_private(vmalloc_to_page(at)) == (unsigned long)&blank_mark)
			return false;
	return true;
}
