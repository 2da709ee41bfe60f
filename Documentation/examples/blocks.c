// SPDX-License-Identifier: GPL-2.0-only
/*
 * A block store that is replicated on three nodes: see Documentation/tutorial.md.
 *
 *   blocks server SELF ADDRESS0 ADDRESS1 ADDRESS2     keeps blocks in the current directory
 *   blocks client SELF ADDRESS0 ADDRESS1 ADDRESS2     reads "put NUMBER TEXT" and "get NUMBER"
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include <librdsx.h>

#define NODES		3
#define PORT		4800
#define TIMEOUT_MS	2000
#define TRIES		15

struct block {
	uint64_t version;
	uint64_t writer;	/* random: it orders two puts that chose the same version */
	char text[4096];
};

enum { GET, PUT, DONE, SUSPECT, EVICT };

struct message {
	uint32_t type;
	uint32_t number;	/* of a block, or in SUSPECT and EVICT of a node */
	uint64_t round;		/* DONE has that of its request */
};

/* A server's GET or PUT while its RDMA runs. */
struct job {
	struct rdsx_addr client;
	struct message request;
	struct block block;
};

static struct rdsx_addr nodes[NODES];
static bool down[NODES];
static int self, fd, directory;

static int check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
	return result;
}

static void join(uint16_t port)
{
	struct rdsx_addr local = nodes[self];

	local.in.sin_port = htons(port);
	fd = check(rdsx_open(&local, 0), "opening a socket");
	check(rdsx_set_event_mask(fd, RDSX_EVENT_BIT(RDSX_EVENT_PEER_UP) |
				  RDSX_EVENT_BIT(RDSX_EVENT_PEER_DOWN) |
				  RDSX_EVENT_BIT(RDSX_EVENT_NO_SOCKET)), "choosing events");
	for (int i = 0; i < NODES; i++)
		check(rdsx_watch_peer(fd, &nodes[i]), "watching");
}

/* Returns the node that @msg is from or about, or NODES. Keeps down[] up to date. */
static int node_of(const struct rdsx_msg *msg)
{
	int i = 0;

	while (i < NODES && !rdsx_addr_same_host(&msg->peer, &nodes[i]))
		i++;
	if (i < NODES && msg->kind == RDSX_MSG_EVENT && msg->event.event != RDSX_EVENT_NO_SOCKET)
		down[i] = msg->event.event == RDSX_EVENT_PEER_DOWN;
	return i;
}

static bool is_newer(const struct block *a, const struct block *b)
{
	return a->version != b->version ? a->version > b->version : a->writer > b->writer;
}

static void load(uint32_t number, struct block *block)
{
	char name[16];
	int file;

	sprintf(name, "%u", number);
	file = open(name, O_RDONLY);
	if (file < 0 && errno == ENOENT)
		memset(block, 0, sizeof(*block));
	else if (read(file, block, sizeof(*block)) != sizeof(*block) || close(file))
		err(1, "reading block %s", name);
}

/* A crash leaves the old block or the new one, since rename() is atomic. */
static void store(uint32_t number, const struct block *block)
{
	int file = open("new", O_WRONLY | O_CREAT | O_SYNC, 0600);
	char name[16];

	sprintf(name, "%u", number);
	if (write(file, block, sizeof(*block)) != sizeof(*block) || close(file) ||
	    rename("new", name) || fsync(directory))
		err(1, "writing block %s", name);
}

/* A server never waits for room: it drops what does not fit, and the client asks again. */
static void tell(const struct rdsx_addr *to, uint32_t type, uint32_t number, uint64_t round)
{
	struct message message = { type, number, round };

	rdsx_send(fd, to, &message, sizeof(message), RDSX_DONTWAIT);
}

static void start_job(const struct rdsx_msg *msg, const struct message *request)
{
	struct job *job = malloc(sizeof(*job));
	struct message done = { DONE, request->number, request->round };
	struct rdsx_op op = { msg->datagram.cookie, .token = (uintptr_t)job };
	int failed;

	if (!job)
		return;
	job->client = msg->peer;
	job->request = *request;
	if (request->type == PUT) {
		op.flags = RDSX_DONTWAIT;
		failed = rdsx_read(fd, &job->client, &job->block, sizeof(job->block), &op);
	} else {
		load(request->number, &job->block);
		op.flags = RDSX_DONTWAIT | RDSX_REPEATABLE;
		op.note = &done;
		op.note_len = sizeof(done);
		failed = rdsx_write(fd, &job->client, &job->block, sizeof(job->block), &op);
	}
	if (failed)
		free(job);
}

static void finish_job(struct job *job, int status)
{
	struct block old;

	if (job->request.type == PUT && status == RDS_RDMA_SUCCESS) {
		load(job->request.number, &old);
		if (is_newer(&job->block, &old))
			store(job->request.number, &job->block);
		tell(&job->client, DONE, job->request.number, job->request.round);
	}
	free(job);
}

/* The node that is neither this one nor @other. */
static int third(int other)
{
	return 0 + 1 + 2 - self - other;
}

static void evict(int node)
{
	int result;

	do
		result = rdsx_fence_peer(fd, &nodes[node]);
	while (result == -ETIMEDOUT);
	check(result, "fencing");
	printf("evicted node %d\n", node);
}

