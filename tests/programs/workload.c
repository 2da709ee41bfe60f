// SPDX-License-Identifier: GPL-2.0-only
/*
 * The load behind "make bench": workload CASE LOCAL PEER BYTES COUNT
 *
 * Each workload has a server and a client. Every payload carries its number at both ends,
 * and whoever receives it checks that and the length. The client exits once the server has
 * confirmed the last operation. The server then waits to be killed, because closing an
 * in-tree socket cancels what it has just sent. Each prints how often it slept.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <librdsx.h>

#include "testlib.h"

#define SERVER_PORT	5000
#define CLIENT_PORT	5001
#define CROWD_PORT	30000
#define BATCH		64
#define SHORT_BYTES	64	/* an RDMA request or reply, or a stream's receipt */
#define PAGE_BYTES	4096

static int fd;
static struct addr peer;
static size_t bytes;
static __u64 count;

static int from_environment(const char *name, int otherwise)
{
	return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static void setup(__u16 port, __u16 peer_port)
{
	int buffer_bytes = from_environment("SOCKET_BUFFER", 1024 * 1024);

	fd = rds_bound(addr_parse(case_arg(0), port));
	peer = addr_parse(case_arg(1), peer_port);
	bytes = strtoul(case_arg(2), NULL, 10);
	count = strtoull(case_arg(3), NULL, 10);
	CHECK(bytes >= 2 * sizeof(__u64));
	sock_set_int(fd, SOL_SOCKET, SO_SNDBUFFORCE, buffer_bytes);
	sock_set_int(fd, SOL_SOCKET, SO_RCVBUFFORCE, buffer_bytes);
}

static void client_start(void)
{
	setup(CLIENT_PORT, SERVER_PORT);
}

static void say(const char *word)
{
	puts(word);
	fflush(stdout);
}

static void server_start(void)
{
	setup(SERVER_PORT, CLIENT_PORT);
	say("ready");
}

static void say_sleeps(void)
{
	struct rusage usage;

	CHECK_SYS(getrusage(RUSAGE_SELF, &usage));
	printf("sleeps %ld\n", usage.ru_nvcsw);
}

static void server_finish(void)
{
	say_sleeps();
	say("complete");
	pause();
}

static char *buffer(size_t len)
{
	void *buf = NULL;

	CHECK_EQ(posix_memalign(&buf, PAGE_BYTES, len), 0);
	return memset(buf, 0xff, len);
}

static void stamp(char *buf, size_t len, __u64 number)
{
	memcpy(buf, &number, sizeof(number));
	memcpy(buf + len - sizeof(number), &number, sizeof(number));
}

static void check_stamp(const char *buf, size_t len, __u64 number)
{
	__u64 head, tail;

	memcpy(&head, buf, sizeof(head));
	memcpy(&tail, buf + len - sizeof(tail), sizeof(tail));
	CHECK_EQ(head, number);
	CHECK_EQ(tail, number);
}

static struct msghdr message_to_peer(struct iovec *iov)
{
	return (struct msghdr){
		.msg_name = &peer.sa,
		.msg_namelen = peer.len,
		.msg_iov = iov,
		.msg_iovlen = 1,
	};
}

static void send_numbered(char *buf, size_t len, __u64 number)
{
	struct iovec iov = { buf, len };
	struct msghdr msg = message_to_peer(&iov);

	stamp(buf, len, number);
	CHECK_EQ(CHECK_SYS(sendmsg(fd, &msg, 0)), len);
}

static void receive_numbered(char *buf, size_t len, __u64 number)
{
	struct iovec iov = { buf, len };
	struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };

	CHECK_EQ(CHECK_SYS(recvmsg(fd, &msg, MSG_TRUNC)), len);
	check_stamp(buf, len, number);
}

