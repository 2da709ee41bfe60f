// SPDX-License-Identifier: GPL-2.0-only
/* The in-tree protocol. Like an in-tree node, it acknowledges only when asked to. */
#include <stdlib.h>

#include "wirepeer.h"

enum { SEQ = 0, ACK = 8, LEN = 16, SPORT = 20, DPORT = 22, FLAGS = 24, CREDITS = 25 };
enum { PADDING = 26, CHECKSUM = 30, EXTENSIONS = 32 };

/* All of this is for the present QP. */
static struct {
	uint64_t sent;		/* our highest number */
	uint64_t node_ack;
	uint64_t received;
	bool ack_due, sync_due, have_map;
} qp;

struct legacy_header legacy_next(uint32_t len)
{
	return (struct legacy_header){
		.seq = peer.next_seq++, .len = len, .sport = OUR_PORT, .dport = ECHO_PORT,
		.flags = LEGACY_ACK_REQUIRED,
	};
}

void legacy_seal(uint8_t *frame)
{
	put_be(frame + CHECKSUM, 2, 0);
	put_be(frame + CHECKSUM, 2, inet_checksum(frame, LEGACY_HEADER));
}

size_t legacy_build(uint8_t *frame, const struct legacy_header *header, const void *data,
		    size_t len)
{
	memset(frame, 0, LEGACY_HEADER);
	put_be(frame + SEQ, 8, header->seq);
	if ((!peer.hold_acks || qp.sync_due) && qp.received) {
		put_be(frame + ACK, 8, qp.received);
		peer.ack_sent = qp.received;
		qp.ack_due = false;
		qp.sync_due = false;
	}
	put_be(frame + LEN, 4, header->len);
	put_be(frame + SPORT, 2, header->sport);
	put_be(frame + DPORT, 2, header->dport);
	frame[FLAGS] = header->flags;
	memcpy(frame + EXTENSIONS, header->extensions, sizeof(header->extensions));
	legacy_seal(frame);
	if (len)
		memcpy(frame + LEGACY_HEADER, data, len);
	if (header->seq > qp.sent)
		qp.sent = header->seq;
	return LEGACY_HEADER + len;
}

void legacy_post(const uint8_t *frame, size_t len)
{
	PUMP_UNTIL(link_can_send());
	link_send(frame, len);
}

void legacy_fragment(const struct legacy_header *header, const void *data, size_t len)
{
	uint8_t frame[MAX_FRAME];

	PUMP_UNTIL(link_can_send());
	link_send(frame, legacy_build(frame, header, data, len));
}

void legacy_message(const struct legacy_header *header, const uint8_t *data)
{
	size_t done = 0;

	do {
		size_t len = least(header->len - done, LEGACY_FRAGMENT);

		legacy_fragment(header, data + done, len);
		done += len;
	} while (done < header->len);
}

static void legacy_send(uint64_t seq, uint16_t dport, const void *data, size_t len, bool again)
{
	struct legacy_header header = {
		.seq = seq, .len = len, .sport = OUR_PORT, .dport = dport,
		.flags = LEGACY_ACK_REQUIRED | (again ? LEGACY_RESENT : 0),
	};

	legacy_message(&header, data);
}

static void legacy_send_map(void)
{
	struct legacy_header header = { .len = MAP_BYTES, .flags = LEGACY_MAP };

	legacy_message(&header, peer.our_map);
}

static void legacy_answer(void)
{
	struct legacy_header ack_only = {};

	if (qp.sync_due ||
	    (!peer.hold_acks && (qp.ack_due || (peer.ack_all && peer.ack_sent < qp.received))))
		legacy_fragment(&ack_only, NULL, 0);
}

static void take_ack(uint64_t ack)
{
	if (ack > qp.sent)
		FAIL("ack %#lx, but this QP has carried nothing above %#lx", ack, qp.sent);
	if (ack < qp.node_ack && !peer.intree)
		FAIL("the ack fell from %#lx to %#lx", qp.node_ack, ack);
	qp.node_ack = ack;
	if (ack > peer.acked)
		peer.acked = ack;
}

static void take_message(struct datagram *message)
{
	if (message->flags & LEGACY_MAP) {
		CHECK_EQ(message->flags, LEGACY_MAP);
		CHECK_EQ(message->len, MAP_BYTES);
		CHECK(!message->seq && !message->sport && !message->dport);
		memcpy(peer.node_map, message->data, MAP_BYTES);
		qp.have_map = true;
		free(message);
		return;
	}
	if (!qp.have_map)
		FAIL("a datagram came before the congestion map");
	CHECK(message->seq);
	if (message->seq <= peer.seen && !(message->flags & LEGACY_RESENT))
		FAIL("number %#lx came again without flag 0x04", message->seq);
	/* Only a probe repeats a number on one QP. */
	if (message->sport || message->dport)
		CHECK(message->seq > qp.received);
	if (message->seq > qp.received)
		qp.received = message->seq;
	if (message->flags & LEGACY_ACK_REQUIRED)
		qp.ack_due = true;
	/* The node sends nothing until its first number is acknowledged. */
	qp.sync_due = !message->sport && !message->dport && !(message->flags & LEGACY_RESENT);
	inbox_put(message);
}

static void legacy_receive(const uint8_t *frame, size_t len)
{
	uint16_t sport = get_be(frame + SPORT, 2), dport = get_be(frame + DPORT, 2);
	uint32_t total = get_be(frame + LEN, 4);
	uint64_t seq = get_be(frame + SEQ, 8);
	struct datagram *message;

	peer.frames++;
	CHECK(len >= LEGACY_HEADER);
	CHECK_EQ(inet_checksum(frame, LEGACY_HEADER), 0);
	CHECK_EQ(frame[CREDITS], 0);
	CHECK_EQ(get_be(frame + PADDING, 4), 0);
	take_ack(get_be(frame + ACK, 8));
	len -= LEGACY_HEADER;
	if (!sport && !dport && !len)
		return;

	if (!peer.partial)
		datagram_begin(seq, sport, dport, total, frame[FLAGS]);
	message = peer.partial;
	CHECK(message->seq == seq && message->len == total);
	CHECK(message->sport == sport && message->dport == dport);
	CHECK_EQ(len, least(total - message->filled, LEGACY_FRAGMENT));
	if (datagram_add(frame + LEGACY_HEADER, len))
		take_message(message);
}

static void legacy_start(bool initiator, bool greet)
{
	(void)initiator;
	memset(&qp, 0, sizeof(qp));
	if (!greet)
		return;
	legacy_send_map();
	/* Having sent no datagram yet, we also see that the node starts with ack 0. */
	PUMP_UNTIL(qp.have_map);
}

const struct protocol legacy_protocol = {
	.start = legacy_start,
	.receive = legacy_receive,
	.answer = legacy_answer,
	.can_send = link_can_send,
	.send = legacy_send,
	.send_map = legacy_send_map,
};
