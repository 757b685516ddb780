/*
 * Keeps a client to its pages. A fault maps what the table of owners and the client's reach allow,
 * and notes where, so that withdrawing depends on nothing that the client wrote.
 *
 * Any other page is the client's own scratch page. An honest thread may touch one that has just
 * been withdrawn, and must live to find out that it was.
 */
#include <linux/rbtree.h>
#include <linux/sched/mm.h>

#include "controller/kernel/compat.h"
#include "controller/kernel/kernel.h"
#include "controller/kernel/trace.h"

enum {
	GRANT = 0, /* in place of an inode */
	FILE_SPANS = 4,
	GRANT_SPANS = 16,
	AROUND = 32, /* pages that one fault may map */
};

struct reach {
	struct rb_node node;
	u32 inode;
	u8 level;
	u8 span_count;
	bool mapped;
	struct span {
		u32 first;
		u32 end;
	} spans[]; /* they cover every page that is mapped under it */
};

static struct reach *reach_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct reach, node);
}

static int compare(const void *key, const struct rb_node *node)
{
	const u32 inode = *(const u32 *)key;

	return (inode > reach_of(node)->inode) - (inode < reach_of(node)->inode);
}

static bool precedes(struct rb_node *one, const struct rb_node *other)
{
	return reach_of(one)->inode < reach_of(other)->inode;
}

static struct reach *find_reach(const struct arckfs_view *view, u32 inode, bool mapped)
{
	return reach_of(rb_find(&inode, mapped ? &view->mapped : &view->reaches, compare));
}

static struct rb_root *tree_of(struct arckfs_view *view, const struct reach *reach)
{
	return reach->mapped ? &view->mapped : &view->reaches;
}

static u32 most_spans(u32 inode)
{
	return inode == GRANT ? GRANT_SPANS : FILE_SPANS;
}

static struct arckfs_client *client_of(struct arckfs_view *view)
{
	return container_of(view, struct arckfs_client, view);
}

static struct reach *add_reach(struct arckfs_view *view, u32 inode, bool mapped, gfp_t flags)
{
	struct reach *reach = arckfs_alloc_for(client_of(view),
					       struct_size(reach, spans, most_spans(inode)), flags);

	if (reach) {
		reach->inode = inode;
		reach->mapped = mapped;
		rb_add(&reach->node, tree_of(view, reach), precedes);
	}
	return reach;
}

/* Ends and frees a reach. The grant's is only emptied, so that a grant cannot fail. */
static void end_reach(struct arckfs_view *view, struct reach *reach)
{
	reach->level = ARCKFS_REACH_NONE;
	reach->span_count = 0;
	if (reach->inode == GRANT)
		return;
	rb_erase(&reach->node, tree_of(view, reach));
	kfree(reach);
}

/* Notes pages as mapped. Out of spans, it widens the nearest: unmapping more only costs faults. */
static void note_mapped(struct reach *reach, u32 first, u32 end)
{
	struct span *nearest = NULL;
	u32 least = U32_MAX;

	for (struct span *span = reach->spans; span < reach->spans + reach->span_count; span++) {
		const u32 gap =
			max(span->first, first) - min3(span->end, end, max(span->first, first));

		if (gap < least) {
			least = gap;
			nearest = span;
		}
	}
	if (least && reach->span_count < most_spans(reach->inode))
		reach->spans[reach->span_count++] = (struct span){first, end};
	else
		*nearest = (struct span){min(nearest->first, first), max(nearest->end, end)};
}

/* On return no processor can reach these pages of the view. */
static void unmap(const struct arckfs_view *view, pgoff_t first, pgoff_t count)
{
	if (view->mapping)
		unmap_mapping_range(view->mapping, first << PAGE_SHIFT, count << PAGE_SHIFT, true);
}

static void unmap_reach(const struct arckfs_view *view, struct reach *reach)
{
	const pgoff_t origin = reach->mapped ? ARCKFS_VIEW_MAPPED : ARCKFS_VIEW_POOL;

	for (; reach->span_count; reach->span_count--) {
		const struct span *span = &reach->spans[reach->span_count - 1];

		unmap(view, origin + span->first, span->end - span->first);
	}
}

