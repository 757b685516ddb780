/*
 * A pool's life. It starts with its first verifier, outlives any that dies, and ends when it is
 * told to while nobody is using it; or, whoever is using it, when it loses its memory.
 */
#include <linux/ctype.h>
#include <linux/file.h>
#include <linux/kthread.h>
#include <linux/sched/task.h>

#include "controller/kernel/kernel.h"

enum {
	LAST_ANSWER_SECONDS = 5
};

static DEFINE_MUTEX(list_lock);
static LIST_HEAD(pools);

static struct arckfs_platform *find_pool(dev_t device)
{
	struct arckfs_platform *pool;

	list_for_each_entry(pool, &pools, in_list)
		if (pool->device == device)
			return pool;
	return NULL;
}

/* Frees what the clients and keepers of an abandoned pool go on using. */
static void free_pool(struct kref *refs)
{
	struct arckfs_platform *pool = container_of(refs, struct arckfs_platform, refs);

	for (u32 share = 0; pool->shares && share < ARCKFS_MAX_SHARES; share++)
		if (pool->shares[share].page)
			__free_page(pool->shares[share].page);
	for (u32 group = 0; group < ARCKFS_GROUP_NUMBERS; group++)
		vfree(pool->groups[group].memory);
	kvfree(pool->shares);
	kvfree(pool);
}

void arckfs_put_pool(struct arckfs_platform *pool)
{
	kref_put(&pool->refs, free_pool);
}

/* Moves `next` past a table. False if the table starts before it. */
static bool follows(u64 *next, u32 page, u64 bytes)
{
	const bool in_order = page >= *next;

	*next = page + DIV_ROUND_UP_ULL(bytes, PAGE_SIZE);
	return in_order;
}

/* The verifier has checked the superblock. This is what the kernel's own safety rests on. */
static bool is_laid_out_safely(const struct arckfs_geometry *geometry)
{
	const u64 pages = geometry->pages;
	u64 next = 0;

	if (!geometry->region_count || geometry->region_count > ARCKFS_MAX_REGIONS)
		return false;
	for (u32 i = 0; i < geometry->region_count; i++) {
		next = arckfs_region_start(geometry, i);
		if (geometry->regions[i].end <= next || geometry->regions[i].end % PTRS_PER_PTE)
			return false;
	}
	return geometry->regions[geometry->region_count - 1].end == pages &&
	       geometry->lease_count && geometry->lease_count <= ARCKFS_MAX_LEASES &&
	       (u64)geometry->bitmap_pages * PAGE_SIZE * BITS_PER_BYTE >= pages &&
	       follows(&next, geometry->state, sizeof(struct arckfs_state)) &&
	       geometry->journal_pages == ARCKFS_JOURNAL_PAGES &&
	       follows(&next, geometry->journal, geometry->journal_pages * PAGE_SIZE) &&
	       follows(&next, geometry->leases,
		       geometry->lease_count * sizeof(struct arckfs_lease_record)) &&
	       geometry->client_count && geometry->client_count <= ARCKFS_MAX_CLIENTS &&
	       follows(&next, geometry->clients,
		       geometry->client_count * sizeof(struct arckfs_client_record)) &&
	       follows(&next, geometry->backlog, geometry->backlog_pages * PAGE_SIZE) &&
	       follows(&next, geometry->bitmaps,
		       geometry->bitmap_pages * PAGE_SIZE * ARCKFS_BITMAPS) &&
	       follows(&next, geometry->owners, pages * sizeof(struct arckfs_owner)) &&
	       follows(&next, geometry->inodes, pages * sizeof(struct arckfs_inode_record)) &&
	       next <= pages && geometry->root >= ARCKFS_FIRST_USABLE &&
	       geometry->root < geometry->state && !(geometry->state % 64);
}

static bool is_plain_name(const char *name, size_t room)
{
	size_t length = 0;

	while (length < room && (isalnum(name[length]) || name[length] == '.'))
		length++;
	return length && length < room && !name[length];
}

/* Undoes as much of start_core() as was done, but for what free_pool() frees. */
static void end_core(struct arckfs_platform *pool)
{
	mutex_lock(&pool->lock);
	if (pool->core)
		arckfs_core_destroy(pool->core);
	pool->core = NULL;
	for (u32 number = 0; number < ARCKFS_MAX_CLIENTS; number++)
		arckfs_client_reaped(pool, number);
	mutex_unlock(&pool->lock);
	kvfree(pool->sharing);
	arckfs_medium_close(&pool->medium);
}

