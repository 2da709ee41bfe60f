/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_OPTIONS_H
#define RDSX_STRESS_OPTIONS_H

#include "rdsx.h"

enum rdma_mode {
	MODE_BOTH,
	MODE_READ,
	MODE_WRITE,
};

/* Every member is a u64 or a string, so that one table in options.c can describe them. */
struct options {
	/* Each side's own. */
	const char *local_name, *peer_name;
	u64 port, connect_retries, summary_only, report_cpu, json, ring, reset, help;

	/* Chosen by the active side and handed to the passive one. */
	u64 tasks, depth, req_bytes, ack_bytes, seconds, timeout, tos, one_way, verify, async;
	u64 rdma_bytes, rdma_buffers, rdma_mode, rdma_alignment;
	u64 use_once, use_get_mr, cache_mrs, use_fence, use_notifier;
};

int options_parse(struct options *opts, int argc, char **argv);
void options_usage(void);
/* The shared options as "name=value ..." and back. Decoding checks them and edits @text. */
void options_encode(const struct options *opts, char *text, size_t size);
int options_decode(struct options *opts, char *text);
void options_json(const struct options *opts);

#endif
