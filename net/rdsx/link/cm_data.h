/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _RDSX_CM_DATA_H
#define _RDSX_CM_DATA_H

#include <linux/types.h>

/* The most private data that every fabric carries in a request. */
#define RDSX_CM_DATA_MAX	56

/**
 * struct rdsx_cm_data - the private data of a connect request or accept, and local link options
 * @len: of @bytes
 * @bytes: its private data
 * @deep_rings: the peer is expected to send without credits
 * @small_frames: take no frame that would need adjacent pages
 * @small_packets: the path has lost long packets, so use an MTU that every Ethernet carries
 * @adapter_atomics: the peer cannot ask the CPU for an atomic, so the QP allows them
 * @peer: the number by which regions know the peer
 * @vector: picks the link's poller
 *
 * The last six are not sent, and are set only in our own requests and accepts.
 */
struct rdsx_cm_data {
	u8 len;
	u8 bytes[RDSX_CM_DATA_MAX];
	bool deep_rings;
	bool small_frames;
	bool small_packets;
	bool adapter_atomics;
	u32 peer;
	u32 vector;
};

#endif
