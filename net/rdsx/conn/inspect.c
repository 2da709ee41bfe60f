// SPDX-License-Identifier: GPL-2.0-only
#include "conn/conn.h"
#include "conn/inspect.h"

static const char * const rdsx_state_names[] = {
	[RDSX_CONN_IDLE]	= "idle",
	[RDSX_CONN_WAITING]	= "waiting",
	[RDSX_CONN_CONNECTING]	= "connecting",
	[RDSX_CONN_ACCEPTING]	= "accepting",
	[RDSX_CONN_HELLO_WAIT]	= "greeting",
	[RDSX_CONN_UP]		= "up",
};

static const char * const rdsx_failure_names[] = {
	[RDSX_FAIL_NONE]		= "none",
	[RDSX_FAIL_UNREACHABLE]		= "unreachable",
	[RDSX_FAIL_REJECTED]		= "rejected",
	[RDSX_FAIL_TIMEOUT]		= "timeout",
	[RDSX_FAIL_SILENT]		= "peer-silent",
	[RDSX_FAIL_DISCONNECTED]	= "disconnected",
	[RDSX_FAIL_QP_ERROR]		= "qp-error",
	[RDSX_FAIL_DEVICE_GONE]		= "device-gone",
	[RDSX_FAIL_ADDRESS_CHANGED]	= "address-changed",
	[RDSX_FAIL_PORT_DOWN]		= "port-down",
	[RDSX_FAIL_NO_PATH]		= "no-path",
	[RDSX_FAIL_PATH_CHANGED]	= "path-changed",
	[RDSX_FAIL_NO_RESOURCES]	= "no-resources",
	[RDSX_FAIL_BAD_FRAME]		= "bad-frame",
	[RDSX_FAIL_OVERRUN]		= "overrun",
	[RDSX_FAIL_REPLACED]		= "replaced",
	[RDSX_FAIL_RESET]		= "reset",
	[RDSX_FAIL_CLOSED]		= "closed",
};

const char *rdsx_conn_state_name(enum rdsx_conn_state state)
{
	return rdsx_state_names[state];
}

const char *rdsx_failure_name(enum rdsx_failure failure)
{
	return rdsx_failure_names[failure];
}

static void rdsx_conn_report(struct rdsx_conn *conn, struct rdsx_conn_report *report)
{
	enum rdsx_conn_state state = conn->loopback ? RDSX_CONN_UP : READ_ONCE(conn->state);
	const struct rdsx_tx_session *session = &conn->tx.session;

	*report = (struct rdsx_conn_report){
		.name = conn->name,
		.state = rdsx_state_names[state],
		.protocol = conn->loopback ? "loopback" : "none",
		.last_failure = rdsx_failure_names[READ_ONCE(conn->last_failure)],
		.loopback = conn->loopback,
		.connecting = state != RDSX_CONN_IDLE && state != RDSX_CONN_UP,
		.up = state == RDSX_CONN_UP,
		.stalled = READ_ONCE(conn->rx.stalled),
		.state_ms = jiffies64_to_msecs(jiffies - READ_ONCE(conn->state_since)),
		.links = READ_ONCE(conn->links),
		.congested_sends = atomic_long_read(&conn->congested_sends),
		.next_rx = data_race(conn->rx.kept.next), /* the poller's */
		.rx_messages = data_race(conn->rx.received.messages), /* likewise */
		.rx_bytes = data_race(conn->rx.received.bytes), /* likewise */
	};

	spin_lock_bh(&conn->lock);
	report->next_tx = conn->tx.next_seq;
	report->backlog = conn->tx.backlog;
	report->unacked = conn->tx.unacked;
	report->parked = !list_empty(&conn->tx.messages[RDSX_PARKED]);
	report->peer_congested = conn->congested_words;
	report->tx_messages = conn->tx.sent.messages;
	report->tx_bytes = conn->tx.sent.bytes;
	report->resends = conn->tx.resends;
	report->round_trip_us = DIV_ROUND_UP_ULL(conn->tx.round_trip, NSEC_PER_USEC);
	if (session->link) {
		report->features = session->features;
		report->max_frame = conn->tuned ? session->max_frame : RDSX_LEGACY_FRAME_MAX;
		report->protocol = conn->tuned ? "tuned" : "legacy";
		report->credits = session->credits.ours.data;
		report->window = READ_ONCE(conn->rx.window);
		session->link->ops->report(session->link, &report->link);
	}
	spin_unlock_bh(&conn->lock);
}

void rdsx_node_report_conns(struct rdsx_node *node,
			    void (*visit)(void *arg, const struct rdsx_conn_report *conn),
			    void *arg)
{
	struct rdsx_conn_report report;
	struct rdsx_conn *conn;

	mutex_lock(&node->mutex);
	list_for_each_entry(conn, &node->conn_list, node_entry) {
		rdsx_conn_report(conn, &report);
		visit(arg, &report);
		cond_resched();
	}
	mutex_unlock(&node->mutex);
}

/* Visits the messages that have been @sent, or those that have not, under a spinlock. */
void rdsx_node_report_messages(struct rdsx_node *node, bool sent,
			       void (*visit)(void *arg, const struct rdsx_conn_name *name,
					     const struct rdsx_envelope *envelope),
			       void *arg)
{
	int first = sent ? RDSX_UNACKED : RDSX_PARKED, end = sent ? RDSX_PARKED : RDSX_NR_STAGES;
	const struct rdsx_tx_msg *message;
	struct rdsx_conn *conn;
	int stage;

	mutex_lock(&node->mutex);
	list_for_each_entry(conn, &node->conn_list, node_entry) {
		spin_lock_bh(&conn->lock);
		for (stage = first; stage < end; stage++) {
			list_for_each_entry(message, &conn->tx.messages[stage], node) {
				if (!message->cancelled)
					visit(arg, &conn->name, &message->envelope);
			}
		}
		spin_unlock_bh(&conn->lock);
		cond_resched();
	}
	mutex_unlock(&node->mutex);
}
