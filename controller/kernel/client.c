/* A pool's node, and the life of a client: a mapping of that node. */
#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/mman.h>
#include <linux/sched/mm.h>

#include "controller/kernel/compat.h"
#include "controller/kernel/kernel.h"

static void free_client(struct kref *refs)
{
	struct arckfs_client *client = container_of(refs, struct arckfs_client, refs);

	arckfs_view_destroy(&client->view);
	arckfs_area_destroy(client);
	mem_cgroup_put(client->cgroup);
	put_cred(client->identified);
	arckfs_put_pool(client->pool);
	kfree(client);
}

struct arckfs_client *arckfs_get_client(struct arckfs_platform *pool, u32 number)
{
	struct arckfs_client *client;

	spin_lock(&pool->slots_lock);
	client = pool->clients[number];
	if (client)
		kref_get(&client->refs);
	spin_unlock(&pool->slots_lock);
	return client;
}

void arckfs_put_client(struct arckfs_client *client)
{
	kref_put(&client->refs, free_client);
}

void *arckfs_alloc_for(const struct arckfs_client *client, size_t bytes, gfp_t flags)
{
	struct mem_cgroup *before = set_active_memcg(client->cgroup);
	void *memory = kzalloc(bytes, ARCKFS_GFP_CHARGED);

	set_active_memcg(before);
	return memory ?: kzalloc(bytes, flags);
}

/*
 * To the library this is an eviction that never ends: a call that is running fails, and a later one
 * finds no lease and is refused a new one. It is told before it loses a page.
 */
void arckfs_abandon_client(struct arckfs_client *client)
{
	struct arckfs_control *control = client->control;

	if (client->admitted) {
		WRITE_ONCE(control->evicted, ARCKFS_ABANDONED);
		for (u32 slot = 0; slot < ARCKFS_MAX_LEASES; slot++)
			WRITE_ONCE(control->leases[slot], 0);
		WRITE_ONCE(control->paths, READ_ONCE(control->paths) + 1);
		smp_mb();
	}
	arckfs_view_abandon(&client->view);
}

/* Each of its mappings holds this file, so no thread can reach the pool through one any more. */
static int client_release(struct inode *inode, struct file *file)
{
	struct arckfs_client *client = file->private_data;

	mutex_lock(&client->view.lock);
	client->view.mapping = NULL;
	mutex_unlock(&client->view.lock);
	arckfs_file_released();
	smp_store_release(&client->dead, true);
	arckfs_count_death(client);
	arckfs_report_death(client);
	arckfs_put_client(client);
	return 0;
}

/*
 * VM_PFNMAP keeps the pages from being pinned for I/O, which would outlast a recall. VM_IO keeps
 * madvise() from undoing VM_DONTCOPY.
 */
static int client_mmap(struct file *file, struct vm_area_struct *area)
{
	const vm_flags_t set =
		VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP | VM_HUGEPAGE;
	const vm_flags_t cleared = VM_EXEC | VM_MAYEXEC;
	struct arckfs_client *client = file->private_data;
	const unsigned long pages = ARCKFS_VIEW_MAPPED + client->pool->tables.geometry.pages;

	if (!(area->vm_flags & VM_SHARED) || area->vm_pgoff > pages ||
	    vma_pages(area) > pages - area->vm_pgoff)
		return -EINVAL;
	arckfs_change_flags(area, set, cleared);
	area->vm_ops = &arckfs_view_operations;
	area->vm_private_data = client;
	return 0;
}

static const struct file_operations client_operations = {
	.owner = THIS_MODULE,
	.mmap = client_mmap,
	.fsync = noop_fsync, /* for msync() */
	.release = client_release,
};

bool arckfs_client_alive(struct arckfs_platform *pool, uint32_t number)
{
	const struct arckfs_client *client = arckfs_client_at(pool, number);

	return client && !smp_load_acquire(&client->dead);
}

void arckfs_client_reaped(struct arckfs_platform *pool, uint32_t number)
{
	struct arckfs_client *client = arckfs_free_place(pool, number);

	if (!client)
		return;
	hlist_del_init(&client->in_group);
	arckfs_unlink_gifts(client);
	arckfs_put_client(client);
}

struct arckfs_group *arckfs_set_group(struct arckfs_platform *pool, uint32_t number, uint32_t group)
{
	struct arckfs_client *client = arckfs_client_at(pool, number);
	u32 old;

	if (!client)
		return NULL;
	if (group && !pool->groups[group].memory) {
		pool->groups[group].memory = vzalloc(sizeof(struct arckfs_group));
		if (!pool->groups[group].memory)
			return NULL;
	}
	old = client->group;
	client->group = group;
	hlist_del_init(&client->in_group);
	if (group)
		hlist_add_head(&client->in_group, &pool->groups[group].members);
	arckfs_view_set_group(&client->view, pool->groups[group].memory);
	if (old && hlist_empty(&pool->groups[old].members)) {
		vfree(pool->groups[old].memory);
		pool->groups[old].memory = NULL;
	}
	return pool->groups[group].memory;
}

/* Returns the file whose release is the client's death. */
static struct file *new_client(struct arckfs_platform *pool)
{
	struct arckfs_client *client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	struct file *file = ERR_PTR(-ENOMEM);
	int error;

