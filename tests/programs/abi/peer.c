// SPDX-License-Identifier: GPL-2.0-only
/*
 * The other end of a case: a process that carries out requests, on this guest
 * or on the other. They travel over a stream socket, never over RDS, where they
 * could hide a lost wake-up. If a check fails there, the peer's error message
 * takes the place of its reply.
 */
#include "abi.h"

#include <netinet/tcp.h>

#define CONTROL_PORT	4900
#define REPLY_MAGIC	0x00c0ffee

enum peer_op {
	PEER_OPEN,
	PEER_PORT,
	PEER_CLOSE,
	PEER_SET_LIMIT,
	PEER_SET_OPTION,
	PEER_DISABLE_PING,
	PEER_SEND,
	PEER_FLOOD,
	PEER_EXPECT,
	PEER_EXPECT_NOTHING,
};

struct request {
	enum peer_op op;
	int fd;
	int option, value;
	int port;
	unsigned int len, seed, count;
};

struct reply {
	int magic;
	int value;
};

static int control = -1;

/* The peer's side. For it, "here" and "there" are swapped. */

static int do_expect(const struct request *req)
{
	struct addr from = {};

	for (unsigned int i = 0; i < req->count; i++) {
		from = expect_pattern(req->fd, req->len, req->seed + i);
		CHECK(addr_equal(addr_with_port(from, 0), there));
	}
	return addr_port(from);
}

static int do_flood(const struct request *req)
{
	unsigned int sent = 0;

	while (sent < req->count &&
	       try_send(req->fd, addr_with_port(there, req->port), req->len, sent) >= 0)
		sent++;
	CHECK(sent == req->count || errno == ENOBUFS);
	return sent;
}

static int carry_out(const struct request *req)
{
	switch (req->op) {
	case PEER_OPEN:
		return rds_bound(here);
	case PEER_PORT:
		return addr_port(sock_name(req->fd));
	case PEER_CLOSE:
		return CHECK_SYS(close(req->fd));
	case PEER_SET_LIMIT:
		set_limit(req->fd, req->option, req->value);
		return 0;
	case PEER_SET_OPTION:
		sock_set_int(req->fd, SOL_RDS, req->option, req->value);
		return 0;
	case PEER_DISABLE_PING:
		sysctl_override("net/rds/ping_enable", 0);
		return 0;
	case PEER_SEND:
		for (unsigned int i = 0; i < req->count; i++)
			send_pattern(req->fd, addr_with_port(there, req->port), req->len,
				     req->seed + i);
		return 0;
	case PEER_FLOOD:
		return do_flood(req);
	case PEER_EXPECT:
		return do_expect(req);
	case PEER_EXPECT_NOTHING:
		expect_nothing(req->fd);
		return 0;
	}
	FAIL("unknown request %d", req->op);
}

static noreturn void obey(int stream)
{
	struct request req;

	CHECK_SYS(dup2(stream, STDERR_FILENO));
	/* Hold none of the case's sockets open. */
	closefrom(STDERR_FILENO + 1);
	while (recv(STDERR_FILENO, &req, sizeof(req), MSG_WAITALL) == sizeof(req)) {
		struct reply reply = { REPLY_MAGIC, carry_out(&req) };

		CHECK_SYS(send(STDERR_FILENO, &reply, sizeof(reply), MSG_NOSIGNAL));
	}
	exit(0);
}

/* The address, without port, of one end of a dual-stack TCP connection. */
static struct addr host_of(struct addr end)
{
	struct addr ipv4 = addr_parse("0.0.0.0", 0);

	if (!IN6_IS_ADDR_V4MAPPED(&end.in6.sin6_addr))
		return addr_with_port(end, 0);
	ipv4.in.sin_addr.s_addr = end.in6.sin6_addr.s6_addr32[3];
	return ipv4;
}

