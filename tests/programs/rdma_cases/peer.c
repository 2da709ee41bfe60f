// SPDX-License-Identifier: GPL-2.0-only
/*
 * The other end of a case: a process that carries out requests, on this guest
 * or on the other. They travel over a stream socket between the other pair of
 * addresses, which a cut of the path spares. If a check fails there, the peer's
 * error message takes the place of its reply.
 */
#include "cases.h"

#include <netinet/tcp.h>

#define CONTROL_PORT	4901
#define REPLY_MAGIC	0x00c0ffee
#define SYNC_NOTE	0x5c

enum peer_op {
	PEER_OPEN,
	PEER_CLOSE,
	PEER_SEND_NOTE,
	PEER_EXPECT_NOTE,
	PEER_EXPECT_NOTHING,
	PEER_TRANSFER,
	PEER_OFFER,
	PEER_FREE,
	PEER_CHECK,
	PEER_WITHDRAW,
	PEER_BREAK_LINKS,
	PEER_PATH_CUT,
	PEER_PATH_MEND,
};

/* A reply is the request with its results filled in. */
struct request {
	int magic;
	enum peer_op op;
	struct addr here, there, absent;	/* as the case sees them */
	struct channel ch;			/* as the peer sees it */
	struct remote remote;
	uint64_t note, flags;
	int64_t offset;
	size_t len;
	unsigned int seed;
	int status;
};

static int control = -1;

struct channel channel_to(struct addr from, struct addr to)
{
	struct channel ch = { .fd = rds_bound(from), .peer_fd = -1, .peer = to };

	ch.addr = sock_name(ch.fd);
	sock_set_timeout(ch.fd, SO_RCVTIMEO, DEADLINE_MS);
	return ch;
}

/* The peer's side. */

static void carry_out(struct request *req)
{
	struct remote *remote = &req->remote;

	switch (req->op) {
	case PEER_OPEN:
		req->ch = channel_to(req->ch.addr, req->ch.peer);
		break;
	case PEER_CLOSE:
		CHECK_SYS(close(req->ch.fd));
		break;
	case PEER_SEND_NOTE:
		send_note(req->ch, req->note);
		break;
	case PEER_EXPECT_NOTE:
		remote->cookie = expect_note(req->ch, req->note);
		break;
	case PEER_EXPECT_NOTHING:
		expect_nothing(req->ch);
		break;
	case PEER_TRANSFER:
		req->status = transfer(req->ch, remote->cookie, req->flags, req->offset, req->len,
				       req->seed);
		break;
	case PEER_OFFER:
		remote->buf = buffer_new(req->len, req->offset, req->seed);
		CHECK_SYS(try_register(req->ch, BY_MAP, range_of(remote->buf), req->flags,
				       &remote->cookie));
		break;
	case PEER_FREE:
		CHECK_SYS(free_mr(req->ch, remote->cookie, 0));
		break;
	case PEER_CHECK:
		buffer_check(remote->buf, req->seed);
		break;
	case PEER_WITHDRAW:
		CHECK_SYS(free_mr(req->ch, remote->cookie, RDS_RDMA_INVALIDATE));
		buffer_free(remote->buf);
		break;
	case PEER_BREAK_LINKS:
		break_links();
		break;
	case PEER_PATH_CUT:
		path_cut();
		CHECK(!atexit(path_mend));
		break;
	case PEER_PATH_MEND:
		path_mend();
		break;
	}
}

static noreturn void obey(int stream)
{
	struct request req;

	CHECK_SYS(dup2(stream, STDERR_FILENO));
	/* Hold none of the case's sockets open. */
	closefrom(STDERR_FILENO + 1);
	while (recv(STDERR_FILENO, &req, sizeof(req), MSG_WAITALL) == sizeof(req)) {
		here = req.there;
		there = req.here;
		absent = req.absent;
		carry_out(&req);
		CHECK_SYS(send(STDERR_FILENO, &req, sizeof(req), MSG_NOSIGNAL));
	}
	exit(0);
}

