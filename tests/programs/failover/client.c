// SPDX-License-Identifier: GPL-2.0-only
/* The client: a thread and a socket for each load, and the main thread to report. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "failover.h"

#define SERVICE_PATIENCE_MS	500
#define SERVICE_WINDOW		4096

/* A region has pages of its own, since a bounce buffer is synced whole. */
struct slot {
	struct datagram datagram __attribute__((aligned(4096)));
	uint64_t cookie;
};

struct load {
	const char *name;
	enum kind kinds[3];	/* its requests take turns at these */
	uint32_t depth;
	bool ring;
};

struct client {
	struct slot slots[DEPTH + 1];	/* the last is for replies */
	const struct load *load;
	pthread_t thread;
	int fd;
	struct rdsx_ring *ring;
	struct rdsx_addr peer;
	uint32_t id;
	uint32_t sent;
	atomic_uint answered;
	atomic_llong answered_at;
	bool awaited[SERVICE_WINDOW];	/* by number: no reply has come */
};

static const struct load loads[] = {
	{ "echo", { ECHO, ECHO, ECHO }, DEPTH, false },
	{ "once", { WRITE_ONCE, READ_ONCE, WRITE_ONCE }, DEPTH, false },
	{ "lasting", { WRITE_LASTING, READ_LASTING, WRITE_LASTING }, DEPTH, false },
	{ "atomic", { ADD, ADD, ADD }, 1, false },
	{ "ring", { ECHO, WRITE_ONCE, READ_ONCE }, DEPTH, true },
	{ "service", { ECHO_SERVICE, ECHO_SERVICE, ECHO_SERVICE }, 1, false },
};

static struct client clients[SOCKETS_MAX];
static atomic_bool stopping;
static atomic_llong longest_pause;
static int pace;

static struct rdsx_slice slice_of(const struct client *client, const void *bytes, uint32_t len)
{
	return (struct rdsx_slice){ 0, (const char *)bytes - (const char *)client->slots, len };
}

static void request_by_ring(struct client *client, struct datagram *request, uint32_t len)
{
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(client->ring);

	CHECK(sqe);
	if (request->header.kind == ECHO) {
		rdsx_prep_send(sqe, 0, slice_of(client, request, sizeof(request->header) + len), 0);
	} else {
		rdsx_prep_offer(sqe, 0, slice_of(client, request->block, len), RDSX_USE_ONCE, 0);
		rdsx_sqe_set_note(sqe, slice_of(client, request, sizeof(request->header)));
	}
	TRY(rdsx_ring_submit(client->ring));
}

static void request(struct client *client)
{
	struct slot *slot = &client->slots[client->sent % client->load->depth];
	enum kind kind = client->load->kinds[client->sent % 3];
	struct header *header = &slot->datagram.header;
	uint8_t *block = slot->datagram.block;
	uint32_t len;

	*header = (struct header){ client->id, client->sent++, kind, false };
	client->awaited[header->number % SERVICE_WINDOW] = true;
	len = block_len(header);
	if (kind == WRITE_ONCE || kind == WRITE_LASTING)
		memset(block, 0, len);
	else if (kind != ADD)
		block_fill(block, header);

	if (client->ring)
		request_by_ring(client, &slot->datagram, len);
	else if (kind == ECHO || kind == ECHO_SERVICE)
		TRY(rdsx_send(client->fd, &client->peer, header, sizeof(*header) + len, 0));
	else if (slot->cookie && (kind != ADD || !header->number))
		TRY(rdsx_send_cookie(client->fd, &client->peer, header, sizeof(*header),
				     slot->cookie, 0));
	else if (kind == ADD)
		TRY(rdsx_send(client->fd, &client->peer, header, sizeof(*header), 0));
	else
		TRY(rdsx_send_region(client->fd, &client->peer, header, sizeof(*header), block, len,
				     RDSX_USE_ONCE, NULL));
}

static void receive_by_ring(struct client *client, struct datagram *reply)
{
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(client->ring);
	bool received = false;

	CHECK(sqe);
	rdsx_prep_recv(sqe, slice_of(client, reply, sizeof(*reply)), 0);
	while (!received) {
		const struct rdsx_cqe *cqe;

		TRY(rdsx_ring_submit_and_wait(client->ring, 1, -1));
		while ((cqe = rdsx_ring_peek_cqe(client->ring))) {
			TRY(cqe->result);
			received |= cqe->opcode == RDSX_OP_RECV;
			rdsx_ring_cqe_seen(client->ring);
		}
	}
}

/* Returns false if a request to a service has had no reply in time. */
static bool receive(struct client *client, struct datagram *reply)
{
	bool service = client->load->kinds[0] == ECHO_SERVICE;
	struct rdsx_msg msg = {};

	if (client->ring)
		receive_by_ring(client, reply);
	while (!client->ring && msg.kind != RDSX_MSG_DATAGRAM) {
		int err = rdsx_recv(client->fd, reply, sizeof(*reply), &msg,
				    service ? SERVICE_PATIENCE_MS : -1);

		if (service && (err == -ETIMEDOUT || err == -EAGAIN))
			return false;
		TRY(err);
		if (msg.kind == RDSX_MSG_EVENT)
			check_event(&msg);
	}
	return true;
}

