// SPDX-License-Identifier: GPL-2.0-only
/* Guarded buffers, and the calls of one socket. */
#include "cases.h"

#define GUARD		0xc5
#define GUARD_BYTES	64

static size_t mapping_size(size_t len)
{
	return len + 3 * PAGE;
}

struct buffer buffer_new(size_t len, size_t offset, unsigned int seed)
{
	unsigned char *base = mmap(NULL, mapping_size(len), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct buffer buf = { base + PAGE + offset, len };

	CHECK(base != MAP_FAILED && offset < PAGE);
	memset(buf.data - GUARD_BYTES, GUARD, GUARD_BYTES);
	pattern_fill(buf.data, len, seed);
	memset(buf.data + len, GUARD, GUARD_BYTES);
	return buf;
}

void buffer_check(struct buffer buf, unsigned int seed)
{
	if (!pattern_matches(buf.data, buf.len, seed))
		FAIL("a buffer of %zu bytes lacks pattern %u", buf.len, seed);
	for (int i = 0; i < GUARD_BYTES; i++) {
		CHECK_EQ(buf.data[-1 - i], GUARD);
		CHECK_EQ(buf.data[buf.len + i], GUARD);
	}
}

void buffer_free(struct buffer buf)
{
	CHECK_SYS(munmap(buf.data - (uintptr_t)buf.data % PAGE - PAGE, mapping_size(buf.len)));
}

struct rds_iovec range_of(struct buffer buf)
{
	return (struct rds_iovec){ (uintptr_t)buf.data, buf.len };
}

void cmsgs_add(struct cmsgs *cmsgs, int type, const void *data, size_t len)
{
	struct cmsghdr *cmsg = (void *)(cmsgs->bytes + cmsgs->len);

	cmsgs->len += CMSG_SPACE(len);
	CHECK(cmsgs->len <= sizeof(cmsgs->bytes));
	cmsg->cmsg_len = CMSG_LEN(len);
	cmsg->cmsg_level = SOL_RDS;
	cmsg->cmsg_type = type;
	memcpy(CMSG_DATA(cmsg), data, len);
}

int send_iov(struct channel ch, struct iovec iov, struct cmsgs *cmsgs)
{
	struct msghdr msg = {
		.msg_name = &ch.peer.sa,
		.msg_namelen = ch.peer.len,
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = cmsgs->bytes,
		.msg_controllen = cmsgs->len,
	};
	ssize_t sent = sendmsg(ch.fd, &msg, MSG_DONTWAIT);

	if (sent < 0)
		return -1;
	CHECK_EQ(sent, iov.iov_len);
	return 0;
}

int send_cmsgs(struct channel ch, uint64_t note, struct cmsgs *cmsgs)
{
	return send_iov(ch, (struct iovec){ &note, note == EMPTY ? 0 : sizeof(note) }, cmsgs);
}

int send_cmsg(struct channel ch, uint64_t note, int type, const void *data, size_t len)
{
	struct cmsgs cmsgs = {};

	cmsgs_add(&cmsgs, type, data, len);
	return send_cmsgs(ch, note, &cmsgs);
}

int send_op(struct channel ch, uint64_t note, struct rds_rdma_args op)
{
	return send_cmsg(ch, note, RDS_CMSG_RDMA_ARGS, &op, sizeof(op));
}

void send_note(struct channel ch, uint64_t note)
{
	CHECK_SYS(send_cmsgs(ch, note, &(struct cmsgs){}));
}

struct event next_event(struct channel ch)
{
	struct event event = {};
	struct iovec iov = { &event.number, sizeof(event.number) };
	struct rds_rdma_notify notify;
	struct cmsgs control;
	struct addr from;
	/* Room for one status only, so that the others stay queued. */
	struct msghdr msg = {
		.msg_name = &from.sa,
		.msg_namelen = sizeof(from.in6),
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = control.bytes,
		.msg_controllen = CMSG_SPACE(sizeof(notify)),
	};
	ssize_t len = CHECK_SYS(recvmsg(ch.fd, &msg, 0));
	struct cmsghdr *cmsg = CMSG_FIRSTHDR(&msg);