/* Whenever the client gains a page, since the scratch page may be standing in for it. */
static void unmap_scratch(struct arckfs_view *view)
{
	for (u32 i = 0; i < min_t(unsigned long, view->scratch_count, ARCKFS_SCRATCH_PLACES); i++)
		unmap(view, view->scratch_places[i], 1);
	view->scratch_count = 0;
}

static void set_reach(struct arckfs_platform *pool, u32 number, u32 inode, bool mapped,
		      enum arckfs_reach level)
{
	struct arckfs_client *client = arckfs_client_at(pool, number);
	struct arckfs_view *view;
	struct reach *reach;

	if (!client)
		return;
	view = &client->view;
	mutex_lock(&view->lock);
	reach = find_reach(view, inode, mapped);
	if (!reach && level != ARCKFS_REACH_NONE)
		reach = add_reach(view, inode, mapped, GFP_KERNEL | __GFP_NOFAIL);
	if (reach && reach->level != level) {
		unmap_reach(view, reach);
		reach->level = level;
	}
	if (inode == GRANT)
		view->cut_off = false;
	if (level != ARCKFS_REACH_NONE)
		unmap_scratch(view);
	else if (reach)
		end_reach(view, reach);
	mutex_unlock(&view->lock);
}

void arckfs_set_reach(struct arckfs_platform *pool, uint32_t number, uint32_t inode,
		      enum arckfs_reach level)
{
	set_reach(pool, number, inode, false, level);
}

void arckfs_set_mapped(struct arckfs_platform *pool, uint32_t number, uint32_t inode,
		       enum arckfs_reach level)
{
	set_reach(pool, number, inode, true, level);
}

static void end_reaches(struct arckfs_view *view, const struct rb_root *tree)
{
	struct rb_node *next;

	for (struct rb_node *node = rb_first(tree); node; node = next) {
		next = rb_next(node);
		end_reach(view, reach_of(node));
	}
}

/*
 * A thread that meets a missing page waits for the lock, and so stores nothing past that point. The
 * program may be filling a buffer meanwhile. It does so through a mapping of its own, which no
 * stuck call stores to, so there the granted pages stay within reach.
 */
void arckfs_cut_off(struct arckfs_platform *pool, uint32_t number)
{
	struct arckfs_client *client = arckfs_client_at(pool, number);
	struct reach *grant;
	u8 level;

	if (!client)
		return;
	mutex_lock(&client->view.lock);
	unmap(&client->view, ARCKFS_VIEW_POOL, pool->tables.geometry.pages);
	grant = find_reach(&client->view, GRANT, false);
	level = grant->level;
	end_reaches(&client->view, &client->view.reaches);
	grant->level = level;
	client->view.cut_off = true;
	mutex_unlock(&client->view.lock);
}

static void pause_one(struct arckfs_client *client, bool paused)
{
	if (!client)
		return;
	mutex_lock(&client->view.lock);
	WRITE_ONCE(client->view.paused, paused);
	if (paused)
		unmap_reach(&client->view, find_reach(&client->view, GRANT, false));
	mutex_unlock(&client->view.lock);
	wake_up_all(&client->view.resumed);
}

void arckfs_pause_grant(struct arckfs_platform *pool, uint32_t number, bool paused)
{
	const u32 group = pool->tables.clients[number].group % (1U << ARCKFS_GROUP_BITS);
	struct arckfs_client *member;

	if (!group || group >= ARCKFS_GROUP_NUMBERS) {
		pause_one(arckfs_client_at(pool, number), paused);
		return;
	}
	hlist_for_each_entry(member, &pool->groups[group].members, in_group)
		pause_one(member, paused);
}

void arckfs_set_pin(struct arckfs_platform *pool, uint32_t number, uint32_t index,
		    struct arckfs_extent pages)
{
	struct arckfs_client *client = arckfs_client_at(pool, number);
	struct arckfs_extent **chunk;
	struct arckfs_view *view;