CASE(echo_client)
{
	char *buf;

	client_start();
	buf = buffer(2 * bytes);
	for (__u64 i = 0; i < count; i++) {
		send_numbered(buf, bytes, i);
		receive_numbered(buf + bytes, bytes, i);
	}
}

CASE(echo_server)
{
	char *buf;

	server_start();
	buf = buffer(bytes);
	for (__u64 i = 0; i < count; i++) {
		receive_numbered(buf, bytes, i);
		send_numbered(buf, bytes, i);
	}
	server_finish();
}

static long long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/*
 * For echo_server. Sends every $PACE_MS whether or not the echoes have come, so that slow round
 * trips are not rare among the samples for being slow. Prints each in microseconds.
 */
CASE(paced_client)
{
	long long pace = from_environment("PACE_MS", 30) * 1000LL, first = now_us(), *sent_at;
	__u64 sent = 0, received = 0;
	char *buf;

	client_start();
	buf = buffer(bytes);
	sent_at = (long long *)buffer(count * sizeof(*sent_at));
	while (received < count) {
		long long early = first + sent * pace - now_us();

		/* The in-tree module also says POLLIN for news of congestion. */
		if (sock_poll(fd, POLLIN, sent == count ? -1 : early > 0 ? early / 1000 + 1 : 0) &&
		    recv(fd, buf, bytes, MSG_PEEK | MSG_DONTWAIT) >= 0) {
			receive_numbered(buf, bytes, received);
			printf("%lld\n", now_us() - sent_at[received++]);
		} else if (sent < count) {
			sent_at[sent] = now_us();
			send_numbered(buf, bytes, sent++);
		}
	}
}

/*
 * $CROWD_SOCKETS sockets on $CROWD_CONNS connections, of which $CROWD_BUSY sockets
 * take turns. A count of 0 means one echo on each connection.
 */
static struct {
	int *fds;
	int busy;
} crowd;

static void open_crowd(void)
{
	int sockets = from_environment("CROWD_SOCKETS", 10000);
	int conns = from_environment("CROWD_CONNS", 256);

	crowd.fds = calloc(sockets, sizeof(*crowd.fds));
	crowd.busy = count ? from_environment("CROWD_BUSY", 1) : conns;
	count = count ?: (__u64)conns;
	CHECK_SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ sockets + 64, sockets + 64 }));
	for (int i = 0; i < sockets; i++) {
		crowd.fds[i] = rds_bound(addr_parse(case_arg(0), CROWD_PORT + i));
		CHECK_SYS(ioctl(crowd.fds[i], SIOCRDSSETTOS, &(__u8){ i % conns }));
	}
}

static void take_turn(__u64 turn)
{
	fd = crowd.fds[turn % crowd.busy];
	peer = addr_with_port(peer, CROWD_PORT + turn % crowd.busy);
}

CASE(crowd_client)
{
	char *buf;

	client_start();
	open_crowd();
	buf = buffer(2 * bytes);
	for (__u64 i = 0; i < count; i++) {
		take_turn(i);
		send_numbered(buf, bytes, i);
		receive_numbered(buf + bytes, bytes, i);
	}
}

CASE(crowd_server)
{
	char *buf;

	setup(SERVER_PORT, CLIENT_PORT);
	open_crowd();
	say("ready");
	buf = buffer(bytes);
	for (__u64 i = 0; i < count; i++) {
		take_turn(i);
		receive_numbered(buf, bytes, i);
		send_numbered(buf, bytes, i);
	}
	server_finish();
}

CASE(stream_client)
{
	char *buf;

	client_start();
	buf = buffer(bytes);
	for (__u64 i = 0; i < count; i++)
		send_numbered(buf, bytes, i);
	receive_numbered(buffer(SHORT_BYTES), SHORT_BYTES, count);
}

CASE(stream_server)
{
	char *buf;

	server_start();
	buf = buffer(bytes);
	for (__u64 i = 0; i < count; i++)
		receive_numbered(buf, bytes, i);
	send_numbered(buffer(SHORT_BYTES), SHORT_BYTES, count);
	server_finish();
}

