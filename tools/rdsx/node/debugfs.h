/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_DEBUGFS_H
#define RDSX_NODE_DEBUGFS_H

#include "record.h"

/* Adds a record for each line of one of rdsx's files. These two set errno, and no error. */
bool debugfs_read(const char *name, struct records *list);
bool debugfs_write(const char *name, const char *text);
/* What an @err from either means, and what to do about it. */
const char *debugfs_explain(int err);

#endif
