// SPDX-License-Identifier: GPL-2.0-only
/*
 * The loads on a QP of the program's own. No datagram follows a READ or a WRITE, and the cycle
 * registers with ibv_reg_mr().
 */
#include <rdma/rdma_verbs.h>
#include <stdlib.h>
#include <string.h>

#include "inflight.h"

#define ACCESS		(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define READS		64
#define ACK_TIMEOUT	20	/* 4 s */

/* Follows the stamp in a greeting or a request. */
struct key {
	uint64_t address;
	uint32_t rkey;
};

static struct rdma_cm_id *id;
static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_mr *data_mr, *notes_mr, **regions;
static struct key lent;

static void open_qp(void)
{
	unsigned int entries = run.depth * (run.burst + 1) * 2;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = entries, .max_recv_wr = entries,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	channel = ibv_create_comp_channel(id->verbs);
	CHECK(channel);
	cq = ibv_create_cq(id->verbs, 2 * entries, NULL, channel, 0);
	CHECK(cq);
	attr.send_cq = cq;
	attr.recv_cq = cq;
	CHECK_SYS(rdma_create_qp(id, NULL, &attr));
	CHECK_SYS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				  &(uint8_t){ ACK_TIMEOUT }, 1));
	data_mr = ibv_reg_mr(id->pd, run.data, run.data_bytes, ACCESS);
	notes_mr = ibv_reg_mr(id->pd, run.notes, run.notes_bytes, ACCESS);
	CHECK(data_mr && notes_mr);
}

static struct rdma_conn_param parameters(void)
{
	return (struct rdma_conn_param){
		.responder_resources = READS, .initiator_depth = READS,
		.retry_count = 7, .rnr_retry_count = 7,
	};
}

static struct ibv_mr *mr_of(const char *buf)
{
	return buf >= run.data && buf < run.data + run.data_bytes ? data_mr : notes_mr;
}

static void post_receive(char *buf, size_t len)
{
	CHECK_SYS(rdma_post_recv(id, NULL, buf, len, mr_of(buf)));
}

static void post_send(char *buf, size_t len, uint64_t number, int flags)
{
	stamp(buf, len, number);
	CHECK_SYS(rdma_post_send(id, NULL, buf, len, mr_of(buf), flags));
}

static void post_key(char *buf, size_t len, uint64_t number, const struct ibv_mr *mr)
{
	struct key key = { (uintptr_t)mr->addr, mr->rkey };

	memcpy(buf + sizeof(number), &key, sizeof(key));
	post_send(buf, len, number, IBV_SEND_SIGNALED);
}

static struct key key_in(const char *buf)
{
	struct key key;

	memcpy(&key, buf + sizeof(uint64_t), sizeof(key));
	return key;
}

static void post_rdma(uint64_t op, struct key key, size_t offset, int flags)
{
	stamp_local(op);
	CHECK_SYS((is_write(op) ? rdma_post_write : rdma_post_read)
		  (id, NULL, data_slot(op), run.bytes, data_mr, flags, key.address + offset,
		   key.rkey));
}

/* Takes the next completion of anything but a SEND. */
static bool next_completion(bool wait)
{
	bool armed = false;
	struct ibv_wc wc;
	void *context;

	for (;;) {
		if (CHECK_SYS(ibv_poll_cq(cq, 1, &wc))) {
			CHECK_EQ(wc.status, IBV_WC_SUCCESS);
			if (wc.opcode != IBV_WC_SEND)
				return true;
		} else if (!wait) {
			return false;
		} else if (!armed) {
			CHECK_EQ(ibv_req_notify_cq(cq, 0), 0);
			armed = true;
		} else {
			CHECK_SYS(ibv_get_cq_event(channel, &cq, &context));
			ibv_ack_cq_events(cq, 1);
			armed = false;
		}
	}
}

static char *inbound(uint64_t number)
{
	return run.load == LOAD_REQUEST ? data_slot(number) : note_in(number);
}

