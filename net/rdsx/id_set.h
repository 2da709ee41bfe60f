/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The numbers of objects that somebody has had to do with, so that it can later visit those and
 * not all. It holds no reference, and a number may outlive its object. Adding one drops up to two
 * that have, so a set stays within twice the size of its live part.
 */
#ifndef _RDSX_ID_SET_H
#define _RDSX_ID_SET_H

#include <linux/xarray.h>

struct rdsx_id_set {
	struct xarray ids;
	unsigned long next_to_check;
};

static inline void rdsx_id_set_init(struct rdsx_id_set *set)
{
	xa_init_flags(&set->ids, XA_FLAGS_ACCOUNT);
}

static inline void rdsx_id_set_destroy(struct rdsx_id_set *set)
{
	xa_destroy(&set->ids);
}

static inline bool rdsx_id_set_has(struct rdsx_id_set *set, unsigned long id)
{
	return xa_load(&set->ids, id);
}

/* Returns whether @id was there. Process context. */
static inline bool rdsx_id_set_remove(struct rdsx_id_set *set, unsigned long id)
{
	return xa_erase(&set->ids, id);
}

/* Moves *@id to the next higher number in @set, if there is one. Needs no lock. */
static inline bool rdsx_id_set_next(struct rdsx_id_set *set, unsigned long *id)
{
	return xa_find_after(&set->ids, id, ULONG_MAX, XA_PRESENT);
}

int rdsx_id_set_add(struct rdsx_id_set *set, unsigned long id,
		    bool (*alive)(void *context, unsigned long id), void *context);

#endif
