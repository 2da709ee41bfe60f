// SPDX-License-Identifier: GPL-2.0-only
/*
 * rdma_block.c without librdsx, to show the control messages. It takes the same
 * arguments, for IPv4, and either program can serve the other.
 *
 * It needs only the kernel's headers: cc -o rdma_block_raw rdma_block_raw.c
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/rds.h>

#define PORT		4500
#define BLOCK_BYTES	8192

static char block[BLOCK_BYTES];

/* Room for the largest control message that is used here. */
union control {
	char bytes[CMSG_SPACE(sizeof(struct rds_rdma_args))];
	size_t align;
};

static struct sockaddr_in endpoint(const char *host, int port)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_port = htons(port) };

	if (inet_pton(AF_INET, host, &addr.sin_addr) != 1)
		errx(1, "%s is not an IPv4 address", host);
	return addr;
}

static int bound_socket(struct sockaddr_in addr)
{
	int fd = socket(AF_RDS, SOCK_SEQPACKET, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&addr, sizeof(addr)))
		err(1, "no RDS socket");
	return fd;
}

/* Sends a number, with one control message. */
static void send_number(int fd, struct sockaddr_in to, uint32_t number, int type,
			const void *args, size_t len)
{
	uint32_t payload = htonl(number);
	struct iovec iov = { &payload, sizeof(payload) };
	union control control = {};
	struct msghdr msg = {
		.msg_name = &to, .msg_namelen = sizeof(to),
		.msg_iov = &iov, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = CMSG_SPACE(len),
	};
	struct cmsghdr *cmsg = CMSG_FIRSTHDR(&msg);

	cmsg->cmsg_level = SOL_RDS;
	cmsg->cmsg_type = type;
	cmsg->cmsg_len = CMSG_LEN(len);
	memcpy(CMSG_DATA(cmsg), args, len);
	if (sendmsg(fd, &msg, 0) < 0)
		err(1, "sendmsg");
}

/* Receives a number or a status. Unless @type is 0, that control message must come with it. */
static uint32_t receive(int fd, struct sockaddr_in *from, int type, void *data, size_t len)
{
	uint32_t payload = 0;
	struct iovec iov = { &payload, sizeof(payload) };
	union control control;
	struct msghdr msg = {
		.msg_name = from, .msg_namelen = from ? sizeof(*from) : 0,
		.msg_iov = &iov, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};
	struct cmsghdr *cmsg;

	if (recvmsg(fd, &msg, 0) < 0)
		err(1, "recvmsg");
	if (type) {
		cmsg = CMSG_FIRSTHDR(&msg);
		if (!cmsg || cmsg->cmsg_level != SOL_RDS || cmsg->cmsg_type != type)
			errx(1, "expected control message %d", type);
		memcpy(data, CMSG_DATA(cmsg), len);
	}
	return ntohl(payload);
}

static void fetch(const char *local, const char *server, uint32_t number)
{
	/* USE_ONCE frees the region when the reply arrives, and INVALIDATE then kills its key. */
	struct rds_get_mr_args region = {
		.vec = { (uintptr_t)block, sizeof(block) },
		.flags = RDS_RDMA_USE_ONCE | RDS_RDMA_INVALIDATE,
	};
	int fd = bound_socket(endpoint(local, 0));

	/* One call registers the buffer, and sends its cookie with the request. */
	send_number(fd, endpoint(server, PORT), number, RDS_CMSG_RDMA_MAP, &region, sizeof(region));

	/* A failed WRITE takes its reply with it, so a real client would time out and ask again. */
	if (receive(fd, NULL, 0, NULL, 0) != number)
		errx(1, "the reply is for another block");
	if (write(STDOUT_FILENO, block, sizeof(block)) != sizeof(block))
		err(1, "write");
}

static void serve(const char *local)
{
	struct rds_iovec source = { (uintptr_t)block, sizeof(block) };
	struct rds_rdma_args op = {
		.remote_vec = { 0, sizeof(block) },	/* from the start of the client's buffer */
		.local_vec_addr = (uintptr_t)&source,
		.nr_local = 1,
		.flags = RDS_RDMA_READWRITE | RDS_RDMA_NOTIFY_ME,	/* a WRITE, with a status */
	};
	int fd = bound_socket(endpoint(local, PORT));
	struct rds_rdma_notify done;
	struct sockaddr_in client;
	uint32_t number;

	puts("ready");
	fflush(stdout);
	number = receive(fd, &client, RDS_CMSG_RDMA_DEST, &op.cookie, sizeof(op.cookie));
	if (pread(STDIN_FILENO, block, sizeof(block), (off_t)number * BLOCK_BYTES) != BLOCK_BYTES)
		errx(1, "the file has no block %u", number);

	/* One call queues the WRITE and the reply. */
	op.user_token = number;
	send_number(fd, client, number, RDS_CMSG_RDMA_ARGS, &op, sizeof(op));

	/* The buffer is the adapter's until the status comes. */
	receive(fd, NULL, RDS_CMSG_RDMA_STATUS, &done, sizeof(done));
	if (done.status != RDS_RDMA_SUCCESS)
		errx(1, "block %u: status %d", number, done.status);
	printf("shipped block %llu\n", done.user_token);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "serve"))
		serve(argv[2]);
	else if (argc == 5 && !strcmp(argv[1], "fetch"))
		fetch(argv[2], argv[3], strtoul(argv[4], NULL, 10));
	else
		errx(2, "usage: rdma_block_raw serve LOCAL | fetch LOCAL SERVER NUMBER");
	return 0;
}
