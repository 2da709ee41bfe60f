// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Receiving one message, of whatever kind.
 *
 * recvmsg() hands over as many statuses as its control buffer holds. The buffer here holds just
 * one, so the others stay in the kernel. The library then has no queue of its own, which poll()
 * would not see and which threads would have to share.
 */
#include <poll.h>
#include <time.h>

#include "private.h"

#define CONTROL_BYTES	CMSG_SPACE(sizeof(struct rdsx_peer_event))
#define STATUS_BYTES	sizeof(struct rds_rdma_notify)

_Static_assert(CMSG_SPACE(STATUS_BYTES) <= CONTROL_BYTES, "a status must fit");
_Static_assert(CMSG_SPACE(STATUS_BYTES) + CMSG_LEN(STATUS_BYTES) > CONTROL_BYTES,
	       "a second status would be lost");
_Static_assert(sizeof(struct rdsx_msg) == 128, "programs allocate this");

/* Copies the body of @cmsg, if it is of @type and whole. */
static bool take(const struct cmsghdr *cmsg, int type, void *body, size_t len)
{
	if (cmsg->cmsg_level != SOL_RDS || cmsg->cmsg_type != type ||
	    cmsg->cmsg_len < CMSG_LEN(len))
		return false;
	memcpy(body, CMSG_DATA(cmsg), len);
	return true;
}

static void decode_notification(const struct cmsghdr *cmsg, struct rdsx_msg *msg)
{
	struct rds_rdma_notify status;

	if (take(cmsg, RDS_CMSG_RDMA_STATUS, &status, sizeof(status))) {
		msg->kind = RDSX_MSG_STATUS;
		msg->status.token = status.user_token;
		msg->status.code = status.status;
	} else if (take(cmsg, RDS_CMSG_CONG_UPDATE, &msg->uncongested, sizeof(msg->uncongested))) {
		msg->kind = RDSX_MSG_CONGESTION;
	} else if (take(cmsg, RDSX_CMSG_PEER_EVENT, &msg->event, sizeof(msg->event))) {
		msg_finish_event(msg);
	}
}

static int recv_once(int fd, void *buf, size_t size, struct rdsx_msg *msg, int flags)
{
	union {
		char bytes[CONTROL_BYTES];
		struct cmsghdr head;
	} control;
	struct iovec payload = { buf, size };
	struct msghdr header = {
		.msg_name = &msg->peer,
		.msg_namelen = sizeof(msg->peer),
		.msg_iov = &payload,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CONTROL_BYTES,
	};
	const struct cmsghdr *cmsg;
	ssize_t len;

	memset(msg, 0, sizeof(*msg));
	len = recvmsg(fd, &header, flags | MSG_TRUNC);
	if (len < 0)
		return -errno;

	/* A cookie comes ahead of whatever else a datagram brings, such as a timestamp. */
	cmsg = CMSG_FIRSTHDR(&header);
	if (header.msg_namelen) {
		msg->kind = RDSX_MSG_DATAGRAM;
		msg->datagram.len = (size_t)len < size ? (size_t)len : size;
		msg->datagram.sent_len = len;
		if (cmsg)
			take(cmsg, RDS_CMSG_RDMA_DEST, &msg->datagram.cookie, sizeof(uint64_t));
	} else if (cmsg) {
		decode_notification(cmsg, msg);
	}
	return 0;
}

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

/* Waits in poll(), since SO_RCVTIMEO is the program's, and shared by its threads. */
static int recv_polling(int fd, void *buf, size_t size, struct rdsx_msg *msg, int timeout_ms)
{
	int64_t deadline = now_us() + timeout_ms * INT64_C(1000);
	struct pollfd entry = { .fd = fd, .events = POLLIN | POLLPRI };

	for (;;) {
		int64_t left_ms = timeout_ms < 0 ? -1 : (deadline - now_us() + 999) / 1000;
		int ready, err;

		if (timeout_ms >= 0 && left_ms <= 0)
			return -ETIMEDOUT;
		ready = poll(&entry, 1, left_ms);
		if (ready < 0)
			return -errno;
		err = recv_once(fd, buf, size, msg, MSG_DONTWAIT);
		if (err != -EAGAIN)
			return err;
		/* POLLIN may be the ring's, and then it stays. Do not spin on it. */
		if (ready && poll(NULL, 0, 1) < 0)
			return -errno;
	}
}

int rdsx_recv(int fd, void *buf, size_t size, struct rdsx_msg *msg, int timeout_ms)
{
	int err = recv_once(fd, buf, size, msg, timeout_ms < 0 ? 0 : MSG_DONTWAIT);

	return err == -EAGAIN ? recv_polling(fd, buf, size, msg, timeout_ms) : err;
}
