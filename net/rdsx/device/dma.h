/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DMA mappings whose memory may outlive the adapter. Each is listed with its device, which takes
 * it away when it goes. There is a list for each CPU, and no lock is held while one is made.
 */
#ifndef _RDSX_DEVICE_DMA_H
#define _RDSX_DEVICE_DMA_H

#include <linux/list.h>
#include <linux/spinlock.h>

struct rdsx_device;

struct rdsx_dma_list {
	spinlock_t lock; /* innermost; bottom halves off */
	struct list_head mappings;
};

/**
 * struct rdsx_dma - the record of one mapping, inside whatever is mapped
 * @device: what it is mapped for, or NULL
 * @list: where it is listed
 * @node: in @list
 * @unmap: undoes the mapping. Must not sleep
 */
struct rdsx_dma {
	struct rdsx_device *device;
	struct rdsx_dma_list *list;
	struct list_head node;
	void (*unmap)(struct rdsx_dma *dma, struct rdsx_device *device);
};

static inline struct rdsx_device *rdsx_dma_device(const struct rdsx_dma *dma)
{
	return smp_load_acquire(&dma->device); /* pairs with the stores in dma.c */
}

void rdsx_dma_add(struct rdsx_dma *dma, struct rdsx_device *device,
		  void (*unmap)(struct rdsx_dma *dma, struct rdsx_device *device));
void rdsx_dma_remove(struct rdsx_dma *dma);
int rdsx_dma_lists_create(struct rdsx_device *device);
void rdsx_dma_lists_destroy(struct rdsx_device *device);

#endif
