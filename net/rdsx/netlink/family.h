/* SPDX-License-Identifier: GPL-2.0-only */
/* The generic netlink family. Documentation/netlink/specs/rdsx.yaml describes it. */
#ifndef _RDSX_NETLINK_FAMILY_H
#define _RDSX_NETLINK_FAMILY_H

int rdsx_nl_init(void);
void rdsx_nl_end_load(int err);
void rdsx_nl_exit(void);

#endif
