// SPDX-License-Identifier: GPL-2.0-only
/* Private data, reassembly and the steps that cases are made of. */
#include <stdlib.h>
#include <time.h>

#include "wirepeer.h"

#define MARK			0xd5780100
#define REASON_CONSUMER		28

struct peer peer;
static struct datagram **inbox_end = &peer.inbox;

uint16_t inet_checksum(const uint8_t *bytes, size_t len)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < len; i += 2)
		sum += get_be(bytes + i, 2);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

void pump_step(const char *file, int line, const char *what, long long deadline)
{
	if (!link_is_up() && !peer.may_break)
		fail_at(file, line, "the QP ended while waiting for %s", what);
	if (now_ms() > deadline)
		fail_at(file, line, "timed out waiting for %s", what);
	link_poll(peer.protocol->receive);
	if (link_is_up() && link_can_send())
		peer.protocol->answer();
}

void pump_for(long ms)
{
	long long end = now_ms() + ms;

	PUMP_UNTIL(now_ms() >= end);
}

void peer_init(void)
{
	bool ipv6 = strstr(case_arg(1), ":");
	uint16_t port = ipv6 ? 16385 : 18634;
	struct link_params params;
	struct timespec now;

	peer.tuned = !strcmp(case_arg(0), "tuned");
	peer.intree = !strcmp(case_arg(0), "intree");
	CHECK(peer.tuned || peer.intree || !strcmp(case_arg(0), "legacy"));
	peer.protocol = peer.tuned ? &tuned_protocol : &legacy_protocol;
	peer.local = addr_parse(case_arg(1), port);
	peer.remote = addr_parse(case_arg(2), port);

	CHECK_SYS(clock_gettime(CLOCK_REALTIME, &now));
	peer.next_seq = now.tv_sec * 1000000000ULL + now.tv_nsec;
	tuned.incarnation = numbered_mix(peer.next_seq) | 1;

	params.local = peer.local;
	params.remote = peer.remote;
	/* Legacy buffers are an in-tree node's. Tuned ones cover the credits that we grant. */
	params.receives = peer.tuned ? 16 : 1024;
	params.receive_size = peer.tuned ? TUNED_MIN_FRAME : LEGACY_HEADER + LEGACY_FRAGMENT;
	params.solicited_only = !peer.tuned;
	params.credits = peer.tuned;
	link_init(&params);
}

size_t pd_address_len(void)
{
	return peer.local.sa.sa_family == AF_INET ? 4 : 16;
}

uint8_t *pd_field(struct private_data *pd, int offset)
{
	return pd->bytes + 2 * pd_address_len() + offset;
}

static const void *address_bytes(const struct addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return &addr->in.sin_addr;
	return &addr->in6.sin6_addr;
}

static struct private_data pd_make(const struct addr *from, const struct addr *to, int major,
				   int minor, bool marked)
{
	struct private_data pd = { .len = 2 * pd_address_len() + PD_REST };

	memcpy(pd.bytes, address_bytes(from), pd_address_len());
	memcpy(pd.bytes + pd_address_len(), address_bytes(to), pd_address_len());
	*pd_field(&pd, PD_MAJOR) = major;
	*pd_field(&pd, PD_MINOR) = minor;
	put_be(pd_field(&pd, PD_MASK), 2, 0x0003);
	put_be(pd_field(&pd, PD_MARK), 4, marked ? MARK : 0);
	return pd;
}

struct private_data pd_ours(void)
{
	return pd_make(&peer.local, &peer.remote, 3, 1, peer.tuned);
}

void pd_check(struct private_data *pd, int major, int minor, bool marked)
{
	struct private_data want = pd_make(&peer.remote, &peer.local, major, minor, marked);

	CHECK(pd->len >= want.len);
	for (size_t i = 0; i < pd->len; i++)
		if (pd->bytes[i] != want.bytes[i])
			FAIL("byte %zu of the private data is %#x, not %#x", i, pd->bytes[i],
			     want.bytes[i]);
}

static bool try_request(const struct private_data *request, struct private_data *reply)
{
	if (link_connect(request, reply))
		return true;
	if (!link_is_iwarp())
		CHECK_EQ(link_reject_reason(), REASON_CONSUMER);
	CHECK(reply->len >= 4);
	/* Anything above 1, in either byte order, would wedge an in-tree node. */
	if (!peer.intree)
		CHECK_EQ(get_be(reply->bytes, 4), 0);
	return false;
}

struct private_data peer_request(const struct private_data *request)
{
	struct private_data reply;

	/* No reject is final: the node's own request may have crossed ours. */
	WAIT_UNTIL(try_request(request, &reply));
	return reply;
}