struct batch {
	struct mmsghdr msgs[BATCH];
	struct iovec iovs[BATCH];
};

static void batch_init(struct batch *batch, bool to_peer)
{
	char *buf = buffer(BATCH * bytes);

	for (int i = 0; i < BATCH; i++) {
		struct iovec *iov = &batch->iovs[i];
		struct msghdr unnamed = { .msg_iov = iov, .msg_iovlen = 1 };

		*iov = (struct iovec){ buf + i * bytes, bytes };
		batch->msgs[i].msg_hdr = to_peer ? message_to_peer(iov) : unnamed;
	}
}

static unsigned int batch_size(__u64 done)
{
	return count - done < BATCH ? count - done : BATCH;
}

CASE(batch_client)
{
	struct batch batch;

	client_start();
	batch_init(&batch, true);
	for (__u64 sent = 0; sent < count;) {
		unsigned int size = batch_size(sent);

		for (unsigned int i = 0; i < size; i++)
			stamp(batch.iovs[i].iov_base, bytes, sent + i);
		sent += CHECK_SYS(sendmmsg(fd, batch.msgs, size, 0));
	}
	receive_numbered(buffer(SHORT_BYTES), SHORT_BYTES, count);
}

CASE(batch_server)
{
	struct batch batch;

	server_start();
	batch_init(&batch, false);
	for (__u64 received = 0; received < count;) {
		int got = CHECK_SYS(recvmmsg(fd, batch.msgs, batch_size(received),
					     MSG_WAITFORONE | MSG_TRUNC, NULL));

		for (int i = 0; i < got; i++) {
			CHECK_EQ(batch.msgs[i].msg_len, bytes);
			check_stamp(batch.iovs[i].iov_base, bytes, received++);
		}
	}
	send_numbered(buffer(SHORT_BYTES), SHORT_BYTES, count);
	server_finish();
}

static struct rdsx_ring *ring;
static char *slots;

/* A batch of slots, each in one entry at a time. */
static void ring_start(void)
{
	struct rdsx_ring_params params = {
		.sq_entries = BATCH, .cq_entries = BATCH, .buffers = 1, .destinations = 1,
	};

	slots = buffer(BATCH * bytes);
	CHECK_EQ(rdsx_ring_open(fd, &params, &ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(ring, 0, slots, BATCH * bytes), 0);
	CHECK_EQ(rdsx_ring_add_destination(ring, 0, &peer.sa, peer.len), 0);
}

/* Returns the offset of the slot that has completed. */
static __u32 ring_next(void)
{
	const struct rdsx_cqe *cqe = rdsx_ring_peek_cqe(ring);
	__u32 offset;

	if (!cqe) {
		CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, -1), 0);
		cqe = rdsx_ring_peek_cqe(ring);
	}
	CHECK_EQ(cqe->opcode == RDSX_OP_RECV ? (int)cqe->len : cqe->result, bytes);
	offset = cqe->offset;
	rdsx_ring_cqe_seen(ring);
	return offset;
}

CASE(ring_client)
{
	client_start();
	ring_start();
	for (__u64 i = 0; i < count + BATCH; i++) {
		struct rdsx_slice slice = { 0, i < BATCH ? i * bytes : ring_next(), bytes };

		if (i >= count)
			continue;
		stamp(slots + slice.offset, bytes, i);
		rdsx_prep_send(rdsx_ring_get_sqe(ring), 0, slice, i);
	}
	receive_numbered(buffer(SHORT_BYTES), SHORT_BYTES, count);
}

CASE(ring_server)
{
	server_start();
	ring_start();
	for (__u64 i = 0; i < count + BATCH; i++) {
		struct rdsx_slice slice = { 0, i < BATCH ? i * bytes : ring_next(), bytes };

		if (i >= BATCH)
			check_stamp(slots + slice.offset, bytes, i - BATCH);
		rdsx_prep_recv(rdsx_ring_get_sqe(ring), slice, i);
	}
	send_numbered(buffer(SHORT_BYTES), SHORT_BYTES, count);
	server_finish();
}

