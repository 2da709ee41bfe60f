// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each side asks the other to write or read a region, one after another. A fault may
 * fail any of that, and the request is then given up. What claims success must be right.
 */
#include <poll.h>
#include <string.h>

#include "churn.h"

#define BUFFERS		16
#define BYTES		9001
#define GIVE_UP_MS	1500
#define PAUSE_MS	50

struct message {
	uint32_t seed;		/* names the request. Odd ones are READs */
	uint32_t is_answer;
};

static int fd;
static char regions[BUFFERS][BYTES], locals[BUFFERS][BYTES];
static uint32_t local_seeds[BUFFERS];	/* 0: free */
static uint32_t asked;
/* A request that is given up keeps its region for a while, or a late answer would break the QP. */
static uint64_t cookies[BUFFERS];
static long long next_request_at;
/* Only the last request of a backlog is answered. The others have been given up. */
static uint32_t due_seed;
static uint64_t due_cookie;

static void tolerate(ssize_t sent)
{
	if (sent < 0 && errno != EAGAIN && errno != ENOBUFS && errno != ENODEV &&
	    errno != ETIMEDOUT)
		FAIL("a send with RDMA: %m");
}

static size_t size_of(uint32_t seed)
{
	return seed % 2 && read_bytes < BYTES ? read_bytes : BYTES;
}

/* A buffer that is read never changes: a READ may be so late that it meets the next request. */
static uint32_t pattern_of(uint32_t seed)
{
	return seed % 2 ? seed % BUFFERS : seed;
}

static void ask(void)
{
	struct message request = { .seed = ++asked };
	uint64_t *cookie = &cookies[asked % BUFFERS];
	struct rds_free_mr_args old = { .cookie = *cookie };
	char *region = regions[asked % BUFFERS];
	struct rds_get_mr_args map = {
		{ (uintptr_t)region, BYTES }, (uintptr_t)cookie, RDS_RDMA_USE_ONCE
	};

	/* It may have been used after all, or undone. */
	if (*cookie && setsockopt(fd, SOL_RDS, RDS_FREE_MR, &old, sizeof(old)))
		CHECK_EQ(errno, EINVAL);
	*cookie = 0;
	pattern_fill(region, BYTES, asked % 2 ? pattern_of(asked) : 0);
	tolerate(send_with_cmsg(fd, &request, sizeof(request), peer, RDS_CMSG_RDMA_MAP, &map,
				sizeof(map)));
	next_request_at = now_ms() + GIVE_UP_MS;
}

static void answer(uint32_t seed, uint64_t cookie)
{
	struct message reply = { seed, true };
	bool write = seed % 2 == 0;
	ssize_t sent;
	int i = 0;

	while (i < BUFFERS && local_seeds[i])
		i++;
	if (i == BUFFERS)
		return;
	pattern_fill(locals[i], BYTES, write ? seed : 0);
	sent = send_with_rdma(fd, &reply, sizeof(reply), peer, write, cookie, locals[i],
			      size_of(seed), i);
	tolerate(sent);
	local_seeds[i] = sent < 0 ? 0 : seed;
}

static void verify(const char *bytes, uint32_t seed)
{
	if (!pattern_matches(bytes, size_of(seed), pattern_of(seed)))
		FAIL("RDMA request %#x succeeded with wrong data", seed);
	memory->transfers++;
}

static void handle(const struct arrival *arrival, const struct message *message)
{
	if (arrival->cmsg_type == RDS_CMSG_RDMA_STATUS) {
		uint64_t i = arrival->status.user_token;

		CHECK(i < BUFFERS && local_seeds[i]);
		if (arrival->status.status == RDS_RDMA_SUCCESS && local_seeds[i] % 2)
			verify(locals[i], local_seeds[i]);
		local_seeds[i] = 0;
	} else if (!message->is_answer) {
		CHECK_EQ(arrival->cmsg_type, RDS_CMSG_RDMA_DEST);
		due_seed = message->seed;
		due_cookie = arrival->cookie;
	} else if (asked - message->seed < BUFFERS) {
		if (message->seed % 2 == 0)
			verify(regions[message->seed % BUFFERS], message->seed);
		cookies[message->seed % BUFFERS] = 0;
		if (message->seed == asked)
			next_request_at = now_ms() + PAUSE_MS;
	}
}

void *rdma_run(void *unused)
{
	struct addr name = addr_with_port(local, RDMA_PORT);

	fd = rds_socket();
	WAIT_UNTIL(!bind(fd, &name.sa, name.len));
	asked = memory->life << 20;
	for (;;) {
		struct message message;
		struct arrival arrival = receive_with_cmsg(fd, &message, sizeof(message));

		if (arrival.len >= 0) {
			handle(&arrival, &message);
		} else if (due_seed) {
			answer(due_seed, due_cookie);
			due_seed = 0;
		} else if (now_ms() >= next_request_at) {
			ask();
		} else {
			sock_poll(fd, POLLIN, PAUSE_MS);
		}
	}
	return NULL;
}
