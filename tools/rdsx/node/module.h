/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_MODULE_H
#define RDSX_NODE_MODULE_H

enum module {
	MODULE_NONE,
	MODULE_RDSX,
	MODULE_IN_TREE,
	MODULE_UNKNOWN,		/* there may be one, but sysfs does not say which */
};

/* Which module serves AF_RDS. Asking does not make the kernel load one. */
enum module module_loaded(void);
/* "none", "rdsx", "rds" or "unknown". */
const char *module_name(enum module module);

#endif