	if (!client)
		return file;
	kref_init(&client->refs);
	kref_get(&pool->refs);
	client->pool = pool;
	client->pid = task_tgid_nr(current);
	client->cgroup = get_mem_cgroup_from_mm(current->mm);
	if (!arckfs_view_init(&client->view) && !arckfs_area_init(client))
		file = arckfs_new_file("[arckfs]", &client_operations, client);
	if (IS_ERR(file)) {
		arckfs_put_client(client);
		return file;
	}
	client->view.mapping = file->f_mapping;
	error = arckfs_take_place(client);
	if (!error)
		return file;
	fput(file);
	return ERR_PTR(error);
}

static struct arckfs_platform *pool_of(const struct file *file)
{
	return container_of(file->private_data, struct arckfs_platform, node);
}

static int node_mmap(struct file *node, struct vm_area_struct *area)
{
	struct arckfs_platform *pool = pool_of(node);
	struct file *file;

	if (!(area->vm_flags & VM_SHARED) || area->vm_pgoff ||
	    vma_pages(area) != (unsigned long)ARCKFS_VIEW_POOL + pool->tables.geometry.pages)
		return -EINVAL;
	/* Files carry the numbers by which the first namespace knows users. */
	if (current_user_ns() != &init_user_ns)
		return -EPERM;
	file = new_client(pool);
	if (IS_ERR(file))
		return PTR_ERR(file);
	((struct arckfs_client *)file->private_data)->view.home = area->vm_start;
	vma_set_file(area, file);
	fput(file);
	return client_mmap(file, area);
}

/* Returns a reference to the client, and to its file if `file` is not null. */
static struct arckfs_client *find_client(unsigned long address, struct file **file)
{
	struct arckfs_client *client = ERR_PTR(-ENXIO);
	const struct vm_area_struct *area;

	if (mmap_read_lock_killable(current->mm))
		return ERR_PTR(-EINTR);
	area = vma_lookup(current->mm, address);
	if (area && area->vm_ops == &arckfs_view_operations) {
		client = area->vm_private_data;
		kref_get(&client->refs);
		if (file)
			*file = get_file(area->vm_file);
	}
	mmap_read_unlock(current->mm);
	return client;
}

/* Drops the file. */
static long show(struct file *file, const struct arckfs_showing *showing)
{
	const unsigned long origin = showing->mapped ? ARCKFS_VIEW_MAPPED : ARCKFS_VIEW_POOL;
	const unsigned long address =
		vm_mmap(file, showing->to, showing->pages.count * PAGE_SIZE, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_FIXED, (origin + showing->pages.first) * PAGE_SIZE);

	fput(file);
	return IS_ERR_VALUE(address) ? address : 0;
}

static long describe(struct arckfs_platform *pool, struct arckfs_description __user *out)
{
	u32 pid;

	if (READ_ONCE(pool->closed))
		return -ENODEV;
	spin_lock(&pool->slots_lock);
	pid = pid_vnr(pool->link.verifier);
	spin_unlock(&pool->slots_lock);
	if (copy_to_user(out, &pool->description, sizeof(*out)))
		return -EFAULT;
	return put_user(pid, &out->verifier_pid);
}

static long node_ioctl(struct file *node, unsigned int command, unsigned long argument)
{
	struct arckfs_client *client;
	union {
		u64 client;
		struct arckfs_asking asking;
		struct arckfs_nudging nudging;
		struct arckfs_keeping keeping;
		struct arckfs_showing showing;
	} given;
	struct file *file = NULL;
	long result;

	if (command == ARCKFS_IOC_DESCRIBE)
		return describe(pool_of(node), (void __user *)argument);
	if (command == ARCKFS_IOC_HEALTH)
		return arckfs_report_health(pool_of(node), (void __user *)argument);
	if (command == ARCKFS_IOC_CENSUS)
		return arckfs_take_census(pool_of(node), (void __user *)argument);
	if (command != ARCKFS_IOC_ASK && command != ARCKFS_IOC_NUDGE &&
	    command != ARCKFS_IOC_KEEP && command != ARCKFS_IOC_SHOW)
		return -ENOTTY;
	if (copy_from_user(&given, (void __user *)argument, _IOC_SIZE(command)))
		return -EFAULT;
	client = find_client(given.client, command == ARCKFS_IOC_SHOW ? &file : NULL);
	if (IS_ERR(client))
		return PTR_ERR(client);
	if (command == ARCKFS_IOC_ASK)
		result = arckfs_ask(client, &given.asking);
	else if (command == ARCKFS_IOC_NUDGE)
		result = arckfs_nudge(client, given.nudging.nudges);
	else if (command == ARCKFS_IOC_KEEP)
		result = arckfs_keep(client, &given.keeping);
	else
		result = show(file, &given.showing);
	arckfs_put_client(client);
	return result;
}

static int node_open(struct inode *inode, struct file *node)
{
	kref_get(&pool_of(node)->refs);
	return 0;
}

static int node_release(struct inode *inode, struct file *node)
{
	arckfs_put_pool(pool_of(node));
	return 0;
}

const struct file_operations arckfs_node_operations = {
	.owner = THIS_MODULE,
	.open = node_open,
	.release = node_release,
	.mmap = node_mmap,
	.unlocked_ioctl = node_ioctl,
};