int peer_serve(void)
{
	int listener = CHECK_SYS(socket(AF_INET6, SOCK_STREAM, 0));
	struct addr any = addr_parse("::", CONTROL_PORT);

	sock_set_int(listener, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set_int(listener, IPPROTO_TCP, TCP_NODELAY, 1);
	CHECK_SYS(bind(listener, &any.sa, any.len));
	CHECK_SYS(listen(listener, 8));
	signal(SIGCHLD, SIG_IGN);
	puts("listening");

	for (;;) {
		int stream = CHECK_SYS(accept(listener, NULL, NULL));

		if (!CHECK_SYS(fork()))
			obey(stream);
		close(stream);
	}
}

/* The case's side. */

/* Waits for the peer to exit, so that the next case meets nothing of it. */
static void peer_stop(void)
{
	char byte;

	shutdown(control, SHUT_WR);
	sock_set_timeout(control, SO_RCVTIMEO, DEADLINE_MS);
	while (read(control, &byte, 1) > 0)
		fputc(byte, stderr);
}

static void peer_start(void)
{
	struct addr server = addr_with_port(other_there, CONTROL_PORT);
	int ends[2];

	if (addr_equal(here, there)) {
		CHECK_SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		if (!CHECK_SYS(fork()))
			obey(ends[1]);
		close(ends[1]);
		control = ends[0];
	} else {
		control = CHECK_SYS(socket(server.sa.sa_family, SOCK_STREAM, 0));
		sock_set_int(control, IPPROTO_TCP, TCP_NODELAY, 1);
		CHECK_SYS(connect(control, &server.sa, server.len));
	}
	CHECK(!atexit(peer_stop));
}

static struct channel mirrored(struct channel ch)
{
	return (struct channel){ ch.peer_fd, ch.fd, ch.peer, ch.addr };
}

static struct request call(struct request req)
{
	char reply[sizeof(req) + 1] = "";

	if (control < 0)
		peer_start();
	req.magic = REPLY_MAGIC;
	req.here = here;
	req.there = there;
	req.absent = absent;
	req.ch = mirrored(req.ch);
	CHECK_EQ(send(control, &req, sizeof(req), MSG_NOSIGNAL), sizeof(req));
	CHECK_SYS(recv(control, reply, sizeof(req), MSG_WAITALL));
	memcpy(&req, reply, sizeof(req));
	if (req.magic != REPLY_MAGIC)
		FAIL("the peer failed: %s", reply);
	return req;
}

static struct channel open_between(struct addr from, struct addr to)
{
	struct channel ch = channel_to(from, to);
	struct channel theirs = call((struct request){ .op = PEER_OPEN, .ch = ch }).ch;

	ch.peer_fd = theirs.fd;
	ch.peer = theirs.addr;
	channel_sync(ch);
	return ch;
}

struct channel channel_open(void)
{
	return open_between(here, there);
}

void channels_open(struct channel *chs, int count)
{
	for (int i = 0; i < count; i++)
		chs[i] = channel_open();
}

struct channel channel_beside(struct channel ch)
{
	uint16_t port = addr_port(ch.addr);

	/* Ports that are equal modulo 64 share a flow. */
	return open_between(addr_with_port(here, port < 128 ? port + 64 : port - 64), there);
}

struct channel other_channel_open(void)
{
	return open_between(other_here, other_there);
}

void channel_sync(struct channel ch)
{
	send_note(ch, SYNC_NOTE);
	peer_expect_note(ch, SYNC_NOTE);
	peer_send_note(ch, SYNC_NOTE);
	expect_note(ch, SYNC_NOTE);
}

void peer_close(struct channel ch)
{
	call((struct request){ .op = PEER_CLOSE, .ch = ch });
}

void peer_send_note(struct channel ch, uint64_t note)
{
	call((struct request){ .op = PEER_SEND_NOTE, .ch = ch, .note = note });
}

uint64_t peer_expect_note(struct channel ch, uint64_t note)
{
	struct request req = { .op = PEER_EXPECT_NOTE, .ch = ch, .note = note };

	return call(req).remote.cookie;
}

void peer_expect_nothing(struct channel ch)
{
	call((struct request){ .op = PEER_EXPECT_NOTHING, .ch = ch });
}

void peer_break_links(void)
{
	call((struct request){ .op = PEER_BREAK_LINKS });
}

void peer_path_cut(void)
{
	call((struct request){ .op = PEER_PATH_CUT });
}

void peer_path_mend(void)
{
	call((struct request){ .op = PEER_PATH_MEND });
}

uint64_t offer(struct channel ch, enum method how, struct buffer buf, uint64_t flags)
{
	uint64_t cookie = 0;

	CHECK_SYS(try_register(ch, how, range_of(buf), flags, &cookie));
	CHECK(cookie);
	if (how != BY_MAP)
		CHECK_SYS(send_cmsg(ch, OFFER_NOTE, RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie)));
	CHECK_EQ(peer_expect_note(ch, OFFER_NOTE), cookie);
	return cookie;
}

int peer_transfer(struct channel ch, uint64_t cookie, uint64_t flags, int64_t offset, size_t len,
		  unsigned int seed)
{
	struct request req = {
		.op = PEER_TRANSFER, .ch = ch, .remote.cookie = cookie,
		.flags = flags, .offset = offset, .len = len, .seed = seed,
	};
	int status = call(req).status;

	if (!status)
		CHECK_EQ(expect_note(ch, TRANSFER_NOTE), 0);
	return status;
}

void check_usable(struct channel ch, uint64_t cookie, struct buffer buf, unsigned int seed)
{
	CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, 0, buf.len, seed), 0);
	buffer_check(buf, seed);
	CHECK_EQ(peer_transfer(ch, cookie, OP_READ, 0, buf.len, seed), 0);
}

void check_refused(struct channel ch, uint64_t cookie, uint64_t flags, int64_t offset, size_t len)
{
	int status = peer_transfer(ch, cookie, flags, offset, len, 0xbad);

	if (!is_refusal(status))
		FAIL("a %s of %zu bytes at %lld got status %d", flags & OP_WRITE ? "WRITE" : "READ",
		     len, (long long)offset, status);
	channel_sync(ch);
}

static struct remote take_offer(struct request req)
{
	struct remote remote = call(req).remote;

	CHECK_EQ(expect_note(req.ch, OFFER_NOTE), remote.cookie);
	return remote;
}

struct remote peer_offer(struct channel ch, size_t len, size_t offset, unsigned int seed)
{
	return take_offer((struct request){
		.op = PEER_OFFER, .ch = ch, .len = len, .offset = offset, .seed = seed,
	});
}

struct remote peer_offer_once(struct channel ch, size_t len, unsigned int seed)
{
	return take_offer((struct request){
		.op = PEER_OFFER, .ch = ch, .len = len, .seed = seed, .flags = RDS_RDMA_USE_ONCE,
	});
}

void peer_check(struct remote remote, unsigned int seed)
{
	call((struct request){ .op = PEER_CHECK, .remote = remote, .seed = seed });
}

void peer_free_and_check(struct channel ch, struct remote region, unsigned int seed)
{
	call((struct request){ .op = PEER_FREE, .ch = ch, .remote = region });
	peer_check(region, seed);
}

void peer_withdraw(struct channel ch, struct remote remote)
{
	call((struct request){ .op = PEER_WITHDRAW, .ch = ch, .remote = remote });
}
