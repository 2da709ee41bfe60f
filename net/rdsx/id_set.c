// SPDX-License-Identifier: GPL-2.0-only
/* See id_set.h. */
#include "id_set.h"

/**
 * rdsx_id_set_add - add a number, unless it is there
 * @set: the set
 * @id: the number, which is not 0, and for which @alive must be true from now until its object ends
 * @alive: whether a number still stands for an object. Called under the set's spinlock.
 *	NULL if the numbers are so few that none need be dropped
 * @context: for @alive
 *
 * Context: process; may sleep. Callers need not be serialised.
 * Return: 0 or -ENOMEM.
 */
int rdsx_id_set_add(struct rdsx_id_set *set, unsigned long id,
		    bool (*alive)(void *context, unsigned long id), void *context)
{
	int err = 0, i;

	xa_lock(&set->ids);
	if (rdsx_id_set_has(set, id))
		goto unlock;
	for (i = 0; alive && i < 2; i++) {
		if (!rdsx_id_set_next(set, &set->next_to_check))
			set->next_to_check = 0;
		if (!alive(context, set->next_to_check))
			__xa_erase(&set->ids, set->next_to_check);
	}
	err = xa_err(__xa_store(&set->ids, id, xa_mk_value(0), GFP_KERNEL_ACCOUNT));
unlock:
	xa_unlock(&set->ids);
	return err;
}