	if (!client)
		return;
	view = &client->view;
	chunk = &view->pins[index / ARCKFS_PINS_PER_CHUNK];
	if (!*chunk && !pages.count)
		return;
	mutex_lock(&view->lock);
	if (!*chunk)
		*chunk = arckfs_alloc_for(client, ARCKFS_PINS_PER_CHUNK * sizeof(**chunk),
					  GFP_KERNEL | __GFP_NOFAIL);
	swap((*chunk)[index % ARCKFS_PINS_PER_CHUNK], pages);
	view->pins_used = max(view->pins_used, index + 1);
	if (pages.count)
		unmap(view, (pgoff_t)ARCKFS_VIEW_POOL + pages.first, pages.count);
	mutex_unlock(&view->lock);
}

/* Its table is charged as by arckfs_alloc_for(). */
int arckfs_view_add_share(struct arckfs_view *view, u32 share, struct arckfs_gift *gift)
{
	struct mem_cgroup *before;
	int error;

	mutex_lock(&view->lock);
	before = set_active_memcg(client_of(view)->cgroup);
	error = xa_err(xa_store(&view->shares, share, gift, ARCKFS_GFP_CHARGED));
	set_active_memcg(before);
	if (error)
		error = xa_err(xa_store(&view->shares, share, gift, GFP_KERNEL));
	unmap_scratch(view);
	mutex_unlock(&view->lock);
	return error;
}

void arckfs_view_set_group(struct arckfs_view *view, void *memory)
{
	mutex_lock(&view->lock);
	view->group = memory;
	unmap(view, ARCKFS_VIEW_GROUP, ARCKFS_VIEW_SHARES - ARCKFS_VIEW_GROUP);
	mutex_unlock(&view->lock);
}

void arckfs_view_remove_share(struct arckfs_view *view, u32 share)
{
	mutex_lock(&view->lock);
	xa_erase(&view->shares, share);
	unmap(view, ARCKFS_VIEW_SHARES + share, 1);
	mutex_unlock(&view->lock);
}

void arckfs_view_unmap_page(struct arckfs_view *view, u32 page)
{
	mutex_lock(&view->lock);
	unmap(view, (pgoff_t)ARCKFS_VIEW_POOL + page, 1);
	unmap(view, ARCKFS_VIEW_MAPPED + page, 1);
	mutex_unlock(&view->lock);
}

void arckfs_view_abandon(struct arckfs_view *view)
{
	mutex_lock(&view->lock);
	view->abandoned = true;
	unmap(view, ARCKFS_VIEW_POOL, 0); /* to the end */
	mutex_unlock(&view->lock);
}

/* The caller must destroy the view even if this fails. */
int arckfs_view_init(struct arckfs_view *view)
{
	mutex_init(&view->lock);
	xa_init(&view->shares);
	init_waitqueue_head(&view->resumed);
	return add_reach(view, GRANT, false, GFP_KERNEL) ? 0 : -ENOMEM;
}

void arckfs_view_destroy(struct arckfs_view *view)
{
	struct arckfs_gift *gift;
	unsigned long share;

	end_reaches(view, &view->reaches);
	end_reaches(view, &view->mapped);
	kfree(find_reach(view, GRANT, false));
	xa_for_each(&view->shares, share, gift) kfree(gift);
	xa_destroy(&view->shares);
	for (u32 i = 0; i < ARRAY_SIZE(view->pins); i++)
		kfree(view->pins[i]);
	kfree(view->scratch_places);
	if (view->scratch)
		__free_page(view->scratch);
}

/* ---- Faults. All of this runs under the view's lock. ---- */

/* What lets a client touch a page: a reach, or else a pin, or neither. */
struct access {
	struct reach *reach;
	struct arckfs_extent pin;
	bool writable;
};

/*
 * The answer holds while the lock does, because a page changes hands only while it is in nobody's
 * reach, or in a grant that is paused. One that a mapped file loses is retired until it is
 * unmapped.
 */
static struct access reach_over(const struct arckfs_client *client, u64 page, bool mapped,
				struct reach *likely)
{
	struct arckfs_platform *pool = client->pool;
	const struct access none = {};
	struct arckfs_owner owner;
	struct reach *reach;
	unsigned int version;
	bool is_checkpointed;

	if (!arckfs_is_usable(&pool->tables, page))
		return none;
	do {
		version = raw_read_seqcount_begin(&pool->medium.puts);
		owner = pool->tables.owners[page];
		is_checkpointed = owner.role >= ARCKFS_INODE && owner.role < ARCKFS_DATA &&
				  arckfs_checkpoint_of(&pool->tables, page);
	} while (read_seqcount_retry(&pool->medium.puts, version));

