// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests and acks between two tasks. Order, length and header are always checked; -v adds
 * the payload. The sending functions return 1 if sent, 0 if they must wait, or -1.
 */
#include <string.h>

#include "error.h"
#include "flow.h"
#include "message.h"
#include "pattern.h"
#include "rdma.h"

static size_t message_size(const struct options *opts, enum message_type type)
{
	if (type == MESSAGE_READING)
		return sizeof(struct header);
	return type == MESSAGE_REQUEST ? opts->req_bytes : opts->ack_bytes;
}

static u64 message_seed(const struct run *run, bool from_active, u16 from, u16 to, u32 seq)
{
	return pattern_seed(pattern_seed(run->id, from_active),
			    (u64)seq << 32 | (u32)from << 16 | to);
}

static int flow_send(struct task *task, struct flow *flow, enum message_type type, u64 request,
		     struct cmsgs *cmsgs)
{
	const struct run *run = task->run;
	size_t len = message_size(&run->opts, type);
	u16 to = addr_port(&flow->addr);
	struct header head = {
		.run = htonl(run->id),
		.seq = htonl(flow->tx_seq),
		.request = htonl(request),
		.to_port = htons(to),
		.type = htons(type),
	};
	int sent;

	memcpy(task->tx_buf, &head, sizeof(head));
	if (run->opts.verify)
		pattern_fill(task->tx_buf + sizeof(head), len - sizeof(head),
			     message_seed(run, run->active, task->port, to, flow->tx_seq));
	sent = io_send(task, flow, len, cmsgs);
	if (sent > 0)
		flow->tx_seq++;
	return sent;
}

static int flow_send_request(struct task *task, struct flow *flow)
{
	const struct options *opts = &task->run->opts;
	struct offer *offer = &flow->offers[flow->requested % opts->depth];
	struct cmsgs cmsgs = {};
	int sent;

	if (flow->requested - flow->completed == opts->depth)
		return 0;
	if (opts->rdma_bytes && rdma_offer(task, flow, flow->requested, &cmsgs))
		return -1;
	offer->sent_at = now_ns();
	sent = flow_send(task, flow, MESSAGE_REQUEST, flow->requested, &cmsgs);
	if (sent <= 0)
		return sent;
	flow->requested++;
	task->requests_due++;
	task_count(task, REQUESTS_SENT, 1);
	return 1;
}

/* Acks the oldest request whose unfenced READ has finished. */
static int flow_send_late_ack(struct task *task, struct flow *flow)
{
	struct cmsgs cmsgs = {};
	int sent;

	if (flow->acked == flow->started || rdma_busy(task, flow, flow->acked))
		return 0;
	sent = flow_send(task, flow, MESSAGE_ACK, flow->acked, &cmsgs);
	if (sent > 0)
		flow->acked++;
	return sent;
}

/* Answers the next request. An ack lets the peer reuse its buffer, so it cannot pass a READ. */
static int flow_send_answer(struct task *task, struct flow *flow)
{
	const struct options *opts = &task->run->opts;
	u64 request = flow->started;
	bool rdma = opts->rdma_bytes;
	bool ack = !rdma || opts->use_fence || !rdma_is_read(opts, request);
	struct cmsgs cmsgs = {};
	int sent;

	if (request == flow->received || (ack && flow->acked != request) ||
	    rdma_busy(task, flow, request))
		return 0;
	if (rdma && rdma_transfer(task, flow, request, &cmsgs))
		return -1;
	sent = flow_send(task, flow, ack ? MESSAGE_ACK : MESSAGE_READING, request, &cmsgs);
	if (sent <= 0)
		return sent;
	if (rdma)
		rdma_transfer_posted(task, flow, request);
	flow->started++;
	flow->acked += ack;
	return 1;
}

static int flow_send_next(struct task *task, struct flow *flow, bool request)
{
	int sent = flow_send_late_ack(task, flow);

	if (!sent && !flow->congested && !task->send_blocked)
		sent = flow_send_answer(task, flow);
	if (!sent && !flow->congested && !task->send_blocked && request)
		sent = flow_send_request(task, flow);
	return sent;
}

/* Flows take turns, across calls too, so that a full send buffer starves none of them. */
int flows_send(struct task *task, bool request)
{
	u64 flows = task->run->opts.tasks, idle = 0;

	task->send_blocked = false;
	while (idle < flows) {
		struct flow *flow = &task->flows[task->next_flow];
		int sent = flow->congested ? 0 : flow_send_next(task, flow, request);

		if (sent < 0)
			return -1;
		if (task->send_blocked)
			break;
		idle = sent ? 0 : idle + 1;
		task->next_flow = (task->next_flow + 1) % flows;
	}
	return 0;
}

static int flow_bad_datagram(const struct task *task, const struct flow *flow, const char *why)
{
	return error_set(STATUS_DATA, "datagram %u from port %u to port %u %s", flow->rx_seq,
			 addr_port(&flow->addr), task->port, why);
}

