/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_FILE_H
#define RDSX_NODE_FILE_H

#include "rdsx.h"

struct file_text {
	char text[128];
};

/* A short file of sysfs or /proc, without its last newline. Empty if it cannot be read. */
PRINTF(1, 2) struct file_text file_read(const char *path_fmt, ...);

#endif
