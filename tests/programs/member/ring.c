// SPDX-License-Identifier: GPL-2.0-only
/* Events as completions, and what poll says to a ring's user. */
#include <pthread.h>

#include "member.h"

#define BOTH	(POLLIN | POLLPRI)

static struct rdsx_ring *ring_open(int fd, uint32_t features)
{
	struct rdsx_ring_params params = {
		.features = features, .sq_entries = 4, .cq_entries = 4, .buffers = 1,
	};
	struct rdsx_ring *ring;

	CHECK_EQ(rdsx_ring_open(fd, &params, &ring), 0);
	return ring;
}

static void post(struct rdsx_ring *ring, uint32_t len, uint64_t token)
{
	rdsx_prep_event(rdsx_ring_get_sqe(ring), (struct rdsx_slice){ .len = len }, token);
}

static struct rdsx_msg complete(struct rdsx_ring *ring, uint64_t token, int result)
{
	const struct rdsx_cqe *cqe;
	struct rdsx_msg msg;

	CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, DEADLINE_MS), 0);
	cqe = rdsx_ring_peek_cqe(ring);
	CHECK(cqe && cqe->token == token && cqe->opcode == RDSX_OP_EVENT);
	CHECK_EQ(cqe->result, result);
	rdsx_cqe_event(cqe, &msg);
	rdsx_ring_cqe_seen(ring);
	return msg;
}

static void *fence_soon(void *fd)
{
	sleep_ms(QUIET_MS);
	CHECK_EQ(rdsx_fence_peer(*(int *)fd, &server), 0);
	return NULL;
}

CASE(ring_wait_ends_with_an_event)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, RDSX_RING_FEATURE_EVENTS);
	struct rdsx_addr nobody = with_port(server, UNBOUND_PORT);
	struct rdsx_msg msg;
	pthread_t thread;

	CHECK_EQ(rdsx_set_event_mask(fd, ~0U), 0);
	CHECK_EQ(rdsx_watch_peer(fd, &server), 0);
	for (int token = 1; token <= 4; token++)
		post(ring, 0, token);
	CHECK_EQ(complete(ring, 1, 0).event.event, RDSX_EVENT_PEER_UP);

	CHECK_EQ(rdsx_send(fd, &nobody, "", 0, 0), 0);
	msg = complete(ring, 2, 0);
	CHECK(msg.kind == RDSX_MSG_EVENT && msg.event.event == RDSX_EVENT_NO_SOCKET);
	CHECK(rdsx_addr_equal(&msg.peer, &nobody) && msg.event.count == 1 && !msg.event.first);

	CHECK_EQ(pthread_create(&thread, NULL, fence_soon, &fd), 0);
	msg = complete(ring, 3, 0);
	CHECK(msg.event.event == RDSX_EVENT_PEER_DOWN && rdsx_addr_same_host(&msg.peer, &server));
	CHECK_EQ(pthread_join(thread, NULL), 0);

	CHECK_EQ(sock_poll(fd, BOTH, 0), 0);
	CHECK_EQ(rdsx_unfence_peer(fd, &server), 0);
	CHECK_EQ(sock_poll(fd, POLLIN, DEADLINE_MS), POLLIN);
	CHECK_EQ(complete(ring, 4, 0).event.event, RDSX_EVENT_PEER_UP);

	/* This one is still posted at close. */
	post(ring, 0, 5);
	CHECK_EQ(rdsx_ring_submit(ring), 0);
	rdsx_ring_close(ring);
	close(fd);
}

/* An event, a status and a datagram wait, and the ring has no entry for any of them. */
CASE(ring_pollin_is_the_rings_alone)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, RDSX_RING_FEATURE_EVENTS);
	struct rdsx_addr self;

	CHECK_EQ(rdsx_local_addr(fd, &self), 0);
	CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	CHECK_EQ(sock_poll(fd, BOTH, 0), POLLPRI);
	CHECK_EQ(rdsx_send_acked(fd, &self, "", 0, 1, 0), 0);
	CHECK_EQ(sock_poll(fd, BOTH, 0), POLLPRI);

	post(ring, 0, 1);
	CHECK_EQ(rdsx_ring_submit(ring), 0);
	CHECK_EQ(sock_poll(fd, BOTH, 0), BOTH);
	CHECK_EQ(complete(ring, 1, 0).event.event, RDSX_EVENT_PEER_UP);
	expect_kind(fd, RDSX_MSG_STATUS);
	CHECK_EQ(sock_poll(fd, BOTH, 0), POLLPRI);
	expect_kind(fd, RDSX_MSG_DATAGRAM);
	CHECK_EQ(sock_poll(fd, BOTH, 0), 0);

	round_trip(fd); /* rdsx_recv() waits for POLLPRI too */
	rdsx_ring_close(ring);
	close(fd);
}

