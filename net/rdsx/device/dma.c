// SPDX-License-Identifier: GPL-2.0-only
/* See dma.h. */
#include "device/device.h"
#include "device/dma.h"

/*
 * Records a mapping that the caller has just made. The caller is attached to @device, or is under
 * RCU since a time when somebody was. Does not sleep.
 */
void rdsx_dma_add(struct rdsx_dma *dma, struct rdsx_device *device,
		  void (*unmap)(struct rdsx_dma *dma, struct rdsx_device *device))
{
	dma->list = raw_cpu_ptr(device->dma_lists);
	dma->unmap = unmap;
	spin_lock_bh(&dma->list->lock);
	list_add(&dma->node, &dma->list->mappings);
	smp_store_release(&dma->device, device); /* pairs with rdsx_dma_device() */
	spin_unlock_bh(&dma->list->lock);
}

/* Undoes the mapping of @dma, if it still has one. No adapter may be using it. Does not sleep. */
void rdsx_dma_remove(struct rdsx_dma *dma)
{
	struct rdsx_device *device;

	rcu_read_lock();
	if (!rdsx_dma_device(dma))
		goto unlock;

	spin_lock_bh(&dma->list->lock);
	device = dma->device;
	if (device) {
		list_del(&dma->node);
		WRITE_ONCE(dma->device, NULL);
	}
	spin_unlock_bh(&dma->list->lock);
	if (device)
		dma->unmap(dma, device);
unlock:
	rcu_read_unlock();
}

/* For a new @device. Sleeps. Returns 0 or -ENOMEM. */
int rdsx_dma_lists_create(struct rdsx_device *device)
{
	int cpu;

	device->dma_lists = alloc_percpu(struct rdsx_dma_list);
	if (!device->dma_lists)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct rdsx_dma_list *list = per_cpu_ptr(device->dma_lists, cpu);

		spin_lock_init(&list->lock);
		INIT_LIST_HEAD(&list->mappings);
	}
	return 0;
}

static bool rdsx_dma_remove_first(struct rdsx_dma_list *list)
{
	struct rdsx_dma *dma;

	spin_lock_bh(&list->lock);
	dma = list_first_entry_or_null(&list->mappings, struct rdsx_dma, node);
	if (dma) {
		dma->unmap(dma, dma->device);
		list_del(&dma->node);
		/* Its owner may now free it. Pairs with rdsx_dma_device(). */
		smp_store_release(&dma->device, NULL);
	}
	spin_unlock_bh(&list->lock);
	return dma;
}

/*
 * Undoes every mapping of @device, whose last user left an RCU grace period ago. The memory stays
 * with its owners, so queued and unread messages survive. Sleeps.
 */
void rdsx_dma_lists_destroy(struct rdsx_device *device)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		while (rdsx_dma_remove_first(per_cpu_ptr(device->dma_lists, cpu)))
			cond_resched();
	}
	synchronize_rcu_expedited(); /* for rdsx_dma_remove() */
	free_percpu(device->dma_lists);
}