static void take_reply(struct client *client, const struct datagram *reply)
{
	const struct header *header = &reply->header;
	long long now = now_ms(), pause = now - client->answered_at;

	CHECK_EQ(header->client, client->id);
	CHECK(header->number < client->sent && client->awaited[header->number % SERVICE_WINDOW]);
	client->awaited[header->number % SERVICE_WINDOW] = false;
	/* A reply may wait on a node while the service's address is elsewhere. */
	if (header->kind != ECHO_SERVICE)
		CHECK_EQ(header->number, client->answered);
	if (header->kind == ECHO || header->kind == ECHO_SERVICE)
		block_check(reply->block, header);
	else if (header->kind != ADD)
		block_check(client->slots[header->number % client->load->depth].datagram.block,
			    header);

	if (client->answered && pause > longest_pause)
		longest_pause = pause;
	client->answered_at = now;
	if (header->number >= client->answered)
		client->answered = header->number + 1;
}

/* A few requests to a service may wait at once. When its address moves, all of them can be lost. */
static bool may_ask_again(const struct client *client)
{
	return client->sent - client->answered < 8 || !TRY(rdsx_unacked_bytes(client->fd));
}

static void *run_client(void *arg)
{
	struct client *client = arg;
	struct datagram *reply = &client->slots[DEPTH].datagram;

	while (!stopping || client->answered != client->sent) {
		while (!stopping && client->sent - client->answered < client->load->depth)
			request(client);
		if (client->answered == client->sent)
			break;
		if (receive(client, reply))
			take_reply(client, reply);
		else if (may_ask_again(client))
			request(client);
		else
			sleep_ms(SERVICE_PATIENCE_MS);
		sleep_ms(pace);
	}
	return NULL;
}

static void open_ring(struct client *client)
{
	const struct rdsx_ring_params params = {
		.sq_entries = 4 * DEPTH, .cq_entries = 4 * DEPTH, .buffers = 1, .destinations = 1,
	};

	TRY(rdsx_ring_open(client->fd, &params, &client->ring));
	TRY(rdsx_ring_add_buffer(client->ring, 0, client->slots, sizeof(client->slots)));
	TRY(rdsx_ring_add_destination(client->ring, 0, &client->peer.sa, sizeof(client->peer.in6)));
}

static void start_client(int index, const char *name, const char *local, const char *peer)
{
	struct client *client = &clients[index];
	const struct load *load = loads;

	for (; strcmp(load->name, name); load++)
		CHECK(load < loads + ARRAY_SIZE(loads) - 1);
	client->load = load;
	client->fd = open_watching(local, 0, !load->ring && load->kinds[0] != ECHO_SERVICE);
	TRY(rdsx_addr_parse(peer, FIRST_PORT + index, &client->peer));
	CHECK_SYS(getrandom(&client->id, sizeof(client->id), GRND_INSECURE));
	client->id |= 1;
	if (load->ring)
		open_ring(client);
	for (uint32_t i = 0; i < load->depth; i++) {
		if (load->kinds[0] == WRITE_LASTING || load->kinds[0] == ADD)
			TRY(rdsx_register_region(client->fd, client->slots[i].datagram.block,
						 BLOCK_BYTES, 0, &client->slots[i].cookie));
	}
	CHECK_EQ(pthread_create(&client->thread, NULL, run_client, client), 0);
}

/* Whether each client has had replies to requests that it made after the last time. */
static bool all_moved_on(int count)
{
	static uint32_t marks[SOCKETS_MAX];

	for (int i = 0; i < count; i++) {
		if (clients[i].answered <= marks[i])
			return false;
	}
	for (int i = 0; i < count; i++)
		marks[i] = clients[i].answered + clients[i].load->depth;
	return true;
}

int ask(const char *local, const char *peer, char *names, int pace_ms)
{
	const struct timespec period = { .tv_nsec = (pace_ms < 200 ? 50 : 200) * 1000000 };
	int count = 0, caught = 0;
	unsigned int rounds = 0;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &signals, NULL));
	pace = pace_ms;
	for (const char *name; (name = strsep(&names, ",")); count++) {
		CHECK(count < SOCKETS_MAX);
		start_client(count, name, local, peer);
	}

	setlinebuf(stdout);
	puts("0 0");
	while (caught != SIGTERM) {
		if (caught == SIGUSR1)
			longest_pause = 0;
		if (all_moved_on(count))
			printf("%u %lld\n", ++rounds, longest_pause);
		caught = sigtimedwait(&signals, NULL, &period);
	}
	stopping = true;
	for (int i = 0; i < count; i++)
		pthread_join(clients[i].thread, NULL);
	return 0;
}
