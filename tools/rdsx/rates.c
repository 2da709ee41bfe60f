// SPDX-License-Identifier: GPL-2.0-only
/* What the connections to each peer did between two samples. */
#include <stdio.h>
#include <string.h>

#include "node/node.h"
#include "rates.h"

static const struct rate {
	const char *key;
	const char *total;	/* the connection's running total */
	const char *sequence;	/* what stands in for it without debugfs */
	double unit;
} rates[] = {
	{ "tx_per_s", "tx_messages", "next_tx", 1 },
	{ "rx_per_s", "rx_messages", "next_rx", 1 },
	{ "tx_kib_per_s", "tx_bytes", NULL, 1024 },
	{ "rx_kib_per_s", "rx_bytes", NULL, 1024 },
	{ "resends_per_s", "resends", NULL, 1 },
	{ "congested_sends_per_s", "congested_sends", NULL, 1 },
};

/* A total starts at 0 with its connection. A sequence number may start anywhere. */
static void rates_add_growth(struct record *peer, const struct rate *rate,
			     const struct record *old, const struct record *conn)
{
	const char *key = record_get(conn, rate->total) ? rate->total : rate->sequence;
	u64 growth, value;

	if (!key || !record_get(conn, key))
		return;
	value = record_number(conn, key);
	if (old && record_get(old, key) && value >= record_number(old, key))
		growth = value - record_number(old, key);
	else
		growth = key == rate->total ? value : 0;
	record_count(peer, rate->key, growth);
}

static void rates_keep_largest(struct record *peer, const struct record *conn, const char *key)
{
	if (record_get(conn, key) && record_number(conn, key) >= record_number(peer, key))
		record_set(peer, key, record_get(conn, key));
}

/* A peer shows the state of its worst connection. An idle one is merely not needed. */
static int rates_concern(const char *state)
{
	if (!*state || !strcmp(state, "idle"))
		return 0;
	return strcmp(state, "up") ? 2 : 1;
}

static void rates_add_conn(struct record *peer, const struct record *old, const struct record *conn)
{
	if (rates_concern(record_text(conn, "state")) >= rates_concern(record_text(peer, "state")))
		record_set(peer, "state", record_get(conn, "state"));
	record_count(peer, "connections", 1);
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		rates_add_growth(peer, &rates[i], old, conn);
	if (record_get(conn, "backlog"))
		record_count(peer, "queued_bytes",
			     record_number(conn, "backlog") + record_number(conn, "unacked"));
	rates_keep_largest(peer, conn, "rtt_us");
	rates_keep_largest(peer, conn, "peer_congested");
	rates_keep_largest(peer, conn, "stalled");
}

/* Turns the amounts into rates, and gives the peer a "rank" that is lower the more it moved. */
static void rates_divide(struct record *peer, double seconds)
{
	u64 moved = record_number(peer, "tx_per_s") + record_number(peer, "rx_per_s");

	record_set_number(peer, "rank", UINT64_MAX - moved);
	for (const struct rate *rate = rates; rate < rates + ARRAY_SIZE(rates); rate++) {
		char text[48];

		if (!record_get(peer, rate->key))
			continue;
		snprintf(text, sizeof(text), "%f",
			 record_number(peer, rate->key) / rate->unit / seconds);
		record_set(peer, rate->key, text);
	}
}

void rates_by_peer(const struct records *before, const struct records *now, double seconds,
		   struct records *peers)
{
	struct record *peer = NULL;

	for (size_t i = 0; i < now->count; i++) {
		const struct record *conn = &now->rows[i];

		if (!peer || record_compare(peer, conn, KEYS("peer"))) {
			peer = records_add(peers);
			record_add(peer, "peer", record_get(conn, "peer"));
		}
		rates_add_conn(peer, records_find(before, conn, CONN_KEYS), conn);
	}
	for (size_t i = 0; i < peers->count; i++)
		rates_divide(&peers->rows[i], seconds);
	records_sort(peers, KEYS("rank"));
}
