// SPDX-License-Identifier: GPL-2.0-only
/* rdma_cm and one queue pair. Knows nothing of what the frames hold. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include <rdma/rdma_cma.h>

#include "wirepeer.h"

#define SENDS		16
#define NUDGE_MS	1000

enum state { IDLE, ADDRESSED, ROUTED, CONNECTING, UP, REJECTED, DOWN };

struct buffers {
	uint8_t send[SENDS][MAX_FRAME];
	uint8_t receive[];
};

struct link {
	struct rdma_cm_id *id;
	enum state state;
	bool established;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_mr *mr;
	struct buffers *buffers;
	unsigned int posted, completed;
	long long nudge_at;		/* 0 once the node has sent a frame */
	struct private_data heard;	/* from the request, accept or reject */
	int reject_reason;
};

static struct link_params params;
static struct rdma_event_channel *events;
static struct link *current, *requested, *forgotten;
static int reject_reason;
static bool iwarp;

static struct link *link_new(struct rdma_cm_id *id)
{
	struct link *link = calloc(1, sizeof(*link));

	CHECK(link);
	if (!id)
		CHECK_SYS(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	link->id = id;
	id->context = link;
	return link;
}

static void link_free(struct link *link)
{
	if (link->id->qp) {
		rdma_destroy_qp(link->id);
		CHECK_EQ(ibv_dereg_mr(link->mr), 0);
		CHECK_EQ(ibv_destroy_cq(link->send_cq), 0);
		CHECK_EQ(ibv_destroy_cq(link->receive_cq), 0);
		CHECK_EQ(ibv_destroy_comp_channel(link->channel), 0);
	}
	CHECK_SYS(rdma_destroy_id(link->id));
	free(link->buffers);
	free(link);
}

static void keep_private_data(struct link *link, const struct rdma_conn_param *conn)
{
	link->heard.len = conn->private_data ? conn->private_data_len : 0;
	if (link->heard.len)
		memcpy(link->heard.bytes, conn->private_data, link->heard.len);
}

/* What an in-tree node needs from the other side's request or accept. */
static void check_offer(const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *conn = &event->param.conn;

	if (event->id->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		return;
	/* Once it knows that credits are in use, a test build grants no retries. */
	if (!params.credits || event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		CHECK_EQ(conn->rnr_retry_count, 7);
	CHECK(conn->responder_resources && conn->initiator_depth);
}

static void handle_event(const struct rdma_cm_event *event)
{
	struct link *link = event->id->context;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		link->state = ADDRESSED;
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		link->state = ROUTED;
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		if (requested && requested->state == REJECTED)
			link_free(requested);
		else if (requested)
			FAIL("the node has two requests out");
		check_offer(event);
		requested = link_new(event->id);
		keep_private_data(requested, &event->param.conn);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (!link->heard.len) {
			check_offer(event);
			keep_private_data(link, &event->param.conn);
		}
		link->state = UP;
		link->established = true;
		break;
	case RDMA_CM_EVENT_REJECTED:
		keep_private_data(link, &event->param.conn);
		link->reject_reason = event->status;
		link->state = REJECTED;
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		link->state = DOWN;
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		break;
	default:
		FAIL("%s, status %d", rdma_event_str(event->event), event->status);
	}
}

static void take_events(int ms)
{
	struct rdma_cm_event *event;

	for (; sock_poll(events->fd, POLLIN, ms); ms = 0) {
		CHECK_SYS(rdma_get_cm_event(events, &event));
		handle_event(event);
		CHECK_SYS(rdma_ack_cm_event(event));
	}
}

static bool has_left(struct link *link, enum state state)
{
	take_events(20);
	return link->state != state;
}

static uint8_t *receive_buffer(struct link *link, unsigned int slot)
{
	return link->buffers->receive + slot * params.receive_size;
}

static void post_receive(struct link *link, unsigned int slot)
{
	struct ibv_sge sge = {
		(uintptr_t)receive_buffer(link, slot), params.receive_size, link->mr->lkey
	};
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(link->id->qp, &wr, &bad))
		link->state = DOWN;
}

static void make_qp(struct link *link)
{
	size_t size = sizeof(*link->buffers) + params.receives * params.receive_size;
	struct ibv_context *verbs = link->id->verbs;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = SENDS, .max_recv_wr = params.receives,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	iwarp = verbs->device->transport_type == IBV_TRANSPORT_IWARP;
	link->channel = ibv_create_comp_channel(verbs);
	CHECK(link->channel);
	CHECK_SYS(fcntl(link->channel->fd, F_SETFL, O_NONBLOCK));
	link->send_cq = ibv_create_cq(verbs, SENDS, NULL, link->channel, 0);
	link->receive_cq = ibv_create_cq(verbs, params.receives, NULL, link->channel, 0);
	CHECK(link->send_cq && link->receive_cq);
	attr.send_cq = link->send_cq;
	attr.recv_cq = link->receive_cq;
	CHECK_SYS(rdma_create_qp(link->id, NULL, &attr));

	link->buffers = malloc(size);
	CHECK(link->buffers);
	link->mr = ibv_reg_mr(link->id->qp->pd, link->buffers, size, IBV_ACCESS_LOCAL_WRITE);
	CHECK(link->mr);
	CHECK_EQ(ibv_req_notify_cq(link->send_cq, 0), 0);
	CHECK_EQ(ibv_req_notify_cq(link->receive_cq, params.solicited_only), 0);
	for (unsigned int slot = 0; slot < params.receives; slot++)
		post_receive(link, slot);
	CHECK(link->state != DOWN);
	link->state = CONNECTING;
}

static struct rdma_conn_param offer(const struct private_data *pd)
{
	return (struct rdma_conn_param){
		.private_data = pd->bytes, .private_data_len = pd->len,
		.responder_resources = 1, .initiator_depth = 1,
		.retry_count = 7, .rnr_retry_count = 7,
	};
}

void link_init(const struct link_params *wanted)
{
	params = *wanted;
	events = rdma_create_event_channel();
	CHECK(events);
}

bool link_connect(const struct private_data *request, struct private_data *reply)
{
	struct addr source = addr_with_port(params.local, 0);
	struct rdma_conn_param conn = offer(request);
	struct link *link = link_new(NULL);

	CHECK(!current);
	CHECK_SYS(rdma_resolve_addr(link->id, &source.sa, &params.remote.sa, DEADLINE_MS));
	WAIT_UNTIL(has_left(link, IDLE));
	CHECK_SYS(rdma_resolve_route(link->id, DEADLINE_MS));
	WAIT_UNTIL(has_left(link, ADDRESSED));
	make_qp(link);
	CHECK_SYS(rdma_connect(link->id, &conn));
	WAIT_UNTIL(has_left(link, CONNECTING));

	*reply = link->heard;
	if (link->established) {
		current = link;
		if (iwarp)
			link->nudge_at = now_ms() + NUDGE_MS;
		return true;
	}
	reject_reason = link->reject_reason;
	link_free(link);
	return false;
}

int link_reject_reason(void)
{
	return reject_reason;
}

void link_listen(void)
{
	struct rdma_cm_id *id;

	CHECK_SYS(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	CHECK_SYS(rdma_bind_addr(id, &params.local.sa));
	CHECK_SYS(rdma_listen(id, 8));
}

bool link_has_request(void)
{
	take_events(20);
	return requested;
}

void link_await_request(struct private_data *request)
{
	WAIT_UNTIL(link_has_request());
	*request = requested->heard;
}

void link_accept(const struct private_data *reply)
{
	struct rdma_conn_param conn = offer(reply);

	CHECK(!current);
	current = requested;
	requested = NULL;
	make_qp(current);
	CHECK_SYS(rdma_accept(current->id, &conn));
	WAIT_UNTIL(has_left(current, CONNECTING));
	CHECK(current->established);
}

void link_reject(int value)
{
	/* This fails if the node has already withdrawn the request. */
	rdma_reject(requested->id, &value, sizeof(value));
	link_free(requested);
	requested = NULL;
}

void link_forget(void)
{
	forgotten = current;
	current = NULL;
}

bool link_forgotten_is_up(void)
{
	return forgotten->state == UP;
}

void link_close(void)
{
	/* This fails if the QP has already ended. */
	rdma_disconnect(current->id);
	link_free(current);
	current = NULL;
}

bool link_is_up(void)
{
	return current && current->state == UP;
}

bool link_is_iwarp(void)
{
	return iwarp;
}

bool link_can_send(void)
{
	return current->posted - current->completed < SENDS;
}

bool link_is_idle(void)
{
	return current->posted == current->completed;
}

void link_send(const void *frame, size_t len)
{
	uint8_t *slot = current->buffers->send[current->posted % SENDS];
	struct ibv_sge sge = { (uintptr_t)slot, len, current->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge, .num_sge = !!len,
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SOLICITED,
	};

	CHECK(link_can_send() && len <= MAX_FRAME);
	memcpy(slot, frame, len);
	if (ibv_post_send(current->id->qp, &wr, &bad))
		current->state = DOWN;
	else
		current->posted++;
}

/*
 * siw does not see a frame that comes while it is still accepting, until more
 * follows. So an unanswered first frame is followed by empty WRITEs, which take
 * no receive.
 */
static void nudge(void)
{
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_RDMA_WRITE };

	if (!current->nudge_at || now_ms() < current->nudge_at)
		return;
	if (!current->posted || !link_is_up() || !link_can_send())
		return;
	current->nudge_at = now_ms() + NUDGE_MS;
	current->posted += !ibv_post_send(current->id->qp, &wr, &bad);
}

static void take_frames(void (*receive)(const uint8_t *frame, size_t len))
{
	struct ibv_wc wc;

	CHECK_EQ(ibv_req_notify_cq(current->receive_cq, params.solicited_only), 0);
	while (CHECK_SYS(ibv_poll_cq(current->receive_cq, 1, &wc))) {
		if (wc.status == IBV_WC_LOC_LEN_ERR)
			FAIL("the node sent more than %zu bytes in a frame", params.receive_size);
		if (wc.status) {
			current->state = DOWN;
			continue;
		}
		CHECK_EQ(wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0);
		current->nudge_at = 0;
		receive(receive_buffer(current, wc.wr_id), wc.byte_len);
		post_receive(current, wc.wr_id);
	}
}

static void retire_sends(void)
{
	struct ibv_wc wc;

	CHECK_EQ(ibv_req_notify_cq(current->send_cq, 0), 0);
	while (CHECK_SYS(ibv_poll_cq(current->send_cq, 1, &wc))) {
		current->completed++;
		if (wc.status)
			current->state = DOWN;
	}
}

void link_poll(void (*receive)(const uint8_t *frame, size_t len))
{
	struct pollfd fds[] = {
		{ .fd = current->channel->fd, .events = POLLIN },
		{ .fd = events->fd, .events = POLLIN },
	};
	struct ibv_cq *cq;
	void *context;

	CHECK_SYS(poll(fds, ARRAY_SIZE(fds), 20));
	while (!ibv_get_cq_event(current->channel, &cq, &context)) {
		ibv_ack_cq_events(cq, 1);
		if (cq == current->receive_cq)
			take_frames(receive);
		else
			retire_sends();
	}
	if (fds[1].revents)
		take_events(0);
	nudge();
}