	if (mapped && owner.role != ARCKFS_DATA)
		return none;
	if ((owner.role == ARCKFS_GRANTED &&
	     arckfs_trusts(&pool->tables, client->number, owner.owner)) ||
	    (owner.role == ARCKFS_LOG && owner.owner == client->number))
		owner.owner = GRANT;
	else if (owner.role < ARCKFS_INODE || owner.owner == GRANT)
		return none;
	reach = likely && likely->inode == owner.owner
			? likely
			: find_reach(&client->view, owner.owner, mapped);
	if (!reach || reach->level == ARCKFS_REACH_NONE ||
	    (reach->level == ARCKFS_REACH_INODE && page != reach->inode))
		return none;
	/* A verified metadata page may be changed only if it could be put back. */
	if (owner.role >= ARCKFS_INODE && owner.role != ARCKFS_DATA)
		return (struct access){
			.reach = reach,
			.writable = is_checkpointed && (reach->level == ARCKFS_REACH_WRITE ||
							reach->level == ARCKFS_REACH_METADATA),
		};
	return (struct access){.reach = reach, .writable = reach->level == ARCKFS_REACH_WRITE};
}

/* Whether the fault is in the library's own mapping. */
static bool is_at_home(const struct arckfs_view *view, const struct vm_fault *fault)
{
	return (fault->address & PAGE_MASK) == view->home + fault->pgoff * PAGE_SIZE;
}

static struct access access_to(const struct arckfs_client *client, const struct vm_fault *fault,
			       u64 page)
{
	struct access access = {};

	if (!client->view.cut_off || !is_at_home(&client->view, fault))
		access = reach_over(client, page, false, NULL);
	for (u32 i = 0; !access.reach && !access.pin.count && i < client->view.pins_used; i++) {
		const struct arckfs_extent *chunk = client->view.pins[i / ARCKFS_PINS_PER_CHUNK];
		const u32 at = i % ARCKFS_PINS_PER_CHUNK;

		if (chunk && page - chunk[at].first < chunk[at].count)
			access.pin = chunk[at];
	}
	return access;
}

/* The page's frame number, which means nothing for a page that is not the pool's. */
static unsigned long pfn_of(const struct arckfs_client *client, u32 page)
{
	return arckfs_frame_at(arckfs_page(&client->pool->tables, page));
}

static bool is_poisoned(const struct arckfs_client *client, u32 page)
{
	return arckfs_is_poisoned(&client->pool->medium, pfn_of(client, page));
}

static bool extends_to(const struct arckfs_client *client, const struct access *access, u64 page)
{
	struct access there;

	if (is_poisoned(client, page))
		return false;
	if (!access->reach)
		return page - access->pin.first < access->pin.count;
	there = reach_over(client, page, access->reach->mapped, access->reach);
	return there.reach == access->reach && there.writable == access->writable;
}

static bool must_wait(const struct arckfs_client *client, const struct access *access)
{
	return access->reach && access->reach->inode == GRANT && client->view.paused;
}

static void note_fault(struct arckfs_client *client, const struct access *access, u32 first,
		       u32 end)
{
	if (access->reach)
		note_mapped(access->reach, first, end);
	trace_arckfs_fault(arckfs_node_number(client->pool), client->pid, first, end - first);
}

/* A read-only page is never dirty, which is what keeps mprotect() from making it writable. */
static vm_fault_t insert(struct vm_fault *fault, long distance, unsigned long pfn, bool writable)
{
	const vm_flags_t flags = fault->vma->vm_flags & ~(writable ? 0 : VM_WRITE);

	return vmf_insert_pfn_prot(fault->vma, fault->address + distance * PAGE_SIZE, pfn,
				   vm_get_page_prot(flags));
}

static bool make_scratch(struct arckfs_view *view)
{
	if (!view->scratch_places)
		view->scratch_places = arckfs_alloc_for(
			client_of(view), ARCKFS_SCRATCH_PLACES * sizeof(pgoff_t), GFP_KERNEL);
	if (!view->scratch)
		view->scratch = alloc_page(ARCKFS_GFP_CHARGED | __GFP_ZERO)
					?: alloc_page(GFP_KERNEL | __GFP_ZERO);
	return view->scratch_places && view->scratch;
}

