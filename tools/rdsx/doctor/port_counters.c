// SPDX-License-Identifier: GPL-2.0-only
/* What adapters count of loss and congestion, under each driver's names. */
#include <stdlib.h>
#include <string.h>

#include "interface.h"
#include "node/file.h"
#include "port_counters.h"

static const struct {
	const char *file;
	enum port_event event;
} port_counters[] = {
	/* Any InfiniBand port, and some others. */
	{ "counters/port_xmit_wait", PORT_PAUSE },
	{ "counters/port_xmit_packets", PORT_PACKET },
	{ "counters/port_rcv_packets", PORT_PACKET },
	/* rxe */
	{ "hw_counters/out_of_seq_request", PORT_GAP },
	{ "hw_counters/rcvd_seq_err", PORT_GAP },
	{ "hw_counters/completer_retry_err", PORT_RETRY },
	{ "hw_counters/sent_pkts", PORT_PACKET },
	{ "hw_counters/rcvd_pkts", PORT_PACKET },
	/* mlx5 */
	{ "hw_counters/out_of_sequence", PORT_GAP },
	{ "hw_counters/packet_seq_err", PORT_GAP },
	{ "hw_counters/implied_nak_seq_err", PORT_GAP },
	{ "hw_counters/local_ack_timeout_err", PORT_RETRY },
	{ "hw_counters/roce_adp_retrans", PORT_RETRY },
	{ "hw_counters/np_ecn_marked_roce_packets", PORT_CONGESTION },
	{ "hw_counters/rp_cnp_handled", PORT_CONGESTION },
	/* mlx4 */
	{ "hw_counters/rq_num_oos", PORT_GAP },
	{ "hw_counters/sq_num_oos", PORT_GAP },
	/* bnxt_re */
	{ "hw_counters/oos_drop_count", PORT_GAP },
	{ "hw_counters/seq_err_naks_rcvd", PORT_GAP },
	{ "hw_counters/to_retransmits", PORT_RETRY },
	{ "hw_counters/rx_ecn_marked_pkts", PORT_CONGESTION },
	{ "hw_counters/rx_cnp_pkts", PORT_CONGESTION },
	{ "hw_counters/tx_pkts", PORT_PACKET },
	{ "hw_counters/rx_pkts", PORT_PACKET },
	/* irdma */
	{ "hw_counters/tcpRetransSegs", PORT_RETRY },
	{ "hw_counters/RxECNMrkd", PORT_CONGESTION },
	{ "hw_counters/cnpHandled", PORT_CONGESTION },
};

static void port_counters_add(struct records *list, const struct record *port, const char *name,
			      enum port_event event, u64 value)
{
	struct record *counter = records_add(list);

	record_add(counter, "sysfs", record_get(port, "sysfs"));
	record_add(counter, "name", name);
	record_add_number(counter, "event", event);
	record_add_number(counter, "value", value);
}

/* As rx_pause_ctrl_phy, rx_prio3_pause, rx_pfc_frames or rx_priority_3_xoff.nic. */
static bool port_counters_is_pause(const char *name)
{
	return strstr(name, "rx") && !strstr(name, "duration") && !strstr(name, "transition") &&
	       (strstr(name, "pause") || strstr(name, "pfc") || strstr(name, "xoff"));
}

/* Pause frames are counted by the Ethernet driver. */
static void port_counters_add_pauses(struct records *list, const struct record *port)
{
	struct records stats = {};

	interface_statistics(record_text(port, "interface"), &stats);
	for (size_t i = 0; i < stats.count; i++) {
		const char *name = record_text(&stats.rows[i], "name");

		if (port_counters_is_pause(name))
			port_counters_add(list, port, name, PORT_PAUSE,
					  record_number(&stats.rows[i], "value"));
	}
	records_free(&stats);
}

void port_counters_read(const struct record *port, struct records *list)
{
	for (size_t i = 0; i < ARRAY_SIZE(port_counters); i++) {
		const char *file = port_counters[i].file;
		struct file_text value = file_read("%s/%s", record_text(port, "sysfs"), file);
		char *end;
		u64 number = strtoull(value.text, &end, 10);

		if (end > value.text)
			port_counters_add(list, port, strchr(file, '/') + 1, port_counters[i].event,
					  number);
	}
	if (!record_is(port, "fabric", "infiniband"))
		port_counters_add_pauses(list, port);
}
