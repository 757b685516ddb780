/*
 * Shares. Each has a page of its own, so that a client can write the offsets of its own files and
 * no others. A keeper is a descriptor that holds some across a fork or an exec.
 */
#include <linux/file.h>
#include <linux/sort.h>

#include "controller/kernel/compat.h"
#include "controller/kernel/kernel.h"

struct keeper {
	struct arckfs_platform *pool; /* null until it keeps its shares */
	struct arckfs_user *payer;
	u32 count;
	u32 shares[];
};

/* Its page is charged to no client, since it outlasts them. The limit on shares bounds those. */
bool arckfs_share_give(struct arckfs_platform *pool, uint32_t number, uint32_t share)
{
	struct arckfs_given_share *given = &pool->shares[share];
	struct arckfs_client *client = arckfs_client_at(pool, number);
	struct arckfs_gift *gift;

	if (arckfs_share_given(pool, number, share))
		return true;
	if (!given->page) {
		given->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
		if (!given->page)
			return false;
		memcpy(page_address(given->page), &pool->sharing->shares[share],
		       sizeof(struct arckfs_share));
	}
	gift = arckfs_alloc_for(client, sizeof(*gift), GFP_KERNEL);
	if (!gift)
		return false;
	gift->client = client;
	gift->page = given->page;
	if (arckfs_view_add_share(&client->view, share, gift)) {
		kfree(gift);
		return false;
	}
	hlist_add_head(&gift->in_share, &given->gifts);
	return true;
}

bool arckfs_share_given(struct arckfs_platform *pool, uint32_t number, uint32_t share)
{
	struct arckfs_client *client = arckfs_client_at(pool, number);

	return client && xa_load(&client->view.shares, share);
}

void arckfs_unlink_gifts(struct arckfs_client *client)
{
	struct arckfs_gift *gift;
	unsigned long share;

	xa_for_each(&client->view.shares, share, gift) hlist_del(&gift->in_share);
}

void arckfs_share_freed(struct arckfs_platform *pool, uint32_t share)
{
	struct arckfs_given_share *given = &pool->shares[share];
	struct arckfs_gift *gift;
	struct hlist_node *next;

	hlist_for_each_entry_safe(gift, next, &given->gifts, in_share)
	{
		arckfs_view_remove_share(&gift->client->view, share);
		hlist_del(&gift->in_share);
		kfree(gift);
		cond_resched();
	}
	if (given->page)
		__free_page(given->page);
	given->page = NULL;
}

bool arckfs_share_kept(struct arckfs_platform *pool, uint32_t share)
{
	return atomic_read(&pool->shares[share].keepers);
}

static void count_shares(const struct keeper *keeper, int change)
{
	for (u32 i = 0; i < keeper->count; i++)
		atomic_add(change, &keeper->pool->shares[keeper->shares[i]].keepers);
}

static void end_keeper(struct keeper *keeper)
{
	struct arckfs_platform *pool = keeper->pool;

	if (pool) {
		count_shares(keeper, -1);
		arckfs_uncount_keeper(pool, keeper->payer);
		arckfs_report_closed_keeper(pool);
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

static int compare_shares(const void *one, const void *other)
{
	const u32 left = *(const u32 *)one, right = *(const u32 *)other;

	return (left > right) - (left < right);
}

/* Each once, so that no count of keepers can overflow. */
static int read_shares(struct keeper *keeper, const struct arckfs_keeping *keeping)
{
	u32 *shares = keeper->shares;

	if (copy_from_user(shares, u64_to_user_ptr(keeping->shares),
			   keeping->count * sizeof(*shares)))
		return -EFAULT;
	sort(shares, keeping->count, sizeof(*shares), compare_shares, NULL);
	for (u32 i = 0; i < keeping->count; i++) {
		if (shares[i] >= ARCKFS_MAX_SHARES)
			return -EINVAL;
		if (!keeper->count || shares[keeper->count - 1] != shares[i])
			shares[keeper->count++] = shares[i];
	}
	return 0;
}

/* Under the pool's lock, so that no share is freed meanwhile. */
static int keep_shares(struct keeper *keeper, struct arckfs_client *client)
{
	for (u32 i = 0; i < keeper->count; i++)
		if (!xa_load(&client->view.shares, keeper->shares[i]))
			return -EBADF;
	if (READ_ONCE(client->dead))
		return -ENXIO;
	kref_get(&client->pool->refs);
	keeper->pool = client->pool;
	count_shares(keeper, 1);
	return 0;
}

static int enlist(struct keeper *keeper, struct arckfs_client *client)
{
	struct arckfs_platform *pool = client->pool;
	int error;

	keeper->payer = arckfs_count_keeper(pool);
	if (IS_ERR(keeper->payer))
		return PTR_ERR(keeper->payer);
	error = mutex_lock_killable(&pool->lock);
	if (!error) {
		error = keep_shares(keeper, client);
		mutex_unlock(&pool->lock);
	}
	if (error)
		arckfs_uncount_keeper(pool, keeper->payer);
	return error;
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
	struct keeper *keeper;
	struct file *file;
	int error;

	if (keeping->count > ARCKFS_MAX_OPENS)
		return -EINVAL;
	keeper = kvzalloc(struct_size(keeper, shares, keeping->count), GFP_KERNEL_ACCOUNT);
	if (!keeper)
		return -ENOMEM;
	error = read_shares(keeper, keeping) ?: enlist(keeper, client);
	file = error ? ERR_PTR(error)
		     : arckfs_new_file("[arckfs-keeper]", &keeper_operations, keeper);
	if (!IS_ERR(file))
		return install(file);
	end_keeper(keeper);
	return PTR_ERR(file);
}