static int flow_check_order(const struct task *task, const struct flow *flow, u32 seq)
{
	if (seq == flow->rx_seq)
		return 0;
	return error_set(STATUS_DATA, "%s datagram from port %u to port %u: expected %u, got %u",
			 (int32_t)(seq - flow->rx_seq) < 0 ? "repeated" : "lost or late",
			 addr_port(&flow->addr), task->port, flow->rx_seq, seq);
}

static bool flow_expects(const struct task *task, const struct flow *flow, u16 type, u32 request)
{
	switch (type) {
	case MESSAGE_REQUEST:
		return request == (u32)flow->received &&
		       flow->received - flow->acked < task->run->opts.depth;
	case MESSAGE_ACK:
		return request == (u32)flow->completed && flow->completed < flow->requested;
	case MESSAGE_READING:
		return request - (u32)flow->completed < flow->requested - flow->completed;
	default:
		return false;
	}
}

static int flow_check_payload(const struct task *task, const struct flow *flow, size_t len)
{
	const struct run *run = task->run;
	u16 from = addr_port(&flow->addr);
	u64 seed = message_seed(run, !run->active, from, task->port, flow->rx_seq);
	size_t at = sizeof(struct header);

	at += pattern_check(task->rx_buf + at, len - at, seed);
	if (at == len)
		return 0;
	return error_set(STATUS_DATA, "datagram %u from port %u to port %u is wrong at byte %zu",
			 flow->rx_seq, from, task->port, at);
}

static int flow_got_request(struct task *task, struct flow *flow, const struct arrival *arrival)
{
	const struct options *opts = &task->run->opts;

	if (opts->rdma_bytes && !arrival->has_cookie)
		return flow_bad_datagram(task, flow, "has lost its RDMA cookie");
	flow->transfers[flow->received++ % opts->depth].cookie = arrival->cookie;
	task_count(task, REQUESTS_RECEIVED, 1);
	return 0;
}

static int flow_got_ack(struct task *task, struct flow *flow, u64 now)
{
	const struct options *opts = &task->run->opts;
	u64 request = flow->completed++;
	u64 rtt = now - flow->offers[request % opts->depth].sent_at;

	task->requests_due--;
	latency_add(&task->rtt, rtt);
	task_count(task, ROUND_TRIPS, 1);
	task_count(task, ROUND_TRIP_NS, rtt);
	return opts->rdma_bytes ? rdma_offer_done(task, flow, request) : 0;
}

static int flow_got_datagram(struct task *task, struct flow *flow, const struct arrival *arrival)
{
	const struct run *run = task->run;
	u64 now = now_ns();
	struct header head;
	int err = 0;
	u16 type;

	if (arrival->len < sizeof(head))
		return flow_bad_datagram(task, flow, "has the wrong length");
	memcpy(&head, task->rx_buf, sizeof(head));
	type = ntohs(head.type);
	/* RDS may still deliver what an aborted run sent, but only ahead of this run's. */
	if (ntohl(head.run) != run->id)
		return flow->rx_seq ? flow_bad_datagram(task, flow, "has a wrong header") : 0;
	if (flow_check_order(task, flow, ntohl(head.seq)))
		return -1;
	if (ntohs(head.to_port) != task->port ||
	    !flow_expects(task, flow, type, ntohl(head.request)))
		return flow_bad_datagram(task, flow, "has a wrong header");
	if (arrival->len != message_size(&run->opts, type))
		return flow_bad_datagram(task, flow, "has the wrong length");
	if (run->opts.verify && flow_check_payload(task, flow, arrival->len))
		return -1;

	if (type == MESSAGE_REQUEST)
		err = flow_got_request(task, flow, arrival);
	else if (type == MESSAGE_ACK)
		err = flow_got_ack(task, flow, now);
	flow->rx_seq++;
	task->events++;
	task_count(task, DATAGRAMS_RECEIVED, 1);
	task_count(task, BYTES_RECEIVED, arrival->len);
	return err;
}

/* Returns NULL for a sender that is no task of the peer. */
static struct flow *flow_find(struct task *task, const union addr *from)
{
	const struct run *run = task->run;
	u16 index = addr_port(from) - run->peer_port - 1;

	if (!addr_same_host(from, &run->peer) || index >= run->opts.tasks)
		return NULL;
	return &task->flows[index];
}

int flows_receive(struct task *task)
{
	struct arrival arrival;
	int got;

	while ((got = io_receive(task, &arrival)) > 0) {
		struct flow *flow = flow_find(task, &arrival.from);

		for (unsigned int i = 0; i < arrival.statuses; i++)
			if (rdma_got_status(task, &arrival.status[i]))
				return -1;
		if (flow && flow_got_datagram(task, flow, &arrival))
			return -1;
	}
	return got;
}