static void server(void)
{
	directory = open(".", O_RDONLY);
	if (fsync(directory))
		err(1, "the current directory");
	join(PORT);
	puts("ready");
	for (;;) {
		struct message in;
		struct rdsx_msg msg;
		int node;

		check(rdsx_recv(fd, &in, sizeof(in), &msg, -1), "receiving");
		node = node_of(&msg);
		if (msg.kind == RDSX_MSG_STATUS)
			finish_job((struct job *)(uintptr_t)msg.status.token, msg.status.code);
		if (node == NODES)
			continue;
		if (msg.kind == RDSX_MSG_EVENT && msg.event.event == RDSX_EVENT_PEER_DOWN)
			tell(&nodes[third(node)], SUSPECT, node, 0);
		if (msg.kind != RDSX_MSG_DATAGRAM || msg.datagram.sent_len != sizeof(in))
			continue;
		if (in.type == GET || in.type == PUT) {
			start_job(&msg, &in);
		} else if (node != self && in.type == SUSPECT && down[third(node)]) {
			evict(third(node));
			tell(&nodes[node], EVICT, third(node), 0);
		} else if (node != self && in.type == EVICT) {
			evict(third(node));
		}
	}
}

/* After a time-out the region is freed, and cookie 0 waits for the keys of all that are. */
static void end_loan(uint64_t cookie)
{
	int result = rdsx_free_region(fd, cookie, RDSX_INVALIDATE);

	while (result == -ETIMEDOUT)
		result = rdsx_free_region(fd, 0, RDSX_INVALIDATE);
	check(result, "ending a loan");
}

/* Lends copies[i] to server i for one request. Returns a bit for each server that has served it. */
static unsigned int ask_all(const struct message *request, struct block copies[NODES])
{
	unsigned int rights = request->type == GET ? RDSX_WRITE_ONLY : RDSX_READ_ONLY;
	unsigned int lent = 0, gone = 0, done = 0;
	uint64_t cookies[NODES];
	struct message in;
	struct rdsx_msg msg;

	for (int i = 0; i < NODES; i++) {
		if (!down[i] && !rdsx_send_region(fd, &nodes[i], request, sizeof(*request),
						  &copies[i], sizeof(copies[i]),
						  rights | RDSX_DONTWAIT, &cookies[i]))
			lent |= 1 << i;
	}
	while ((lent & ~(done | gone) || __builtin_popcount(done) <= NODES / 2) &&
	       !rdsx_recv(fd, &in, sizeof(in), &msg, TIMEOUT_MS)) {
		unsigned int bit = lent & 1 << node_of(&msg);

		if (msg.kind == RDSX_MSG_EVENT && msg.event.event != RDSX_EVENT_PEER_UP)
			gone |= bit;
		if (msg.kind == RDSX_MSG_DATAGRAM && msg.datagram.sent_len == sizeof(in) &&
		    in.type == DONE && in.round == request->round)
			done |= bit;
	}
	for (int i = 0; i < NODES; i++) {
		if (lent & 1 << i)
			end_loan(cookies[i]);
	}
	return done;
}

static uint64_t random_word(void)
{
	uint64_t word;

	if (getrandom(&word, sizeof(word), 0) != sizeof(word))
		err(1, "getrandom");
	return word;
}

static unsigned int ask_majority(uint32_t type, uint32_t number, struct block copies[NODES])
{
	for (int i = 0; i < TRIES; i++) {
		struct message request = { type, number, random_word() };
		unsigned int done = ask_all(&request, copies);

		if (__builtin_popcount(done) > NODES / 2)
			return done;
	}
	errx(1, "no majority answers");
}

/* Puts @text in a block, or if that is NULL gets the block. */
static struct block get_or_put(uint32_t number, const char *text)
{
	static struct block copies[NODES];
	unsigned int done = ask_majority(GET, number, copies);
	struct block newest = {};

	for (int i = 0; i < NODES; i++) {
		if (done & 1 << i && is_newer(&copies[i], &newest))
			newest = copies[i];
	}
	if (text) {
		newest = (struct block){ newest.version + 1, random_word(), "" };
		strcpy(newest.text, text);
	}
	for (int i = 0; i < NODES; i++)
		copies[i] = newest;
	ask_majority(PUT, number, copies);
	return newest;
}

static void client(void)
{
	char line[8192], text[sizeof(((struct block *)0)->text)];
	uint32_t number;
	char end;

	join(0);
	while (fgets(line, sizeof(line), stdin)) {
		if (sscanf(line, "put %u %4095[^\n]%c", &number, text, &end) == 3 && end == '\n')
			printf("version %ju\n", (uintmax_t)get_or_put(number, text).version);
		else if (sscanf(line, "get %u", &number) == 1)
			printf("%.4095s\n", get_or_put(number, NULL).text);
		else
			errx(2, "say 'put NUMBER TEXT', with up to 4095 bytes, or 'get NUMBER'");
	}
}

int main(int argc, char **argv)
{
	if (argc != 3 + NODES || (strcmp(argv[1], "server") && strcmp(argv[1], "client")) ||
	    strlen(argv[2]) != 1 || !strchr("012", *argv[2]))
		errx(2, "usage: blocks server|client 0|1|2 ADDRESS0 ADDRESS1 ADDRESS2");
	self = atoi(argv[2]);
	for (int i = 0; i < NODES; i++)
		check(rdsx_addr_parse(argv[3 + i], PORT, &nodes[i]), argv[3 + i]);
	setlinebuf(stdout);
	if (!strcmp(argv[1], "server"))
		server();
	else
		client();
	return 0;
}
