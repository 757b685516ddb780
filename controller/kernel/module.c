/* The module's life, and the control node through which a verifier starts and stops a pool. */
#include <linux/file.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>

#include "controller/kernel/kernel.h"

#define CREATE_TRACE_POINTS
#include "controller/kernel/trace.h"

static int init_context(struct fs_context *context)
{
	return init_pseudo(context, (u32)ARCKFS_MAGIC) ? 0 : -ENOMEM;
}

/* It has no owner, or its one mount would keep the module loaded. */
static struct file_system_type pseudo_type = {
	.name = "arckfs",
	.init_fs_context = init_context,
	.kill_sb = kill_anon_super,
};

static struct vfsmount *pseudo_mount;

struct file *arckfs_new_file(const char *name, const struct file_operations *operations, void *data)
{
	struct inode *inode = alloc_anon_inode(pseudo_mount->mnt_sb);
	struct file *file;

	if (IS_ERR(inode))
		return ERR_CAST(inode);
	file = alloc_file_pseudo(inode, pseudo_mount, name, O_RDWR, operations);
	if (IS_ERR(file)) {
		iput(inode);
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
		return arckfs_stop_pool(new_decode_dev(argument));
	case ARCKFS_IOC_NEXT:
		return pool ? arckfs_link_next(pool, address) : -ENOTCONN;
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
	pseudo_mount = kern_mount(&pseudo_type);
	if (IS_ERR(pseudo_mount))
		return PTR_ERR(pseudo_mount);
	error = misc_register(&control_node);
	if (error)
		kern_unmount(pseudo_mount);
	return error;
}

/* Each client, keeper and verifier has a file that holds the module, so any pool left is unused. */
static void __exit arckfs_exit(void)
{
	misc_deregister(&control_node);
	arckfs_remove_pools();
	kern_unmount(pseudo_mount);
}

module_init(arckfs_init);
module_exit(arckfs_exit);
MODULE_DESCRIPTION("The kernel controller of ArckFS");
MODULE_LICENSE("Dual MIT/GPL");