static void verbs_serve(void)
{
	struct rdma_conn_param param = parameters();
	size_t len = inbound_bytes();
	struct rdma_cm_id *listener;

	CHECK_SYS(rdma_create_id(NULL, &listener, NULL, RDMA_PS_TCP));
	CHECK_SYS(rdma_bind_addr(listener, &run.local.sa));
	CHECK_SYS(rdma_listen(listener, 1));
	say("ready");
	CHECK_SYS(rdma_get_request(listener, &id));
	open_qp();
	post_receive(spare_notes(), NOTE_BYTES);
	for (uint64_t number = 0; number < run.depth * run.burst; number++)
		post_receive(inbound(number), len);
	CHECK_SYS(rdma_accept(id, &param));
	next_completion(true);
	post_key(spare_notes(), NOTE_BYTES, 0, data_mr);

	for (uint64_t number = 0;; number++) {
		uint64_t op = number / run.burst;

		next_completion(true);
		check_stamp(inbound(number), len, number);
		if (run.load == LOAD_CYCLE)
			post_rdma(op, key_in(inbound(number)), 0, 0);
		post_receive(inbound(number), len);
		if ((number + 1) % run.burst == 0)
			post_send(note_out(op), NOTE_BYTES, op, IBV_SEND_SIGNALED);
	}
}

static void verbs_connect(void)
{
	struct addr source = addr_with_port(run.local, 0);
	struct rdma_conn_param param = parameters();

	regions = calloc(run.depth, sizeof(*regions));
	CHECK(regions);
	CHECK_SYS(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	CHECK_SYS(rdma_resolve_addr(id, &source.sa, &run.peer.sa, DEADLINE_MS));
	CHECK_SYS(rdma_resolve_route(id, DEADLINE_MS));
	open_qp();
	post_receive(note_in(0), NOTE_BYTES);
	CHECK_SYS(rdma_connect(id, &param));
	sleep_ms(500);	/* siw overlooks a frame that comes before its accept has returned */
	post_send(spare_notes(), NOTE_BYTES, 0, IBV_SEND_SIGNALED);
	next_completion(true);
	lent = key_in(note_in(0));
}

static void start_rdma(uint64_t op)
{
	/* On iWARP a WRITE completes when TCP takes it. Only a READ behind it shows its arrival. */
	bool confirm = is_write(op) && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;

	post_rdma(op, lent, lent_offset(op), confirm ? 0 : IBV_SEND_SIGNALED);
	if (confirm)
		CHECK_SYS(rdma_post_read(id, NULL, note_in(op), sizeof(op), notes_mr,
					 IBV_SEND_SIGNALED, lent.address, lent.rkey));
}

static void verbs_start(uint64_t op)
{
	struct ibv_mr **region = &regions[op % run.depth];

	if (uses_lent_region()) {
		start_rdma(op);
		return;
	}
	post_receive(note_in(op), NOTE_BYTES);
	if (run.load == LOAD_CYCLE) {
		*region = ibv_reg_mr(id->pd, data_slot(op), run.bytes, ACCESS);
		CHECK(*region);
		post_key(note_out(op), REQUEST_BYTES, op, *region);
		return;
	}
	for (uint64_t number = op * run.burst; number < (op + 1) * run.burst; number++)
		post_send(data_slot(number), run.bytes, number,
			  (number + 1) % run.burst ? 0 : IBV_SEND_SIGNALED);
}

static bool verbs_finish(uint64_t *op, bool wait)
{
	static uint64_t next;

	if (!next_completion(wait))
		return false;
	*op = next++;
	if (run.load == LOAD_CYCLE)
		CHECK_EQ(ibv_dereg_mr(regions[*op % run.depth]), 0);
	return true;
}

const struct carrier verbs_carrier = {
	"verbs", verbs_serve, verbs_connect, verbs_start, verbs_finish,
};