int peer_serve(void)
{
	int listener = CHECK_SYS(socket(AF_INET6, SOCK_STREAM, 0));

	sock_set_int(listener, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set_int(listener, IPPROTO_TCP, TCP_NODELAY, 1);
	CHECK_SYS(bind_to(listener, addr_parse("::", CONTROL_PORT)));
	CHECK_SYS(listen(listener, 8));
	signal(SIGCHLD, SIG_IGN);
	puts("listening");
	fflush(stdout);

	for (;;) {
		struct addr client = { .len = sizeof(client.in6) };
		int stream = CHECK_SYS(accept(listener, &client.sa, &client.len));

		if (!CHECK_SYS(fork())) {
			here = host_of(sock_name(stream));
			there = host_of(client);
			obey(stream);
		}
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
	int ends[2];

	if (addr_equal(here, there)) {
		CHECK_SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		if (!CHECK_SYS(fork()))
			obey(ends[1]);
		close(ends[1]);
		control = ends[0];
	} else {
		control = CHECK_SYS(socket(there.sa.sa_family, SOCK_STREAM, 0));
		sock_set_int(control, IPPROTO_TCP, TCP_NODELAY, 1);
		CHECK_SYS(connect_to(control, addr_with_port(there, CONTROL_PORT)));
	}
	CHECK(!atexit(peer_stop));
}

static void submit(struct request req)
{
	if (control < 0)
		peer_start();
	CHECK_EQ(send(control, &req, sizeof(req), MSG_NOSIGNAL), sizeof(req));
}

int peer_finish(void)
{
	char text[512] = "";
	struct reply reply;
	ssize_t len;

	len = CHECK_SYS(recv(control, text, sizeof(reply), MSG_WAITALL));
	memcpy(&reply, text, sizeof(reply));
	if (len == sizeof(reply) && reply.magic == REPLY_MAGIC)
		return reply.value;
	CHECK_SYS(recv(control, text + len, sizeof(text) - len - 1, MSG_WAITALL));
	FAIL("the peer failed: %s", text);
}

static int call(struct request req)
{
	submit(req);
	return peer_finish();
}

struct peer peer_open(void)
{
	int fd = call((struct request){ .op = PEER_OPEN });
	int port = call((struct request){ .op = PEER_PORT, .fd = fd });

	return (struct peer){ fd, addr_with_port(there, port) };
}

void peer_close(struct peer peer)
{
	call((struct request){ .op = PEER_CLOSE, .fd = peer.fd });
}

void peer_set_limit(struct peer peer, int option, int bytes)
{
	struct request req = {
		.op = PEER_SET_LIMIT, .fd = peer.fd,
		.option = option, .value = bytes,
	};

	call(req);
}

void peer_set_option(struct peer peer, int option, int value)
{
	struct request req = {
		.op = PEER_SET_OPTION, .fd = peer.fd,
		.option = option, .value = value,
	};

	call(req);
}

void peer_disable_ping(void)
{
	call((struct request){ .op = PEER_DISABLE_PING });
}

void peer_send(struct peer peer, int fd, size_t len, unsigned int seed, unsigned int count)
{
	struct request req = {
		.op = PEER_SEND, .fd = peer.fd, .port = addr_port(sock_name(fd)),
		.len = len, .seed = seed, .count = count,
	};

	call(req);
}

int peer_flood(struct peer peer, int fd, size_t len, unsigned int most)
{
	struct request req = {
		.op = PEER_FLOOD, .fd = peer.fd, .port = addr_port(sock_name(fd)),
		.len = len, .count = most,
	};

	return call(req);
}

void peer_start_expect(struct peer peer, size_t len, unsigned int seed, unsigned int count)
{
	struct request req = {
		.op = PEER_EXPECT, .fd = peer.fd,
		.len = len, .seed = seed, .count = count,
	};

	submit(req);
}

int peer_expect(struct peer peer, size_t len, unsigned int seed, unsigned int count)
{
	peer_start_expect(peer, len, seed, count);
	return peer_finish();
}

void peer_expect_nothing(struct peer peer)
{
	call((struct request){ .op = PEER_EXPECT_NOTHING, .fd = peer.fd });
}