static vm_fault_t map_scratch(struct arckfs_view *view, struct vm_fault *fault)
{
	pgoff_t *place;

	if (!make_scratch(view))
		return VM_FAULT_OOM;
	place = &view->scratch_places[view->scratch_count % ARCKFS_SCRATCH_PLACES];
	if (view->scratch_count++ >= ARCKFS_SCRATCH_PLACES)
		unmap(view, *place, 1);
	*place = fault->pgoff;
	return insert(fault, 0, page_to_pfn(view->scratch), true);
}

/* Maps the page, and as many of its neighbours as come with the same access. */
static vm_fault_t map_around(struct arckfs_client *client, struct vm_fault *fault,
			     const struct access *access, u32 page)
{
	const unsigned long window = ALIGN_DOWN(fault->address, AROUND * PAGE_SIZE);
	const unsigned long start = max(window, fault->vma->vm_start);
	const unsigned long stop = min(window + AROUND * PAGE_SIZE, fault->vma->vm_end);
	vm_fault_t result = VM_FAULT_NOPAGE;
	u32 first = page;
	u32 end = page + 1;

	if (is_poisoned(client, page))
		return VM_FAULT_HWPOISON;
	while (page - first < (fault->address - start) / PAGE_SIZE &&
	       extends_to(client, access, first - 1))
		first--;
	while (end - page < (stop - fault->address) / PAGE_SIZE && extends_to(client, access, end))
		end++;
	note_fault(client, access, first, end);
	for (u32 at = first; at < end && result == VM_FAULT_NOPAGE; at++)
		result = insert(fault, (long)at - page, pfn_of(client, at), access->writable);
	return result;
}

/* Zero if the fault must wait for a pause to end. */
static vm_fault_t map_pool(struct arckfs_client *client, struct vm_fault *fault)
{
	const u64 page = fault->pgoff - ARCKFS_VIEW_POOL;
	const struct access access = access_to(client, fault, page);
	const bool refused = fault->flags & FAULT_FLAG_WRITE && !access.writable;

	/* A thread that has been evicted may store anywhere, a snapshot of its own included. */
	if (!access.reach && (refused || !access.pin.count)) {
		note_fault(client, &access, page, page);
		return map_scratch(&client->view, fault);
	}
	if (must_wait(client, &access))
		return 0;
	return refused ? VM_FAULT_SIGBUS : map_around(client, fault, &access, page);
}

static vm_fault_t map_pinned_file(struct arckfs_client *client, struct vm_fault *fault)
{
	const u64 page = fault->pgoff - ARCKFS_VIEW_MAPPED;
	const struct access access = reach_over(client, page, true, NULL);

	if (!access.reach || (fault->flags & FAULT_FLAG_WRITE && !access.writable))
		return VM_FAULT_SIGBUS;
	return map_around(client, fault, &access, page);
}

/*
 * The library checks its lease after it has touched a page, and fails the call. Nobody checks what
 * a program loads from a mapped file or a snapshot, so the scratch page must not stand in there.
 */
static vm_fault_t map_abandoned(struct arckfs_view *view, struct vm_fault *fault)
{
	return is_at_home(view, fault) ? map_scratch(view, fault) : VM_FAULT_SIGBUS;
}

/* What lies at a page of the view before the pool's; or null. */
static struct page *page_before_pool(struct arckfs_client *client, pgoff_t index)
{
	const u64 in_group = (index - ARCKFS_VIEW_GROUP) * PAGE_SIZE;
	const struct arckfs_gift *gift;

	if (index < ARCKFS_VIEW_GROUP)
		return arckfs_area_page(client, index);
	if (index < ARCKFS_VIEW_SHARES)
		return client->view.group && in_group < sizeof(struct arckfs_group)
			       ? vmalloc_to_page(client->view.group + in_group)
			       : NULL;
	gift = xa_load(&client->view.shares, index - ARCKFS_VIEW_SHARES);
	return gift ? gift->page : NULL;
}

