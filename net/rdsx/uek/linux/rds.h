/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hides the linux/rds.h of Oracle's UEK, which has another socket ABI. That distribution's
 * C library comes with the mainline header. compat.mk says when this one is used.
 */
#include "/usr/include/linux/rds.h"
