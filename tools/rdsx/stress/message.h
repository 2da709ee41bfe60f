/* SPDX-License-Identifier: GPL-2.0-only */
/* The datagrams of rdsx stress. A change here needs a new CONTROL_VERSION. */
#ifndef RDSX_STRESS_MESSAGE_H
#define RDSX_STRESS_MESSAGE_H

#include <linux/types.h>

enum message_type {
	MESSAGE_REQUEST = 1,
	MESSAGE_ACK,
	MESSAGE_READING,	/* rides behind an unfenced READ; the ack follows later */
};

/* The receiver can predict every field but the type. With -v a pattern follows. */
struct header {
	__be32 run;
	__be32 seq;	/* counts all datagrams from one task to another */
	__be32 request;	/* the request that this is, or answers */
	__be16 to_port;
	__be16 type;
};

#endif
