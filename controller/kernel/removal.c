/*
 * Lets go of a DAX device that is being unbound. Its driver waits for ever for the page map that a
 * pool holds, and offers no callback; but its bus says beforehand that the driver is leaving.
 */
#include <linux/cdev.h>
#include <linux/dax.h>
#include <linux/delay.h>
#include <linux/device.h>

#include "controller/kernel/kernel.h"

enum {
	LOCK_TRIES = 100,
	LOCK_RETRY_MS = 10,
};

/* Set under the lock of the list of pools. */
static typeof_member(struct device, bus) dax_bus;

static struct device *device_of(const struct file *file)
{
	return kobj_to_dev(file_inode(file)->i_cdev->kobj.parent);
}

static void abandon_if_on(struct arckfs_platform *pool, void *device)
{
	for (u32 i = 0; i < pool->tables.geometry.region_count; i++) {
		if (device_of(pool->medium.regions[i].file) != device)
			continue;
		pr_err("%s: %s is being removed; stopping the pool\n", pool->name,
		       dev_name(device));
		arckfs_abandon_pool(pool, -ENODEV);
		return;
	}
}

static int on_bus_event(struct notifier_block *block, unsigned long event, void *device)
{
	if (event == BUS_NOTIFY_UNBIND_DRIVER)
		arckfs_for_each_pool(abandon_if_on, device);
	return NOTIFY_DONE;
}

static struct notifier_block bus_listener = {.notifier_call = on_bus_event};

/* The bus may be in a module, which a reference to one of its symbols keeps loaded. */
static int listen_to_bus_of(struct device *device)
{
	int error;

	if (!symbol_get(dax_alive))
		return -ENODEV;
	error = bus_register_notifier(device->bus, &bus_listener);
	if (error)
		symbol_put(dax_alive);
	else
		dax_bus = device->bus;
	return error;
}

int arckfs_watch_device(const struct file *file)
{
	struct device *device = device_of(file);
	const int error = dax_bus ? 0 : listen_to_bus_of(device);

	if (error)
		return error;
	/* An unbinding holds this lock throughout, and may be waiting for the caller's. */
	for (u32 tries = 0; tries < LOCK_TRIES; tries++) {
		if (device_trylock(device)) {
			device_unlock(device);
			return 0;
		}
		msleep(LOCK_RETRY_MS);
	}
	return -EBUSY;
}

void arckfs_unwatch_devices(void)
{
	if (!dax_bus)
		return;
	bus_unregister_notifier(dax_bus, &bus_listener);
	symbol_put(dax_alive);
}