static int open_tables(struct arckfs_platform *pool, const struct arckfs_geometry *geometry)
{
	struct arckfs_tables *tables = &pool->tables;

	arckfs_tables_locate(tables, &pool->medium,
			     pool->medium.regions[geometry->region_count - 1].origin, geometry);
	for (u32 i = 0; i < geometry->region_count; i++) {
		tables->origins[i] = pool->medium.regions[i].origin;
		tables->nodes[i] = pool->description.nodes[i];
	}
	return arckfs_tables_recover(tables);
}

static int start_core(struct arckfs_platform *pool, const struct arckfs_serving *serving,
		      struct file *device)
{
	const struct arckfs_geometry *geometry = &pool->description.superblock.geometry;
	const struct arckfs_policy policy = {
		.enforcing = true,
		.term_ns = serving->term_ns,
		.most_leases = ARCKFS_USER_LEASES,
		.most_shares = ARCKFS_USER_SHARES,
		.most_locks = ARCKFS_USER_LOCKS,
	};
	int error;

	if (!is_laid_out_safely(geometry))
		return -EINVAL;
	pool->medium.flush = serving->flush;
	error = arckfs_medium_open(&pool->medium, device, serving->mapping, geometry);
	if (!error)
		error = open_tables(pool, geometry);
	if (error)
		return error;
	pool->sharing = arckfs_alloc(sizeof(*pool->sharing));
	pool->shares = arckfs_alloc(ARCKFS_MAX_SHARES * sizeof(*pool->shares));
	if (pool->sharing && pool->shares)
		pool->core = arckfs_core_create(pool, &pool->tables, pool->sharing, &policy);
	if (!pool->core)
		return -ENOMEM;
	for (u32 number = 0; number < geometry->client_count; number++)
		__assign_bit(number, pool->taken, pool->tables.clients[number].serial);
	pool->taken_count = bitmap_weight(pool->taken, ARCKFS_MAX_CLIENTS);
	return arckfs_core_recover(pool->core);
}

static struct arckfs_platform *new_pool(const struct arckfs_serving *serving, dev_t device)
{
	struct arckfs_platform *pool = arckfs_alloc(sizeof(*pool));

	if (!pool)
		return NULL;
	kref_init(&pool->refs);
	pool->device = device;
	pool->description = serving->description;
	snprintf(pool->name, sizeof(pool->name), ARCKFS_NODE_PREFIX "%s", serving->name);
	pool->node = (struct miscdevice){
		.minor = MISC_DYNAMIC_MINOR,
		.name = pool->name,
		.fops = &arckfs_node_operations,
		.mode = 0666,
	};
	xa_init(&pool->medium.poisoned);
	mutex_init(&pool->lock);
	init_waitqueue_head(&pool->link.ended);
	init_waitqueue_head(&pool->link.offered);
	spin_lock_init(&pool->slots_lock);
	init_waitqueue_head(&pool->work);
	init_completion(&pool->finished);
	return pool;
}

/* Last of all it makes the node, since clients can come from then on. */
static int open_pool(struct arckfs_platform *pool)
{
	struct task_struct *thread = kthread_create(arckfs_run_pool, pool, "%s", pool->name);
	int error;

	if (IS_ERR(thread))
		return PTR_ERR(thread);
	pool->thread = thread;
	error = misc_register(&pool->node);
	if (error) {
		kthread_stop(thread);
		return error;
	}
	wake_up_process(get_task_struct(thread));
	list_add(&pool->in_list, &pools);
	return 0;
}

static struct arckfs_platform *start_pool(const struct arckfs_serving *serving, struct file *device)
{
	struct arckfs_platform *pool = new_pool(serving, file_inode(device)->i_rdev);
	int error;

	if (!pool)
		return ERR_PTR(-ENOMEM);
	error = start_core(pool, serving, device);
	if (!error)
		error = open_pool(pool);
	if (!error)
		return pool;
	end_core(pool);
	arckfs_put_pool(pool);
	return ERR_PTR(error);
}

/* Under the list's lock. The pool is closed, and its thread is waiting for no verifier. */
static void remove_pool(struct arckfs_platform *pool)
{
	list_del_init(&pool->in_list);
	misc_deregister(&pool->node);
	wait_for_completion(&pool->finished);
	kthread_stop(pool->thread);
	put_task_struct(pool->thread);
	end_core(pool);
	arckfs_put_pool(pool);
}

static int attach(struct arckfs_platform *pool, const struct arckfs_serving *serving)
{
	if (READ_ONCE(pool->closed) || READ_ONCE(pool->link.verifier))
		return -EBUSY;
	if (memcmp(&pool->description, &serving->description, sizeof(pool->description)))
		return -ESTALE;
	mutex_lock(&pool->lock);
	arckfs_core_set_term(pool->core, serving->term_ns);
	arckfs_link_attach(pool);
	arckfs_leave_core(pool);
	kref_get(&pool->refs);
	return 0;
}

