// SPDX-License-Identifier: GPL-2.0-only
/* The server: a thread for each socket. With no SOCKETS it has one, for a service address. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "failover.h"

#define CLIENTS_MAX	64

/* Its counter, in the region of @cookie, is between @added and @added + @doubted. */
struct client {
	uint32_t id;
	uint32_t next;
	uint64_t cookie;
	uint64_t added;
	uint64_t doubted;
};

/* An operation, whose token is its address. */
struct job {
	struct header header;
	struct rdsx_addr peer;
	uint64_t old;
	uint8_t block[BLOCK_BYTES];
};

struct server {
	int fd;
	struct client clients[CLIENTS_MAX];
};

static struct client *find_client(struct server *server, uint32_t id)
{
	struct client *client = server->clients;

	for (; client->id && client->id != id; client++)
		CHECK(client < server->clients + CLIENTS_MAX - 1);
	client->id = id;
	return client;
}

static void begin_job(int fd, const struct rdsx_addr *peer, uint64_t cookie,
		      const struct header *header)
{
	struct job *job = malloc(sizeof(*job));
	struct rdsx_op op = {
		.cookie = cookie,
		.token = (uintptr_t)job,
		.note = header,
		.note_len = sizeof(*header),
		.flags = header->kind == WRITE_LASTING ? RDSX_REPEATABLE : 0,
	};

	CHECK(job && op.cookie);
	job->header = *header;
	job->peer = *peer;
	if (header->kind == ADD) {
		TRY(rdsx_fetch_add(fd, &job->peer, 1, &job->old, &op));
	} else if (header->kind == READ_ONCE || header->kind == READ_LASTING) {
		memset(job->block, 0, block_len(header));
		TRY(rdsx_read(fd, &job->peer, job->block, block_len(header), &op));
	} else {
		block_fill(job->block, header);
		TRY(rdsx_write(fd, &job->peer, job->block, block_len(header), &op));
	}
}

static void end_job(struct server *server, const struct rdsx_status *status)
{
	struct job *job = (struct job *)(uintptr_t)status->token;
	struct client *client = find_client(server, job->header.client);

	if (job->header.kind == ADD && status->code == RDS_RDMA_DROPPED) {
		client->doubted++;
		job->header.dropped = true;
		TRY(rdsx_send(server->fd, &job->peer, &job->header, sizeof(job->header), 0));
	} else if (status->code) {
		FAIL("operation %u of kind %u: %s", job->header.number, job->header.kind,
		     rdsx_status_name(status->code));
	} else if (job->header.kind == ADD) {
		CHECK(job->old >= client->added && job->old <= client->added + client->doubted);
		client->added = job->old + 1;
		client->doubted = 0;
	} else if (job->header.kind == READ_ONCE || job->header.kind == READ_LASTING) {
		block_check(job->block, &job->header);
	}
	free(job);
}

static void take_request(struct server *server, const struct rdsx_msg *msg,
			 const struct datagram *request)
{
	const struct header *header = &request->header;
	struct client *client = find_client(server, header->client);

	if (header->kind == ECHO_SERVICE)
		CHECK(header->number >= client->next);
	else
		CHECK_EQ(header->number, client->next);
	client->next = header->number + 1;

	if (header->kind != ECHO && header->kind != ECHO_SERVICE) {
		client->cookie = msg->datagram.cookie ?: client->cookie;
		begin_job(server->fd, &msg->peer, client->cookie, header);
		return;
	}
	CHECK_EQ(msg->datagram.len, sizeof(*header) + block_len(header));
	block_check(request->block, header);
	TRY(rdsx_send(server->fd, &msg->peer, request, msg->datagram.len, 0));
}

static void *run_server(void *arg)
{
	struct server *server = arg;
	struct datagram request;
	struct rdsx_msg msg;

	for (;;) {
		TRY(rdsx_recv(server->fd, &request, sizeof(request), &msg, -1));
		if (msg.kind == RDSX_MSG_DATAGRAM)
			take_request(server, &msg, &request);
		else if (msg.kind == RDSX_MSG_STATUS)
			end_job(server, &msg.status);
		else if (msg.kind == RDSX_MSG_EVENT)
			check_event(&msg);
	}
	return NULL;
}

int serve(const char *local, int sockets)
{
	static struct server servers[SOCKETS_MAX];
	pthread_t thread;

	CHECK(sockets <= SOCKETS_MAX);
	for (int i = 0; i < (sockets ?: 1); i++) {
		servers[i].fd = open_watching(local, FIRST_PORT + i, sockets);
		CHECK_EQ(pthread_create(&thread, NULL, run_server, &servers[i]), 0);
	}
	puts("serving");
	fflush(stdout);
	return pause();
}
