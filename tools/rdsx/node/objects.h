/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_OBJECTS_H
#define RDSX_NODE_OBJECTS_H

#include "netlink.h"
#include "record.h"

/*
 * Fills the empty @record from a reply or an event of the module. An attribute's key is its name
 * in the spec, with underscores. Commands and attributes of a later module are passed over.
 */
void object_read(const struct nlmsghdr *message, struct record *record);

#endif
