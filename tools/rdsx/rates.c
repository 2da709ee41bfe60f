// SPDX-License-Identifier: GPL-2.0-only
/* What the connections to each peer did between two samples. */
#include <stdio.h>
#include <string.h>

#include "node/node.h"
#include "rates.h"

#define RATE_IMPOSSIBLE	1e8	/* datagrams per second on one connection */

static const struct rate {
	const char *key;
	const char *total;	/* the connection's running total */
	const char *sequence;	/* what stands in for it without netlink */
	double unit;
} rates[] = {
	{ "tx_per_s", "tx_messages", "next_tx", 1 },
	{ "rx_per_s", "rx_messages", "next_rx", 1 },
	{ "tx_kib_per_s", "tx_bytes", NULL, 1024 },
	{ "rx_kib_per_s", "rx_bytes", NULL, 1024 },
	{ "resends_per_s", "resends", NULL, 1 },
	{ "congested_sends_per_s", "congested_sends", NULL, 1 },
	{ "rdma_per_s", "rdma_ops", NULL, 1 },
	{ "rdma_read_kib_per_s", "rdma_read_bytes", NULL, 1024 },
	{ "rdma_write_kib_per_s", "rdma_write_bytes", NULL, 1024 },
	{ "rdma_failures_per_s", "rdma_failures", NULL, 1 },
};

/* A total starts at 0 with its connection. */
static u64 rates_total_growth(const struct record *old, const struct record *conn, const char *key)
{
	u64 before = old ? record_number(old, key) : 0, now = record_number(conn, key);

	return now >= before ? now - before : now;
}

/* A sequence number starts anywhere, and again when a connection is new or its peer restarts. */
static u64 rates_sequence_growth(const struct record *old, const struct record *conn,
				 const char *key, double seconds)
{
	u64 growth;

	if (!old || !record_is(old, "state", "up"))
		return 0;
	growth = record_number(conn, key) - record_number(old, key);
	return growth < RATE_IMPOSSIBLE * seconds ? growth : 0;
}

static void rates_keep_largest(struct record *peer, const struct record *conn, const char *key)
{
	if (record_find(conn, key) && record_number(conn, key) >= record_number(peer, key))
		record_set_number(peer, key, record_number(conn, key));
}

/* A peer shows the state of its worst connection. An idle one is merely not needed. */
static int rates_concern(const char *state)
{
	if (!*state || !strcmp(state, "idle"))
		return 0;
	return strcmp(state, "up") ? 2 : 1;
}

static void rates_add_conn(struct record *peer, const struct record *old, const struct record *conn,
			   double seconds)
{
	if (rates_concern(record_text(conn, "state")) >= rates_concern(record_text(peer, "state")))
		record_set(peer, "state", record_get(conn, "state"));
	record_count(peer, "connections", 1);
	for (const struct rate *rate = rates; rate < rates + ARRAY_SIZE(rates); rate++) {
		if (record_find(conn, rate->total))
			record_count(peer, rate->key, rates_total_growth(old, conn, rate->total));
		else if (rate->sequence)
			record_count(peer, rate->key,
				     rates_sequence_growth(old, conn, rate->sequence, seconds));
	}
	if (record_find(conn, "flows"))
		record_count(peer, "flows", record_number(conn, "flows"));
	if (record_find(conn, "backlog"))
		record_count(peer, "queued_bytes",
			     record_number(conn, "backlog") + record_number(conn, "unacked"));
	rates_keep_largest(peer, conn, "rtt_us");
	rates_keep_largest(peer, conn, "peer_congested");
	rates_keep_largest(peer, conn, "stalled");
}

/* Turns the amounts into rates, and gives the peer a "rank" that is lower the more it moved. */
static void rates_divide(struct record *peer, double seconds)
{
	u64 moved = record_number(peer, "tx_per_s") + record_number(peer, "rx_per_s") +
		    record_number(peer, "rdma_per_s");

	record_set_number(peer, "rank", UINT64_MAX - moved);
	for (const struct rate *rate = rates; rate < rates + ARRAY_SIZE(rates); rate++) {
		char text[48];

		if (!record_number(peer, rate->key))
			continue;
		snprintf(text, sizeof(text), "%f",
			 record_number(peer, rate->key) / rate->unit / seconds);
		record_set(peer, rate->key, text);
	}
}

/* The lists are sorted by @keys, which begin with the @row_keys that the members of a row share. */
static void rates_by(const char *const *row_keys, const char *const *keys,
		     const struct records *before, const struct records *now, double seconds,
		     struct records *peers)
{
	const struct record *old = before->rows, *end = old + before->count;
	struct record *peer = NULL;

	for (size_t i = 0; i < now->count; i++) {
		const struct record *conn = &now->rows[i];
		int order = 1;

		if (!peer || record_compare(conn - 1, conn, row_keys)) {
			peer = records_add(peers);
			for (const char *const *key = row_keys; *key; key++)
				record_add(peer, *key, record_get(conn, *key));
		}
		while (old < end && (order = record_compare(old, conn, keys)) < 0)
			old++;
		rates_add_conn(peer, order ? NULL : old, conn, seconds);
	}
	for (size_t i = 0; i < peers->count; i++)
		rates_divide(&peers->rows[i], seconds);
	records_sort(peers, KEYS("rank"));
}

void rates_by_peer(const struct records *before, const struct records *now, double seconds,
		   struct records *peers)
{
	rates_by(KEYS("peer"), CONN_KEYS, before, now, seconds, peers);
}

void rates_by_flow(const struct records *before, const struct records *now, double seconds,
		   struct records *flows)
{
	rates_by(FLOW_KEYS, FLOW_KEYS, before, now, seconds, flows);
}
