// SPDX-License-Identifier: GPL-2.0-only
/* The loads by sendmsg() and recvmsg(), which both modules serve. */
#include <poll.h>
#include <string.h>

#include "inflight.h"

#define SOCKET_BUFFER	(32 * 1024 * 1024)

static int fd;
static uint64_t lent_cookie;

static void open_socket(void)
{
	fd = rds_bound(run.local);
	sock_set_int(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER);
	sock_set_int(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
}

static void send_plain(char *buf, size_t len, uint64_t number)
{
	stamp(buf, len, number);
	CHECK_EQ(CHECK_SYS(send_to(fd, buf, len, 0, run.peer)), len);
}

/* Unlike send_with_cmsg(), this waits. */
static void send_control(size_t len, uint64_t op, int type, const void *args, size_t args_len)
{
	union {
		struct cmsghdr head;
		char buf[CMSG_SPACE(sizeof(struct rds_rdma_args))];
	} control = {
		.head.cmsg_len = CMSG_LEN(args_len),
		.head.cmsg_level = SOL_RDS,
		.head.cmsg_type = type,
	};
	struct iovec iov = { note_out(op), len };
	struct msghdr msg = {
		.msg_name = &run.peer.sa,
		.msg_namelen = run.peer.len,
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(args_len),
	};

	memcpy(control.buf + CMSG_LEN(0), args, args_len);
	stamp(note_out(op), len, op);
	CHECK_EQ(CHECK_SYS(sendmsg(fd, &msg, 0)), len);
}

static void send_region(size_t len, uint64_t op, char *region, size_t bytes, uint64_t flags)
{
	struct rds_get_mr_args map = {
		.vec = { (uintptr_t)region, bytes },
		.flags = RDS_RDMA_READWRITE | flags,
	};

	send_control(len, op, RDS_CMSG_RDMA_MAP, &map, sizeof(map));
}

static void send_rdma(uint64_t op, uint64_t cookie, size_t offset, uint64_t flags)
{
	struct rds_iovec local = { (uintptr_t)data_slot(op), run.bytes };
	struct rds_rdma_args args = {
		.cookie = cookie,
		.remote_vec = { offset, run.bytes },
		.local_vec_addr = (uintptr_t)&local,
		.nr_local = 1,
		.flags = flags | (is_write(op) ? RDS_RDMA_READWRITE : 0),
		.user_token = op,
	};

	stamp_local(op);
	send_control(NOTE_BYTES, op, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
}

/* Its length is negative if nothing had come, and it was not to @wait. */
static struct arrival receive(char *buf, size_t len, bool wait)
{
	for (;;) {
		struct arrival arrival = receive_with_cmsg(fd, buf, len);

		if (arrival.len < 0)
			CHECK_EQ(errno, EAGAIN);
		if (arrival.len >= 0 || !wait)
			return arrival;
		sock_poll(fd, POLLIN, -1);
	}
}

/* The in-tree module maps only once it is connected, so the client speaks first. */
int greet_client(void)
{
	open_socket();
	say("ready");
	CHECK_EQ(receive(spare_notes(), NOTE_BYTES, true).len, NOTE_BYTES);
	if (uses_lent_region())
		send_region(NOTE_BYTES, 0, run.data, run.lent_bytes, 0);
	else
		send_plain(spare_notes(), NOTE_BYTES, 0);
	return fd;
}

int greet_server(uint64_t *cookie)
{
	open_socket();
	send_plain(spare_notes(), NOTE_BYTES, 0);
	*cookie = receive(spare_notes(), NOTE_BYTES, true).cookie;
	return fd;
}

static void classic_serve(void)
{
	size_t len = inbound_bytes();
	char *buf = run.load == LOAD_REQUEST ? run.data : spare_notes();

	greet_client();
	for (uint64_t number = 0;; number++) {
		struct arrival arrival = receive(buf, len, true);
		uint64_t op = number / run.burst;

		CHECK_EQ(arrival.len, len);
		check_stamp(buf, len, number);
		if (uses_lent_region())
			check_lent_region(op);
		else if (run.load == LOAD_CYCLE)
			send_rdma(op, arrival.cookie, 0, 0);
		else if ((number + 1) % run.burst == 0)
			send_plain(note_out(op), NOTE_BYTES, op);
	}
}

static void classic_connect(void)
{
	greet_server(&lent_cookie);
}

static void classic_start(uint64_t op)
{
	if (uses_lent_region())
		send_rdma(op, lent_cookie, lent_offset(op), RDS_RDMA_NOTIFY_ME);
	else if (run.load == LOAD_CYCLE)
		send_region(REQUEST_BYTES, op, data_slot(op), run.bytes, RDS_RDMA_USE_ONCE);
	else
		for (uint64_t number = op * run.burst; number < (op + 1) * run.burst; number++)
			send_plain(run.data, run.bytes, number);
}

static bool classic_finish(uint64_t *op, bool wait)
{
	static uint64_t replies;
	struct arrival arrival = receive(note_in(replies), NOTE_BYTES, wait);

	if (arrival.len < 0)
		return false;
	if (uses_lent_region()) {
		CHECK_EQ(arrival.cmsg_type, RDS_CMSG_RDMA_STATUS);
		CHECK_EQ(arrival.status.status, RDS_RDMA_SUCCESS);
		*op = arrival.status.user_token;
	} else {
		CHECK_EQ(arrival.len, NOTE_BYTES);
		*op = replies++;
	}
	return true;
}

const struct carrier classic_carrier = {
	"classic", classic_serve, classic_connect, classic_start, classic_finish,
};