/* Returns a reference to the pool, of which the caller is now the verifier. */
struct arckfs_platform *arckfs_serve_pool(const struct arckfs_serving *serving)
{
	struct arckfs_platform *pool;
	struct file *device;
	int error;

	if (serving->description.abi != ARCKFS_ABI_VERSION)
		return ERR_PTR(-EPROTO);
	if (!is_plain_name(serving->name, sizeof(serving->name)) ||
	    serving->term_ns < ARCKFS_MIN_TERM_NS || serving->term_ns > ARCKFS_MAX_TERM_NS)
		return ERR_PTR(-EINVAL);
	device = fget(serving->device);
	if (!device)
		return ERR_PTR(-EBADF);
	if (!S_ISCHR(file_inode(device)->i_mode) || mutex_lock_killable(&list_lock)) {
		fput(device);
		return ERR_PTR(-EINVAL);
	}
	pool = find_pool(file_inode(device)->i_rdev);
	/* Whoever closed it was interrupted. */
	if (pool && completion_done(&pool->finished)) {
		remove_pool(pool);
		pool = NULL;
	}
	if (!pool)
		pool = serving->locked ? start_pool(serving, device) : ERR_PTR(-EBUSY);
	error = IS_ERR(pool) ? PTR_ERR(pool) : attach(pool, serving);
	mutex_unlock(&list_lock);
	fput(device);
	return error ? ERR_PTR(error) : pool;
}

/* Keeps new clients out and ends the thread, unless the pool is in use. */
static bool close_pool(struct arckfs_platform *pool, bool unless_served)
{
	bool used;

	spin_lock(&pool->slots_lock);
	used = pool->heads.clients || pool->heads.keepers || (unless_served && pool->link.verifier);
	if (!used)
		WRITE_ONCE(pool->closed, true);
	spin_unlock(&pool->slots_lock);
	arckfs_stir(pool);
	return !used;
}

/* What dead clients left, if there is no verifier to settle it, is recovered as after a crash. */
int arckfs_stop_pool(dev_t device, bool unless_served)
{
	struct arckfs_platform *pool;
	bool closed;
	int error;

	if (mutex_lock_killable(&list_lock))
		return -EINTR;
	pool = find_pool(device);
	closed = pool && close_pool(pool, unless_served);
	if (closed)
		kref_get(&pool->refs);
	mutex_unlock(&list_lock);
	if (!closed)
		return pool ? -EBUSY : -ENODEV;
	error = wait_for_completion_interruptible(&pool->finished);
	if (!error) {
		mutex_lock(&list_lock);
		if (!list_empty(&pool->in_list))
			remove_pool(pool);
		mutex_unlock(&list_lock);
	}
	arckfs_put_pool(pool);
	return error;
}

void arckfs_for_each_pool(void (*visit)(struct arckfs_platform *pool, void *data), void *data)
{
	struct arckfs_platform *pool, *next;

	mutex_lock(&list_lock);
	list_for_each_entry_safe(pool, next, &pools, in_list)
		visit(pool, data);
	mutex_unlock(&list_lock);
}

/* The verifier hears of it at its next call. It gets a while to leave, and is then killed. */
void arckfs_abandon_pool(struct arckfs_platform *pool, int reason)
{
	spin_lock(&pool->slots_lock);
	WRITE_ONCE(pool->lost, reason);
	smp_store_release(&pool->closed, true);
	spin_unlock(&pool->slots_lock);
	arckfs_stir(pool);
	wait_for_completion(&pool->finished);
	/* The core has stopped, so nothing gives a client a lease again. */
	mutex_lock(&pool->lock);
	for (u32 number = 0; number < ARCKFS_MAX_CLIENTS; number++)
		if (arckfs_client_at(pool, number))
			arckfs_abandon_client(arckfs_client_at(pool, number));
	mutex_unlock(&pool->lock);
	/*
	 * A DAX device that is bound again while the verifier has it open can no longer be opened.
	 */
	if (!arckfs_link_await_end(pool, LAST_ANSWER_SECONDS * HZ)) {
		arckfs_link_kill(pool);
		arckfs_link_await_end(pool, LAST_ANSWER_SECONDS * HZ);
	}
	remove_pool(pool);
}

void arckfs_remove_pools(void)
{
	struct arckfs_platform *pool, *next;

	mutex_lock(&list_lock);
	list_for_each_entry_safe(pool, next, &pools, in_list) {
		WARN_ON(!close_pool(pool, false));
		remove_pool(pool);
	}
	mutex_unlock(&list_lock);
}
