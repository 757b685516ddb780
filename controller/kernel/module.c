/* The module's life, and the control node through which a verifier starts and stops a pool. */
#include <linux/file.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>

#include "controller/kernel/kernel.h"

#define CREATE_TRACE_POINTS
#include "controller/kernel/trace.h"

static int init_context(struct fs_context *context)
{
	return init_pseudo(context, lower_32_bits(ARCKFS_MAGIC)) ? 0 : -ENOMEM;
}

static struct file_system_type pseudo_type = {
	.owner = THIS_MODULE,
	.name = "arckfs",
	.init_fs_context = init_context,
	.kill_sb = kill_anon_super,
};

/* Mounted only while it has files, since a mount keeps the module loaded. */
static struct vfsmount *pseudo_mount;
static int pseudo_files;

void arckfs_file_released(void)
{
	simple_release_fs(&pseudo_mount, &pseudo_files);
}

struct file *arckfs_new_file(const char *name, const struct file_operations *operations, void *data)
{
	const int error = simple_pin_fs(&pseudo_type, &pseudo_mount, &pseudo_files);
	struct inode *inode;
	struct file *file;

	if (error)
		return ERR_PTR(error);
	inode = alloc_anon_inode(pseudo_mount->mnt_sb);
	file = IS_ERR(inode) ? ERR_CAST(inode)
			     : alloc_file_pseudo(inode, pseudo_mount, name, O_RDWR, operations);
	if (IS_ERR(file)) {
		if (!IS_ERR(inode))
			iput(inode);
		arckfs_file_released();
		return file;
	}
	__module_get(THIS_MODULE); /* the file's release drops this */
	file->private_data = data;
	return file;
}

static void leave_pool(struct arckfs_platform *pool)
{
	arckfs_link_detach(pool);
	arckfs_put_pool(pool);
}

static long serve(struct file *file, const void __user *argument)
{
	struct arckfs_serving *serving = memdup_user(argument, sizeof(*serving));
	struct arckfs_platform *pool;

	if (IS_ERR(serving))
		return PTR_ERR(serving);
	pool = arckfs_serve_pool(serving);
	kfree(serving);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	if (!cmpxchg(&file->private_data, NULL, pool))
		return 0;
	leave_pool(pool);
	return -EISCONN;
}

static long control_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct arckfs_platform *pool = smp_load_acquire(&file->private_data);
	void __user *address = (void __user *)argument;

	/* At each call, since a descriptor can be passed on. */
	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	switch (command) {
	case ARCKFS_IOC_SERVE:
		return serve(file, address);
	case ARCKFS_IOC_STOP:
	case ARCKFS_IOC_STOP_UNSERVED:
		return arckfs_stop_pool(new_decode_dev(argument), command != ARCKFS_IOC_STOP);
	case ARCKFS_IOC_NEXT:
		return pool ? arckfs_link_next(pool, address) : -ENOTCONN;
	case ARCKFS_IOC_RESERVE:
		return pool ? arckfs_link_reserve(pool, address) : -ENOTCONN;
	case ARCKFS_IOC_COMMIT:
		return pool ? arckfs_link_commit(pool, address) : -ENOTCONN;
	case ARCKFS_IOC_ANSWER:
		return pool ? arckfs_link_answer(pool, address) : -ENOTCONN;
	default:
		return -ENOTTY;
	}
}

static int control_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return 0;
}

static int control_release(struct inode *inode, struct file *file)
{
	if (file->private_data)
		leave_pool(file->private_data);
	return 0;
}

static const struct file_operations control_operations = {
	.owner = THIS_MODULE,
	.open = control_open,
	.release = control_release,
	.unlocked_ioctl = control_ioctl,
};

static struct miscdevice control_node = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = ARCKFS_CONTROL_NODE,
	.fops = &control_operations,
	.mode = 0600,
};

static int __init arckfs_init(void)
{
	int error;

	BUILD_BUG_ON(PAGE_SIZE != ARCKFS_PAGE_BYTES || NGROUPS_MAX > ARCKFS_MAX_GROUPS);
	arckfs_watch_poison();
	error = misc_register(&control_node);
	if (error)
		arckfs_unwatch_poison();
	return error;
}

/* Each client, keeper and verifier has a file that holds the module, so any pool left is unused. */
static void __exit arckfs_exit(void)
{
	misc_deregister(&control_node);
	arckfs_remove_pools();
	arckfs_unwatch_devices();
	arckfs_unwatch_poison();
}

module_init(arckfs_init);
module_exit(arckfs_exit);
MODULE_DESCRIPTION("The kernel controller of ArckFS");
MODULE_LICENSE("Dual MIT/GPL");