union control {
	size_t align;
	char buf[CMSG_SPACE(sizeof(struct rds_rdma_args))];
};

/* Sends a short datagram with one control message, and returns what sendmsg() did. */
static ssize_t send_with(__u64 number, int type, const void *data, size_t len)
{
	char buf[SHORT_BYTES] = {};
	struct iovec iov = { buf, sizeof(buf) };
	struct msghdr msg = message_to_peer(&iov);
	union control control = {};
	struct cmsghdr *cmsg;

	msg.msg_control = control.buf;
	msg.msg_controllen = CMSG_SPACE(len);
	cmsg = CMSG_FIRSTHDR(&msg);
	cmsg->cmsg_len = CMSG_LEN(len);
	cmsg->cmsg_level = SOL_RDS;
	cmsg->cmsg_type = type;
	memcpy(CMSG_DATA(cmsg), data, len);
	stamp(buf, sizeof(buf), number);
	return sendmsg(fd, &msg, 0);
}

static __u64 receive_cookie(__u64 number)
{
	char buf[SHORT_BYTES];
	struct iovec iov = { buf, sizeof(buf) };
	union control control;
	struct msghdr msg = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = control.buf,
		.msg_controllen = sizeof(control.buf),
	};
	struct cmsghdr *cmsg;
	__u64 cookie;

	CHECK_EQ(CHECK_SYS(recvmsg(fd, &msg, MSG_TRUNC)), sizeof(buf));
	check_stamp(buf, sizeof(buf), number);
	cmsg = CMSG_FIRSTHDR(&msg);
	CHECK(cmsg && cmsg->cmsg_level == SOL_RDS && cmsg->cmsg_type == RDS_CMSG_RDMA_DEST);
	memcpy(&cookie, CMSG_DATA(cmsg), sizeof(cookie));
	return cookie;
}

/* Both RDMA cases open with a plain exchange: the in-tree module maps only once connected. */
CASE(rdma_client)
{
	struct rds_get_mr_args map = { .flags = RDS_RDMA_READWRITE | RDS_RDMA_USE_ONCE };
	char reply[SHORT_BYTES] = {}, *region;

	client_start();
	region = buffer(bytes);
	map.vec = (struct rds_iovec){ (uintptr_t)region, bytes };
	send_numbered(reply, sizeof(reply), count);
	receive_numbered(reply, sizeof(reply), count);
	for (__u64 i = 0; i < count; i++) {
		CHECK_SYS(send_with(i, RDS_CMSG_RDMA_MAP, &map, sizeof(map)));
		receive_numbered(reply, sizeof(reply), i);
		check_stamp(region, bytes, i);
	}
}

CASE(rdma_server)
{
	char greeting[SHORT_BYTES], *source;
	struct rds_iovec local;
	struct rds_rdma_args op = {
		.local_vec_addr = (uintptr_t)&local,
		.nr_local = 1,
		.flags = RDS_RDMA_READWRITE,
	};

	server_start();
	source = buffer(bytes);
	local = (struct rds_iovec){ (uintptr_t)source, bytes };
	op.remote_vec.bytes = bytes;
	receive_numbered(greeting, sizeof(greeting), count);
	send_numbered(greeting, sizeof(greeting), count);
	for (__u64 i = 0; i < count; i++) {
		op.cookie = receive_cookie(i);
		stamp(source, bytes, i);
		CHECK_SYS(send_with(i, RDS_CMSG_RDMA_ARGS, &op, sizeof(op)));
	}
	server_finish();
}

int main(int argc, char **argv)
{
	int status = case_main(argc, argv);

	if (fd)
		say_sleeps();
	return status;
}