static uint32_t features_shown(int fd)
{
	struct rdsx_ring_params params;
	socklen_t len = sizeof(params);

	CHECK_SYS(getsockopt(fd, SOL_RDS, RDSX_RING_SETUP, &params, &len));
	return params.features;
}

/* A program that answered POLLPRI with recvmsg() would take these from their entries. */
CASE(ring_pollpri_is_not_for_what_entries_will_take)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, RDSX_RING_FEATURE_EVENTS);
	struct rdsx_addr self;

	CHECK(features_shown(fd) & RDSX_RING_FEATURE_EVENTS);
	CHECK_EQ(rdsx_local_addr(fd, &self), 0);
	post(ring, 0, 1);
	rdsx_prep_recv(rdsx_ring_get_sqe(ring), (struct rdsx_slice){}, 2);
	CHECK_EQ(rdsx_ring_submit(ring), 0);
	CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	CHECK_EQ(sock_poll(fd, BOTH, 0), POLLIN);
	CHECK_EQ(rdsx_send(fd, &self, "", 0, 0), 0);
	CHECK_EQ(sock_poll(fd, BOTH, 0), POLLIN);
	rdsx_ring_close(ring);
	close(fd);
}

CASE(ring_event_entry_is_cancelled)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, RDSX_RING_FEATURE_EVENTS);

	post(ring, 0, 1);
	CHECK_EQ(rdsx_ring_submit(ring), 0);
	CHECK_EQ(rdsx_ring_cancel(ring, 1), 0);
	complete(ring, 1, -ECANCELED);
	CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	expect_event(fd, RDSX_EVENT_PEER_UP, &here);
	rdsx_ring_close(ring);
	close(fd);
}

/* Even for a program that asks for all that is on offer. */
CASE(ring_without_the_feature_is_as_before)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, features_shown(fd));

	CHECK_EQ(rdsx_watch_peer(fd, &here), 0);
	post(ring, 0, 1);
	complete(ring, 1, -EOPNOTSUPP);
	CHECK_EQ(sock_poll(fd, BOTH, 0), POLLIN);
	expect_event(fd, RDSX_EVENT_PEER_UP, &here);
	rdsx_ring_close(ring);
	close(fd);
}

CASE(ring_hears_of_the_end_of_an_offer)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, RDSX_RING_FEATURE_EVENTS);
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(ring);
	static uint64_t words[2];
	struct rdsx_msg msg;
	uint64_t cookie;

	CHECK_EQ(rdsx_set_event_mask(fd, EVENT(REGION_ENDED)), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, 0, words, sizeof(words)), 0);
	rdsx_prep_offer(sqe, 0, (struct rdsx_slice){ 0, 8, 8 }, RDSX_USE_ONCE, 1);
	rdsx_sqe_set_peer(sqe, &server);
	CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, DEADLINE_MS), 0);
	CHECK_EQ(rdsx_ring_peek_cqe(ring)->result, 8);
	cookie = rdsx_ring_peek_cqe(ring)->cookie;
	rdsx_ring_cqe_seen(ring);

	post(ring, 0, 2);
	msg = complete(ring, 2, 0);
	CHECK_EQ(msg.event.event, RDSX_EVENT_REGION_ENDED);
	CHECK_EQ(rdsx_event_cookie(&msg.event), cookie);
	CHECK(!words[0] && words[1]);
	rdsx_ring_close(ring);
	close(fd);
}

CASE(ring_event_arguments)
{
	int fd = open_with_tos(0, 0);
	struct rdsx_ring *ring = ring_open(fd, RDSX_RING_FEATURE_EVENTS);
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(ring);
	static struct rdsx_rail_event rail;

	rdsx_prep_event(sqe, (struct rdsx_slice){}, 1);
	sqe->cookie = 1;
	complete(ring, 1, -EINVAL);
	post(ring, sizeof(rail), 2);
	complete(ring, 2, -ENOENT);

	CHECK_EQ(rdsx_ring_add_buffer(ring, 0, &rail, sizeof(rail)), 0);
	post(ring, sizeof(rail), 3);
	CHECK_EQ(rdsx_ring_submit(ring), 0);
	CHECK_EQ(rdsx_ring_remove_buffer(ring, 0), 0);
	complete(ring, 3, -ECANCELED);
	rdsx_ring_close(ring);
	close(fd);
}