	CHECK_EQ(msg.msg_flags, 0);
	if (cmsg && cmsg->cmsg_type == RDS_CMSG_RDMA_STATUS) {
		CHECK(!len && !msg.msg_namelen);
		CHECK_EQ(cmsg->cmsg_len, CMSG_LEN(sizeof(notify)));
		memcpy(&notify, CMSG_DATA(cmsg), sizeof(notify));
		return (struct event){ true, notify.user_token, notify.status, 0 };
	}
	from.len = msg.msg_namelen;
	CHECK(addr_equal(from, ch.peer));
	CHECK_EQ(len, event.number == EMPTY ? 0 : sizeof(event.number));
	if (cmsg) {
		CHECK_EQ(cmsg->cmsg_type, RDS_CMSG_RDMA_DEST);
		CHECK_EQ(cmsg->cmsg_len, CMSG_LEN(sizeof(event.cookie)));
		memcpy(&event.cookie, CMSG_DATA(cmsg), sizeof(event.cookie));
	}
	return event;
}

static struct event expect(struct channel ch, bool is_status, uint64_t number)
{
	struct event got = next_event(ch);

	if (got.is_status != is_status || got.number != number)
		FAIL("expected %s %#lx, got %s %#lx (status %d)", is_status ? "token" : "note",
		     number, got.is_status ? "token" : "note", got.number, got.status);
	return got;
}

uint64_t expect_note(struct channel ch, uint64_t note)
{
	return expect(ch, false, note).cookie;
}

int expect_status(struct channel ch, uint64_t token)
{
	return expect(ch, true, token).status;
}

void expect_nothing(struct channel ch)
{
	sleep_ms(QUIET_MS);
	CHECK_ERRNO(recv(ch.fd, NULL, 0, MSG_DONTWAIT), EAGAIN);
}

void close_abruptly(struct channel ch)
{
	struct linger none = { .l_onoff = 1 };

	CHECK_SYS(setsockopt(ch.fd, SOL_SOCKET, SO_LINGER, &none, sizeof(none)));
	CHECK_SYS(close(ch.fd));
}

int try_register(struct channel ch, enum method how, struct rds_iovec range, uint64_t flags,
		 uint64_t *cookie)
{
	struct rds_get_mr_args args = { range, (uintptr_t)cookie, flags };
	struct rds_get_mr_for_dest_args for_dest = {
		.vec = range, .cookie_addr = (uintptr_t)cookie, .flags = flags,
	};

	if (how == BY_MAP)
		return send_cmsg(ch, OFFER_NOTE, RDS_CMSG_RDMA_MAP, &args, sizeof(args));
	if (how == BY_GET_MR)
		return setsockopt(ch.fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args));
	memcpy(&for_dest.dest_addr, &ch.peer.sa, ch.peer.len);
	return setsockopt(ch.fd, SOL_RDS, RDS_GET_MR_FOR_DEST, &for_dest, sizeof(for_dest));
}

uint64_t get_mr(struct channel ch, struct buffer buf, uint64_t flags)
{
	uint64_t cookie = 0;

	CHECK_SYS(try_register(ch, BY_GET_MR, range_of(buf), flags, &cookie));
	CHECK(cookie);
	return cookie;
}

int free_mr(struct channel ch, uint64_t cookie, uint64_t flags)
{
	struct rds_free_mr_args args = { cookie, flags };

	return setsockopt(ch.fd, SOL_RDS, RDS_FREE_MR, &args, sizeof(args));
}

struct rds_rdma_args op_on(uint64_t cookie, const struct rds_iovec *range, uint64_t flags,
			   uint64_t token)
{
	return (struct rds_rdma_args){
		.cookie = cookie,
		.remote_vec.bytes = range->bytes,
		.local_vec_addr = (uintptr_t)range,
		.nr_local = 1,
		.flags = flags | RDS_RDMA_NOTIFY_ME,
		.user_token = token,
	};
}

int transfer(struct channel ch, uint64_t cookie, uint64_t flags, int64_t offset, size_t len,
	     unsigned int seed)
{
	unsigned int first_seed = flags & OP_WRITE ? seed : ~seed;
	struct buffer buf = buffer_new(len, len % PAGE, first_seed);
	struct rds_iovec range = range_of(buf);
	/* Without the fence, the in-tree module can report a READ before its data. */
	struct rds_rdma_args op = op_on(cookie, &range, flags | RDS_RDMA_FENCE, seed);
	int status;

	/* An address below the cookie's can be reached through the cookie alone. */
	if (offset < 0)
		op.cookie += (uint64_t)offset << 32;
	else
		op.remote_vec.addr = offset;
	CHECK_SYS(send_op(ch, TRANSFER_NOTE, op));
	status = expect_status(ch, seed);
	/* A refused READ must have fetched nothing. */
	buffer_check(buf, status ? first_seed : seed);
	buffer_free(buf);
	return status;
}

bool is_refusal(int status)
{
	return status == RDS_RDMA_REMOTE_ERROR || (iwarp && status == RDS_RDMA_DROPPED);
}