void peer_expect_reject(const struct private_data *request)
{
	struct private_data reply;

	if (try_request(request, &reply))
		FAIL("the request was accepted");
}

void peer_start(bool initiator, bool greet)
{
	free(peer.partial);
	peer.partial = NULL;
	peer.may_break = false;
	peer.protocol->start(initiator, greet);
}

void peer_connect(void)
{
	struct private_data request = pd_ours(), reply = peer_request(&request);

	pd_check(&reply, 3, 1, peer.tuned);
	peer_start(true, true);
}

void peer_begin(void)
{
	peer_init();
	peer_connect();
}

void peer_accept(void)
{
	struct private_data request, reply = pd_ours();

	link_await_request(&request);
	pd_check(&request, 3, 1, !peer.intree);
	link_accept(&reply);
	peer_start(false, true);
}

void peer_finish(void)
{
	uint64_t last;

	peer.hold_acks = false;
	peer.ack_all = true;
	PUMP_UNTIL(peer.ack_sent >= peer.seen);
	/* When the node answers this, it has had our last ack. */
	last = send_numbered(UNBOUND_PORT, 1);
	PUMP_UNTIL(peer.acked >= last);
	if (peer.inbox)
		FAIL("an unexpected datagram of %u bytes came from port %u", peer.inbox->len,
		     peer.inbox->sport);
	peer.ack_all = false;
	link_close();
}

void datagram_begin(uint64_t seq, uint16_t sport, uint16_t dport, uint32_t len, uint8_t flags)
{
	CHECK(len <= MAX_DATAGRAM);
	/* Port 1 belongs to the in-tree TCP transport's handshake. */
	CHECK(sport != 1);
	peer.partial = malloc(sizeof(*peer.partial) + len);
	CHECK(peer.partial);
	*peer.partial = (struct datagram){
		.seq = seq, .sport = sport, .dport = dport, .flags = flags, .len = len,
	};
}

struct datagram *datagram_add(const uint8_t *data, size_t len)
{
	struct datagram *datagram = peer.partial;

	CHECK(len <= datagram->len - datagram->filled);
	memcpy(datagram->data + datagram->filled, data, len);
	datagram->filled += len;
	if (datagram->filled < datagram->len)
		return NULL;
	peer.partial = NULL;
	return datagram;
}

/* Resent datagrams are kept too: the cases want to see them. */
void inbox_put(struct datagram *datagram)
{
	if (datagram->seq > peer.seen)
		peer.seen = datagram->seq;
	if (!datagram->sport && !datagram->dport) {
		free(datagram);
		return;
	}
	*inbox_end = datagram;
	inbox_end = &datagram->next;
}

struct datagram *inbox_take(void)
{
	struct datagram *datagram;

	PUMP_UNTIL(peer.inbox);
	datagram = peer.inbox;
	peer.inbox = datagram->next;
	if (!peer.inbox)
		inbox_end = &peer.inbox;
	CHECK_EQ(datagram->dport, OUR_PORT);
	return datagram;
}

const uint8_t *payload(uint32_t number, size_t len)
{
	static uint64_t buf[NUMBERED_WORDS(MAX_DATAGRAM)];

	CHECK(len <= MAX_DATAGRAM);
	numbered_fill(buf, len, number, 0);
	return (uint8_t *)buf;
}

uint64_t send_numbered(uint16_t dport, size_t len)
{
	uint64_t seq = peer.next_seq++;

	peer.protocol->send(seq, dport, payload(seq, len), len, false);
	return seq;
}

uint8_t expect_echo(uint64_t seq, size_t len)
{
	struct datagram *echo = inbox_take();
	uint8_t flags = echo->flags;

	CHECK_EQ(echo->sport, ECHO_PORT);
	numbered_check(echo->data, echo->len, len, seq, 0);
	free(echo);
	return flags;
}

void round_trip(size_t len)
{
	uint64_t seq = send_numbered(ECHO_PORT, len);

	expect_echo(seq, len);
	PUMP_UNTIL(peer.acked >= seq);
}

void expect_cookie(uint32_t key, uint32_t offset)
{
	struct datagram *echo = inbox_take();

	CHECK_EQ(echo->len, 8);
	CHECK_EQ(get_be(echo->data, 4), offset);
	CHECK_EQ(get_be(echo->data + 4, 4), key);
	free(echo);
}

uint64_t leave_unacknowledged(size_t len)
{
	uint64_t seq;

	peer.hold_acks = true;
	seq = send_numbered(ECHO_PORT, len);
	expect_echo(seq, len);
	return seq;
}

/* wirepeer CASE legacy|tuned|intree LOCAL REMOTE */
int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
