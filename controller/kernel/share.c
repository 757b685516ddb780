/*
 * Shares. Each has a page of its own, so that a client can write the offsets of its own files and
 * no others. A keeper is a descriptor that holds some across a fork or an exec.
 */
#include <linux/file.h>

#include "controller/kernel/compat.h"
#include "controller/kernel/kernel.h"

struct keeper {
	struct list_head in_pool;
	struct arckfs_platform *pool;
	kuid_t payer;
	DECLARE_BITMAP(shares, ARCKFS_MAX_SHARES);
};

bool arckfs_share_give(struct arckfs_platform *pool, uint32_t number, uint32_t share)
{
	void **page = &pool->share_pages[share];

	if (!*page) {
		*page = vzalloc(PAGE_SIZE);
		if (!*page)
			return false;
		memcpy(*page, &pool->sharing->shares[share], sizeof(struct arckfs_share));
	}
	return !arckfs_view_add_share(&arckfs_client_at(pool, number)->view, share, *page);
}

bool arckfs_share_given(struct arckfs_platform *pool, uint32_t number, uint32_t share)
{
	struct arckfs_client *client = arckfs_client_at(pool, number);

	return client && xa_load(&client->view.shares, share);
}

void arckfs_share_freed(struct arckfs_platform *pool, uint32_t share)
{
	for (u32 number = 0; number < ARCKFS_MAX_CLIENTS; number++)
		if (arckfs_share_given(pool, number, share))
			arckfs_view_remove_share(&arckfs_client_at(pool, number)->view, share);
	vfree(pool->share_pages[share]);
	pool->share_pages[share] = NULL;
	cond_resched();
}

bool arckfs_share_kept(struct arckfs_platform *pool, uint32_t share)
{
	return atomic_read(&pool->share_keepers[share]);
}

static void count_shares(const struct keeper *keeper, int change)
{
	unsigned int share;

	for_each_set_bit(share, keeper->shares, ARCKFS_MAX_SHARES)
		atomic_add(change, &keeper->pool->share_keepers[share]);
}

static void end_keeper(struct keeper *keeper)
{
	struct arckfs_platform *pool = keeper->pool;

	if (pool) {
		count_shares(keeper, -1);
		spin_lock(&pool->slots_lock);
		list_del(&keeper->in_pool);
		spin_unlock(&pool->slots_lock);
		arckfs_stir(pool);
		arckfs_put_pool(pool);
	}
	kvfree(keeper);
}

static int keeper_release(struct inode *inode, struct file *file)
{
	end_keeper(file->private_data);
	arckfs_file_released();
	return 0;
}

/* A mapping holds the keeper where no descriptor is free. It has no pages. */
static int keeper_mmap(struct file *file, struct vm_area_struct *area)
{
	static const struct vm_operations_struct no_pages;

	if (!(area->vm_flags & VM_SHARED) || vma_pages(area) != 1)
		return -EINVAL;
	arckfs_change_flags(area, VM_DONTEXPAND | VM_DONTDUMP, 0);
	area->vm_ops = &no_pages;
	return 0;
}

static const struct file_operations keeper_operations = {
	.owner = THIS_MODULE,
	.mmap = keeper_mmap,
	.release = keeper_release,
};

static int read_shares(struct keeper *keeper, const struct arckfs_keeping *keeping)
{
	const u32 __user *shares = u64_to_user_ptr(keeping->shares);

	if (keeping->count > ARCKFS_MAX_OPENS)
		return -EINVAL;
	for (u32 i = 0; i < keeping->count; i++) {
		u32 share;

		if (get_user(share, &shares[i]))
			return -EFAULT;
		if (share >= ARCKFS_MAX_SHARES)
			return -EINVAL;
		__set_bit(share, keeper->shares);
	}
	return 0;
}

/* Under the pool's lock, so that no share is freed meanwhile. */
static int enlist(struct keeper *keeper, struct arckfs_client *client)
{
	struct arckfs_platform *pool = client->pool;
	const struct keeper *other;
	unsigned int share;
	u32 own = 0;
	int error = 0;

	for_each_set_bit(share, keeper->shares, ARCKFS_MAX_SHARES)
		if (!xa_load(&client->view.shares, share))
			return -EBADF;
	spin_lock(&pool->slots_lock);
	list_for_each_entry(other, &pool->keepers, in_pool)
		own += uid_eq(other->payer, keeper->payer);
	if (READ_ONCE(client->dead))
		error = -ENXIO;
	else if (own >= ARCKFS_USER_KEEPERS && !uid_eq(keeper->payer, GLOBAL_ROOT_UID))
		error = -ENFILE;
	else
		list_add(&keeper->in_pool, &pool->keepers);
	spin_unlock(&pool->slots_lock);
	if (error)
		return error;
	kref_get(&pool->refs);
	keeper->pool = pool;
	count_shares(keeper, 1);
	return 0;
}

static int install(struct file *file)
{
	const int descriptor = get_unused_fd_flags(O_CLOEXEC);

	if (descriptor < 0)
		fput(file);
	else
		fd_install(descriptor, file);
	return descriptor;
}

long arckfs_keep(struct arckfs_client *client, const struct arckfs_keeping *keeping)
{
	struct keeper *keeper = kvzalloc(sizeof(*keeper), GFP_KERNEL_ACCOUNT);
	struct file *file;
	int error;

	if (!keeper)
		return -ENOMEM;
	keeper->payer = current_euid();
	error = read_shares(keeper, keeping) ?: mutex_lock_killable(&client->pool->lock);
	if (!error) {
		error = enlist(keeper, client);
		mutex_unlock(&client->pool->lock);
	}
	file = error ? ERR_PTR(error)
		     : arckfs_new_file("[arckfs-keeper]", &keeper_operations, keeper);
	if (!IS_ERR(file))
		return install(file);
	end_keeper(keeper);
	return PTR_ERR(file);
}
