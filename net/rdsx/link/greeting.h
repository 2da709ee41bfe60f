/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _RDSX_GREETING_H
#define _RDSX_GREETING_H

#include <linux/types.h>

/* The most private data that every fabric carries in a request. */
#define RDSX_GREETING_MAX	56

/**
 * struct rdsx_greeting - a request or an accept
 * @len: of @bytes
 * @bytes: its private data
 * @deep_rings: in one of ours, the peer is expected to send without credits
 */
struct rdsx_greeting {
	u8 len;
	u8 bytes[RDSX_GREETING_MAX];
	bool deep_rings;
};

#endif