static vm_fault_t map(struct arckfs_client *client, struct vm_fault *fault)
{
	struct page *page;

	if (pmd_leaf(READ_ONCE(*fault->pmd)))
		return VM_FAULT_NOPAGE; /* another thread has just mapped a huge page here */
	if (client->view.abandoned && fault->pgoff >= ARCKFS_VIEW_POOL)
		return map_abandoned(&client->view, fault);
	if (fault->pgoff >= ARCKFS_VIEW_MAPPED)
		return map_pinned_file(client, fault);
	if (fault->pgoff >= ARCKFS_VIEW_POOL)
		return map_pool(client, fault);
	page = page_before_pool(client, fault->pgoff);
	return page ? insert(fault, 0, page_to_pfn(page), true) : map_scratch(&client->view, fault);
}

static vm_fault_t view_fault(struct vm_fault *fault)
{
	struct arckfs_client *client = fault->vma->vm_private_data;
	struct arckfs_view *view = &client->view;
	const int error = arckfs_area_back_page(client, fault->pgoff);
	vm_fault_t result;

	if (error)
		return vmf_error(error);
	mutex_lock(&view->lock);
	result = map(client, fault);
	mutex_unlock(&view->lock);
	if (result)
		return result;
	return wait_event_killable(view->resumed, !READ_ONCE(view->paused)) ? VM_FAULT_SIGBUS
									    : VM_FAULT_NOPAGE;
}

/* Without this the kernel would grant a write to any page that is mapped for reading. */
static vm_fault_t view_write_fault(struct vm_fault *fault)
{
	struct arckfs_client *client = fault->vma->vm_private_data;

	mutex_lock(&client->view.lock);
	unmap(&client->view, fault->pgoff, 1);
	mutex_unlock(&client->view.lock);
	return VM_FAULT_NOPAGE;
}

/* Before Linux 6.12, a huge mapping of this kind could be pinned for I/O. */
#ifdef CONFIG_ARCH_SUPPORTS_PMD_PFNMAP
static vm_fault_t map_huge(struct arckfs_client *client, struct vm_fault *fault)
{
	const unsigned long start = fault->address & PMD_MASK;
	const u64 first = fault->pgoff - (fault->address - start) / PAGE_SIZE - ARCKFS_VIEW_POOL;
	const unsigned long pfn = pfn_of(client, first);
	const struct access access = access_to(client, fault, first);

	if (must_wait(client, &access) || !pmd_none(READ_ONCE(*fault->pmd)) || pfn % PTRS_PER_PTE ||
	    first % PTRS_PER_PTE || start < fault->vma->vm_start ||
	    start + PMD_SIZE > fault->vma->vm_end)
		return VM_FAULT_FALLBACK;
	for (u32 i = 0; i < PTRS_PER_PTE; i++)
		if (!extends_to(client, &access, first + i))
			return VM_FAULT_FALLBACK;
	note_fault(client, &access, first, first + PTRS_PER_PTE);
	return arckfs_insert_huge(fault, pfn, access.writable);
}

static vm_fault_t view_huge_fault(struct vm_fault *fault, unsigned int order)
{
	struct arckfs_client *client = fault->vma->vm_private_data;
	vm_fault_t result;

	if (order != PMD_ORDER)
		return VM_FAULT_FALLBACK;
	mutex_lock(&client->view.lock);
	result = client->view.abandoned ? VM_FAULT_FALLBACK : map_huge(client, fault);
	mutex_unlock(&client->view.lock);
	return result;
}
#endif

/*
 * Called before mremap() moves page tables. A huge entry is for a moment in neither place, where a
 * withdrawal would miss it, so this leaves nothing to move.
 */
static void view_open(struct vm_area_struct *area)
{
	struct arckfs_client *client = area->vm_private_data;

	mutex_lock(&client->view.lock);
	unmap(&client->view, area->vm_pgoff, vma_pages(area));
	mutex_unlock(&client->view.lock);
}

const struct vm_operations_struct arckfs_view_operations = {
	.open = view_open,
	.fault = view_fault,
	.pfn_mkwrite = view_write_fault,
#ifdef CONFIG_ARCH_SUPPORTS_PMD_PFNMAP
	.huge_fault = view_huge_fault,
#endif
};
